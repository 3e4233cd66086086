package rollout

import (
	"cmp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
)

// This file gives a revision a Function that may have traffic.

// repairStable sees to it that the stable revision has its Function and its Environment, whatever is wanted next.
func (d *decider) repairStable() {
	stable := d.stable()
	if stable == nil || d.IsRemoved {
		return
	}
	if d.hasItsFunction(stable) {
		d.kept[stable.Function] = true
		d.repairEnvironment(stable)
		return
	}
	d.relyOn(d.idOf(fission.Function, stable.Function))
	stable.Function = ""
	if !d.mayTry(stable) {
		return
	}
	failures, fn := stable.Retries, d.provide(stable)
	if fn != nil && d.check(stable, fn) {
		stable.Function = fn.Name()
	}
	d.IsBusy = d.IsBusy || fn != nil && stable.Retries == failures // this attempt has not failed, if others have
}

func (d *decider) hasItsFunction(rev *ledger.Revision) bool {
	fn := d.function(rev.Function)
	return fn != nil && d.isUsable(fn) && d.releases[rev.Number].Matches(fn)
}

// prepareCandidate gives the candidate a Function once one has passed its check and is warm, and its routes are free.
func (d *decider) prepareCandidate() {
	candidate := d.candidate()
	if candidate == nil || candidate == d.ledger.Trial() {
		return
	}
	if candidate.Function = ""; d.IsLeaving || d.IsRemoved || !d.mayTry(candidate) {
		return
	}
	wasChecked, wasWaiting := candidate.State == ledger.Checked, candidate.State == ledger.Waiting
	candidate.State = ledger.Preparing
	if member := d.failedMember(); member != "" && candidate.Failure == nil && !d.isRetried {
		d.fail(api.ReasonGroupFailed, "it is in the group %s with %s, which has failed", d.Rollout.Spec.Group.Name,
			member)
		if d.stable() == nil { // in a restore without ledgers, this has taken the place of the one that served
			d.kept[d.releases[candidate.Number].Function.Name()] = true
		}
		return
	}
	if d.isObstructed(candidate) || d.wouldSkipRecords(candidate) {
		return
	}
	d.markTraffic(candidate)
	fn := d.provide(candidate)
	if fn == nil {
		return
	}
	// One may wait for days, so it is not kept warm meanwhile.
	isStillWaiting := wasWaiting && d.needsApproval(candidate) && d.hasPassed(fn)
	switch isReady := isStillWaiting || d.check(candidate, fn); {
	case isReady && d.needsApproval(candidate):
		candidate.State, candidate.Function, d.kept[fn.Name()] = ledger.Waiting, fn.Name(), true
		d.failIfTorn(candidate)
		d.wait(candidate, api.Waiting, "%s has passed its check, and waits for `fission-krm approve %s`", fn.Name(),
			d.Rollout.Name)
	case isReady && d.isJudged(candidate) && d.traffic() == nil && (!wasChecked || d.blindness() != nil):
		candidate.Failure = d.blindness()
		d.wait(candidate, api.Checking, "%s", d.whyBlind())
	case isReady && (wasChecked || d.hasFreeRoutes(candidate)):
		candidate.State, candidate.Function = ledger.Checked, fn.Name()
	case !isReady && wasChecked && candidate.Failure == nil && d.hasPassed(fn): // it is only being warmed again
		candidate.State = ledger.Checked
	}
}

// needsApproval is false of a way back, and of a release that only goes on from the share that it has.
func (d *decider) needsApproval(rev *ledger.Revision) bool {
	trial := d.ledger.Trial()
	goesOn := trial != nil && trial.Pin > 0 && trial.FunctionDigest == rev.FunctionDigest
	if !*d.settings.Approval || rev.IsApproved() || goesOn || d.ledger.IsWayBack(rev) {
		return false
	}
	served, wanted := routesOf(d.releases[d.ledger.Stable].Triggers), routesOf(d.releases[rev.Number].Triggers)
	return !rev.IsReturn() || !includes(served, wanted) // old code on a new route is something new
}

// provide returns the live Function that is a revision's release. If there is none, it sees that there will be.
func (d *decider) provide(rev *ledger.Revision) *kube.Object {
	release := d.releases[rev.Number]
	var found *kube.Object
	for _, fn := range d.Functions {
		isBetter := found == nil || d.hasTraffic(fn.Name()) && !d.hasTraffic(found.Name())
		isToBeRenewed := rev.IsRenewal && rev.State != ledger.Good && d.stable() != nil &&
			fn.Name() == d.stable().Function
		if isBetter && d.isUsable(fn) && release.Matches(fn) && !isToBeRenewed {
			found = fn
		}
	}
	if found == nil && !d.awaitBuild(rev) {
		return nil
	}
	d.repairEnvironment(rev)
	if found == nil {
		d.create(rev, d.freeName(release))
	}
	return found
}

// repairEnvironment makes the copy that a revision runs on, or undoes what someone has done to it.
func (d *decider) repairEnvironment(rev *ledger.Revision) {
	wanted := d.releases[rev.Number].Copy
	if wanted.Node == nil {
		return
	}
	switch live := d.Objects[wanted.ID()]; {
	case d.isWritten(wanted.ID()):
	case live == nil:
		d.act(Action{Verb: Create, Object: wanted, Revision: rev.Number})
	case !d.releases[rev.Number].IsCopyAdopted && repairOf(live, wanted).Node != nil:
		d.act(Action{Verb: Replace, Live: live, Object: repairOf(live, wanted), Revision: rev.Number})
	default:
		return
	}
	d.wait(rev, api.Loading, "its Environment %s is being written", wanted.Name())
}

func (d *decider) create(rev *ledger.Revision, name string) {
	d.kept[name] = true
	if e := d.entry(ledger.Ref{Kind: fission.Function, Name: name}); !e.HasHadNoTraffic {
		*e = ledger.Entry{Ref: e.Ref, IsOurs: true, IsMade: true, HasHadNoTraffic: true, LeftAt: d.Now}
	}
	if d.isWritten(d.idOf(fission.Function, name)) { // by another revision of the same release
		return
	}
	fn := d.releases[rev.Number].named(name)
	fn.SetAnnotation(api.AnnotationGeneration, "2") // Fission writes it back whole, to add its finalizer
	fn.SetAnnotation(api.AnnotationSeal, d.functionSealsFor(rev))
	d.relyOn(fn.ID())
	d.act(Action{Verb: Create, Object: fn, Revision: rev.Number})
	d.wait(rev, api.Loading, "%s is being created", name)
}

// freeName returns the rendered name, unless a Function has that or a trigger names it. Then it returns a longer one.
func (d *decider) freeName(release Release) string {
	name := release.Function.Name()
	for attempt := 0; d.isTaken(name); attempt++ {
		name = fission.HashedName(release.Function.Name(), api.Digest(release.FunctionDigest, strconv.Itoa(attempt)))
	}
	if name != release.Function.Name() {
		d.relyOn(release.Function.ID())
	}
	return name
}

func (d *decider) isTaken(name string) bool {
	return d.hasTraffic(name) || slices.ContainsFunc(d.Functions,
		func(fn *kube.Object) bool { return fn.Name() == name })
}

// hasTraffic reports whether a live trigger or a connector names a Function.
func (s State) hasTraffic(name string) bool {
	return s.isNamedByATrigger(name) || s.connectorsCalling(name) != nil
}

func (s State) isNamedByATrigger(name string) bool {
	namesIt := func(trigger *kube.Object) bool {
		stays := trigger.ReplaysOnRestart() && s.staysOnName(trigger.Name(), name)
		return shareIn(trigger.Object, name) > 0 && !stays
	}
	return slices.ContainsFunc(s.Triggers, namesIt) || slices.ContainsFunc(s.Rivals, namesIt)
}

func (d *decider) isUsable(fn *kube.Object) bool {
	entry := d.ledger.Entry(ledger.RefTo(fn.ID()))
	return !fn.IsTerminating && (entry == nil || entry.Condemned != versionOf(fn))
}

func (d *decider) hasPassed(fn *kube.Object) bool {
	return d.entry(ledger.RefTo(fn.ID())).Passed == versionOf(fn)
}

// check reports whether a Function may get traffic, and asks for the probe that can show so.
func (d *decider) check(rev *ledger.Revision, fn *kube.Object) bool {
	d.kept[fn.Name()] = true
	pods := d.Pods[fn.UID]
	isWarm := kube.CountServing(pods) > 0 && !slices.ContainsFunc(pods, func(p corev1.Pod) bool {
		return kube.Exits(p) > 0
	})
	key := ProbeKey{UID: fn.UID, Release: fn.Annotation(api.AnnotationRelease)}
	progress, isRunning := d.State.Probes[key]
	if !isRunning && d.hasPassed(fn) {
		key.OnlyWarms = true
		progress, isRunning = d.State.Probes[key]
	}
	switch {
	case d.Care == Unawaited, d.serves(fn), !isRunning && key.OnlyWarms && isWarm && len(d.Rounds) == 0:
	case progress.Failure != nil:
		d.kept[fn.Name()] = false
		keepLog(rev, progress.Log)
		d.failAttempt(rev, *progress.Failure)
		return false
	default:
		d.probe(key, rev, fn)
		if progress.Passed == nil {
			d.wait(rev, cmp.Or(progress.Phase, api.Loading), "%s: %s", fn.Name(),
				cmp.Or(progress.Message, "it is loading"))
			return false
		}
		if d.entry(ledger.RefTo(fn.ID())).Passed = versionOf(fn); !key.OnlyWarms {
			rev.Caveat = progress.Passed.Caveat
			d.noteRan(rev, fn, progress.Passed.Image)
		}
	}
	if rev.Ran == (ledger.Ran{}) {
		rev.Ran = d.ranBefore(rev, fn)
	}
	rev.Failure, rev.Log = nil, ""
	return true
}

// noteRan leaves a good revision with what it has had its trial on, whatever a repair has loaded since.
func (d *decider) noteRan(rev *ledger.Revision, fn *kube.Object, image string) {
	if rev.State == ledger.Good && rev.Ran.IsChecked {
		return
	}
	rev.Ran = ledger.Ran{IsChecked: d.Care == Checked, Image: image}
	if pkg := d.Objects[fn.Refers(fission.Package)]; pkg != nil {
		rev.Ran.Build = pkg.Build()
	}
}

// ranBefore is for a Function that needs no check, since it has had one for another revision.
func (d *decider) ranBefore(rev *ledger.Revision, fn *kube.Object) ledger.Ran {
	if stable := d.stable(); stable != nil && stable.Function == fn.Name() &&
		stable.FunctionDigest == rev.FunctionDigest {
		return stable.Ran
	}
	for _, other := range slices.Backward(d.ledger.Revisions) {
		if other != rev && other.FunctionDigest == rev.FunctionDigest && (d.hasPassed(fn) || d.serves(fn)) {
			return other.Ran
		}
	}
	return ledger.Ran{}
}

// serves reports whether a Function has the traffic of a revision, or is about to.
func (d *decider) serves(fn *kube.Object) bool {
	isItsOwn := func(rev *ledger.Revision) bool { return rev != nil && rev.Function == fn.Name() }
	return isItsOwn(d.ledger.Trial()) || isItsOwn(d.stable()) && (d.ledger.Trial() == nil || d.hasTraffic(fn.Name()))
}

// probe asks for as many pods as the busiest Function of the rollout has.
func (d *decider) probe(key ProbeKey, rev *ledger.Revision, fn *kube.Object) {
	pods := 1
	for _, other := range d.Functions {
		if d.hasTraffic(other.Name()) || other == fn && key.OnlyWarms {
			pods = max(pods, kube.CountServing(d.Pods[other.UID]))
		}
	}
	d.Decision.Probes = append(d.Decision.Probes, Probe{
		ProbeKey: key, Function: fn, Triggers: d.releases[rev.Number].Triggers, Pods: pods, IsReturn: rev.IsReturn(),
	})
}
