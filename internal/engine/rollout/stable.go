package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/freeze"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// This file is about a Function that must keep its name. Its routes visit a stand-in, which is checked and judged as
// any new Function is. Then the Function is changed and checked, and the routes come back.

// restoreName brings the stable revision from its stand-in to its own name, while no other is on its way.
func (d *decider) restoreName() {
	stable, candidate := d.stable(), d.candidate()
	if stable == nil || d.IsRemoved || !d.releases[stable.Number].KeepsName {
		return
	}
	release := d.releases[stable.Number]
	name := release.Function.Name()
	d.kept[name] = true
	isOvertaken := d.ledger.Trial() != nil || candidate != nil && isPending(candidate) &&
		candidate.Failure == nil && d.failedMember() == ""
	if stable.Function == name || stable.Function == "" || isOvertaken || d.IsLeaving || !d.mayTry(stable) {
		return
	}
	failures := stable.Retries
	switch named := d.function(name); {
	case named == nil && d.isTaken(name):
		d.wait(stable, api.Moving, "%s is being made anew", name)
	case named == nil:
		d.create(stable, name)
	case d.isUsable(named) && release.Matches(named):
		if d.check(stable, named) {
			stable.Function = name
		}
	case d.hasDrained(named, d.timeToEnd(named)):
		d.change(named, stable)
	default:
		d.wait(stable, api.Moving, "%s finishes its requests", name)
	}
	d.IsBusy = d.IsBusy || stable.Function != name && stable.Retries == failures // this attempt has not failed
}

// staysOnName reports whether a trigger calls a Function throughout, while other routes visit a stand-in.
func (s State) staysOnName(trigger, function string) bool {
	live := first(s.Triggers, func(o *kube.Object) bool { return o.ReplaysOnRestart() && o.Name() == trigger })
	if live == nil || shareIn(live.Object, function) == 0 {
		return false
	}
	return slices.ContainsFunc(s.Wanted, func(r Release) bool { return r.KeepsName && r.Function.Name() == function })
}

// keepOnName leaves on a Function's own name the triggers that no move is free for, or has a new one wait for that.
func (d *decider) keepOnName(plan []fission.Object) []fission.Object {
	return slices.DeleteFunc(plan, func(trigger fission.Object) bool {
		if !trigger.ReplaysOnRestart() {
			return false
		}
		release := d.releases[d.revisionOf(trigger)]
		if !release.KeepsName || shareIn(trigger, release.Function.Name()) > 0 {
			return false
		}
		if d.staysOnName(trigger.Name(), release.Function.Name()) {
			node.Set(trigger.Spec(), referenceTo(release.Function.Name()), "functionref")
		}
		return d.trigger(trigger.ID()) == nil
	})
}

// change makes a Function that has no requests the release of a revision.
func (d *decider) change(named *kube.Object, rev *ledger.Revision) {
	d.condemn(named)
	next := withRoll(d.releases[rev.Number].named(named.Name()), named.Generation+1)
	next.SetAnnotation(api.AnnotationSeal, d.functionSealsFor(rev))
	if cause := whyAnew(named, next); cause != "" {
		d.act(Action{Verb: Delete, Live: named, Reason: "it is made anew, as " + cause})
	} else {
		d.act(Action{Verb: Replace, Live: named, Object: next})
	}
	d.wait(rev, api.Loading, "%s is being changed", named.Name())
}

// whyAnew says why Fission would not follow a change to a Function, or returns "".
func whyAnew(named *kube.Object, next fission.Object) string {
	cause := freeze.Cause(freeze.Release{Function: named.Object}, freeze.Release{Function: next})
	if named.Executor() != next.Executor() {
		return cmp.Or(cause, "its executor changes")
	}
	return cause
}

// wouldSkipRecords fails a revision whose Function would have to be deleted while a stream calls it.
func (d *decider) wouldSkipRecords(rev *ledger.Revision) bool {
	release := d.releases[rev.Number]
	named := d.function(release.Function.Name())
	for _, trigger := range release.Triggers {
		if named == nil || !d.staysOnName(trigger.Name(), named.Name()) || d.ledger.IsWayBack(rev) {
			continue
		}
		if cause := whyAnew(named, release.Function); cause != "" {
			d.failAttempt(rev, api.Failure{Reason: api.ReasonInvalid, Message: fmt.Sprintf("%s would be made anew, as "+
				"%s, and meanwhile the trigger %s would skip records; undo that, or rename the function, which reads "+
				"the stream again", named.ID(), cause, trigger.Name())})
			return true
		}
	}
	return false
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
	if d.IsDevelopment {
		return api.RouterDelay / 4
	}
	return longest
}
