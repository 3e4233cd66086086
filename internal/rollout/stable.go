package rollout

import (
	"cmp"
	"time"

	"github.com/fission-krm/fission-krm/internal/fission/freeze"
	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/rollout/api"
)

// This file is about a Function that must keep its name. Its routes visit a stand-in, which is checked and judged as
// any new Function is. Then the Function is changed and checked, and the routes come back.

// keepNamed keeps the Function that has the name, unless it is a candidate that has never served.
func (d *decider) keepNamed(release Release) {
	named, serving := d.function(release.Function.Name()), d.function(d.Status.Serving)
	if release.KeepsName && named != nil && (!release.Matches(named) || serving != nil && release.Matches(serving)) {
		d.Needed = append(d.Needed, named.Name())
	}
}

// restoreName brings a release from its stand-in to its own name.
func (d *decider) restoreName() bool {
	release, name := d.release(), d.release().Function.Name()
	if !release.KeepsName || d.subject().Name() == name {
		return true
	}
	named := d.function(name)
	switch {
	case named == nil && d.isTaken(name):
		return d.wait(api.Moving, "%s is being made anew", name)
	case named == nil:
		d.create(release, name)
		return d.wait(api.Loading, "%s is being created", name)
	case d.shareOf(name) > 0: // by a trigger that is about to go
		d.decideAfter(time.Second)
		if !d.KeepsTriggers {
			return d.wait(api.Moving, "a trigger that is no longer wanted still names %s", name)
		}
	}
	departure, _ := d.record.Departure(name)
	if !d.SkipPods && !d.isDue(departure.At.Add(d.timeToEnd(named))) {
		return d.wait(api.Moving, "%s finishes its requests", name)
	}
	next := withRoll(release.named(name), named.Generation+1)
	next.SetAnnotation(api.AnnotationController, d.Controller)
	cause := freeze.Cause(freeze.Release{Function: named.Object}, freeze.Release{Function: next})
	if cause != "" || named.Executor() != next.Executor() {
		d.act(Action{Verb: Remake, Live: named, Reason: "it is made anew, as " + cmp.Or(cause, "its executor changes")})
	} else {
		d.act(Action{Verb: Replace, Live: named, Object: next})
	}
	return d.wait(api.Loading, "%s is being changed", name)
}

// timeToEnd is how long after its last request a Function's pods may be deleted. They go on for their grace period.
func (d *decider) timeToEnd(fn *kube.Object) time.Duration {
	longest := api.RouterDelay
	for _, p := range d.Pods[fn.UID] {
		var grace time.Duration
		if p.Spec.TerminationGracePeriodSeconds != nil {
			grace = time.Duration(*p.Spec.TerminationGracePeriodSeconds) * time.Second
		}
		longest = max(longest, api.DrainTime(fn.Object)-grace)
	}
	if d.SkipDrain {
		return api.RouterDelay / 4
	}
	return longest
}
