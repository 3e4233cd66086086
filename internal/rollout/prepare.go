package rollout

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/runtimes"
	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/rollout/api"
)

// subjectOf returns the live Function that is a release, or nil. Of a stable one and its stand-in, that is the former.
func (d *decider) subjectOf(release Release) (subject *kube.Object) {
	for _, fn := range d.Functions {
		isRejected := d.record.Rejected != nil && d.record.Rejected.New == fn.Name() && d.shareOf(fn.Name()) > 0
		if !release.Matches(fn) || isRejected {
			continue
		}
		if release.KeepsName && fn.Name() == release.Function.Name() {
			return fn
		}
		if subject == nil || d.shareOf(fn.Name()) > 0 {
			subject = fn
		}
	}
	return subject
}

// prepareFunctions reports whether each Function that is wanted exists, has passed its check, and is warm.
func (d *decider) prepareFunctions() bool {
	d.markTraffic()
	for _, release := range d.releases {
		if !d.prepare(release) {
			return false
		}
	}
	d.Status.Failure = nil
	d.Status.Passed = cmp.Or(d.Status.Passed, api.GateCheck)
	return true
}

func (d *decider) prepare(release Release) bool {
	fn := d.subjects[release.Function.Name()]
	if fn == nil && !d.awaitBuild(release.Function) {
		return false
	}
	if release.Copy.Node != nil && d.Objects[release.Copy.ID()] == nil {
		d.act(Action{Verb: Create, Object: release.Copy})
	}
	if fn == nil {
		name := d.freeName(release)
		d.create(release, name)
		return d.wait(api.Loading, "%s is being created", name)
	}
	progress, hasPassed := d.probe(fn)
	if progress.Failure != nil {
		return d.failForNow(*progress.Failure)
	}
	d.Needed = append(d.Needed, fn.Name())
	if hasPassed {
		return true
	}
	return d.wait(cmp.Or(progress.Phase, api.Loading), "%s: %s", fn.Name(), cmp.Or(progress.Message, "it is loading"))
}

func (d *decider) create(release Release, name string) {
	fn := release.named(name)
	fn.SetAnnotation(api.AnnotationController, d.Controller)
	fn.SetAnnotation(api.AnnotationGeneration, "2") // Fission writes it back whole, to add its finalizer
	d.Needed = append(d.Needed, name)
	d.act(Action{Verb: Create, Object: fn})
}

// freeName returns the rendered name, unless a Function has that or a trigger names it. Then it returns a longer one.
func (d *decider) freeName(release Release) string {
	name := release.Function.Name()
	for attempt := 0; d.isTaken(name); attempt++ {
		name = fission.HashedName(release.Function.Name(), api.Digest(release.Digest, strconv.Itoa(attempt)))
	}
	return name
}

func (d *decider) isTaken(name string) bool {
	hasIt := func(fn *kube.Object) bool { return fn.Name() == name }
	return slices.ContainsFunc(d.Functions, hasIt) || len(d.Triggers) > 0 && d.shareOf(name) > 0
}

// probe reports whether a Function may get traffic, and asks for the probe that can show so.
func (d *decider) probe(fn *kube.Object) (_ Progress, hasPassed bool) {
	pods := d.Pods[fn.UID]
	wanted := 1
	if serving := d.function(d.Status.Serving); serving != nil {
		wanted = max(1, kube.CountServing(d.Pods[serving.UID]))
	}
	departure, _ := d.record.Departure(fn.Name())
	hasPassedBefore := departure.Version == versionOf(fn)
	isWarm := kube.CountServing(pods) > 0 && !slices.ContainsFunc(pods, func(p corev1.Pod) bool {
		return kube.Exits(p) > 0
	})
	if d.shareOf(fn.Name()) > 0 || d.SkipPods || hasPassedBefore && isWarm {
		return Progress{}, true
	}
	key := ProbeKey{UID: fn.UID, Release: fn.Annotation(api.AnnotationRelease), OnlyWarms: hasPassedBefore}
	progress := d.State.Probes[key]
	if progress.Failure == nil {
		d.Decision.Probes = append(d.Decision.Probes, Probe{key, fn, d.spec.Triggers, wanted})
	}
	return progress, progress.HasPassed
}

// healPods replaces the pods that Fission would leave unable to serve for good.
func (d *decider) healPods() bool {
	const pause = 30 * time.Second // between two pods, if the cause lasts
	for _, fn := range d.Functions {
		if d.shareOf(fn.Name()) == 0 {
			continue
		}
		forgets := runtimes.Of(d.runtimeOf(fn)).ForgetsOnRestart
		for _, p := range d.Pods[fn.UID] {
			action := Action{Verb: ReplacePod, Pod: p, Reason: "its runtime has restarted, and lost its function"}
			isStuck := forgets && kube.Exits(p) > 0
			if slices.ContainsFunc(d.GaveUp, func(other corev1.Pod) bool { return other.UID == p.UID }) {
				action.Reason, isStuck = "its fetcher has given up", true
			}
			switch {
			case kube.IsEnding(p):
			case isStuck && d.isDue(p.CreationTimestamp.Add(pause)):
				d.act(action)
			case MayHaveGivenUp(p):
				d.decideAfter(pause / 3) // only its log will tell
			}
		}
	}
	return true
}

// MayHaveGivenUp reports whether it is worth reading the log of a pod's fetcher. Under newdeploy that tries once.
func MayHaveGivenUp(p corev1.Pod) bool {
	return p.Labels[kube.LabelExecutor] == string(fission.Newdeploy) && !kube.IsReady(p) && !kube.IsEnding(p)
}

func (d *decider) runtimeOf(fn *kube.Object) string {
	if env := d.Objects[fn.Refers(fission.Environment)]; env != nil {
		return env.Runtime()
	}
	return ""
}
