package rollout

import (
	"cmp"
	"slices"
	"time"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/fission/preview"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// This file makes a ledger for a function that has none: because something else has deployed it, or because the ledger
// was lost. It is the one place that infers what serves. It frees nothing to be deleted, and moves no route, unless
// something else has divided one between two Functions: then the older gets all of it.

// Adopted returns the ledger that a decision would start from, where there is none.
func Adopted(s State) *ledger.Ledger {
	d := &decider{State: s, releases: map[int]Release{}}
	d.adoptAll()
	d.noteOwner()
	return d.ledger
}

func (d *decider) adoptAll() {
	last, recorded := d.Rollout.Status, d.newestRecord()
	d.ledger = &ledger.Ledger{Retry: last.LastHandledReconcileAt}
	d.adoptHold()
	clear(d.releases)
	d.relyOnTriggers()
	d.ledger.Owner.Lineage = preview.Lineage{}.String()
	if own := slices.Concat(d.Functions, d.Triggers); len(own) > 0 {
		d.ledger.Owner.Lineage = preview.LineageOf(own[0].Object).String()
	}
	for _, left := range recorded.Left {
		d.entry(ledger.Ref{Kind: fission.Function, Name: left.Name}).LeftAt = left.At
	}
	stable, trial := d.findServing(recorded)
	if stable != nil {
		triggers := d.triggersTo(stable, trial)
		if moved := cmp.Or(recorded.Trial, recorded.Rejected); moved != nil {
			triggers = withSpecs(triggers, moved.Triggers, moved.New)
		}
		d.adoptStable(stable, d.asTheirStandInsAre(triggers, stable))
	}
	if d.IsRemoved {
		return
	}
	d.ledger.Group = ledger.MembershipOf(d.Rollout)
	if trial != nil && (recorded.Rejected == nil || recorded.Rejected.New != trial.Name()) {
		d.adoptTrial(trial, recorded.Sequence == 0 || recorded.Trial != nil)
	}
	d.adoptFailure(recorded)
}

// adoptHold keeps a rollback in force. What it has gone back to is not known any more, so what serves stays.
func (d *decider) adoptHold() {
	failure := d.Rollout.Status.Failure
	wasRolledBack := failure != nil && failure.Reason == api.ReasonRolledBack && d.Rollout.IsCurrent()
	if d.hold == nil && !wasRolledBack {
		return
	}
	d.hold = &ledger.Hold{At: d.Now, Before: cmp.Or(d.hold, &ledger.Hold{}).Before}
	d.ledger.Hold, d.isHeldBack, d.isFrozen = d.hold, true, true
}

// asTheirStandInsAre gives back to triggers the routes that they had for a Function, before a trial edited them.
func (d *decider) asTheirStandInsAre(triggers []*kube.Object, fn *kube.Object) []*kube.Object {
	newestFirst := slices.SortedFunc(slices.Values(d.Triggers), kube.NewestFirst)
	for i, trigger := range triggers {
		standIn := first(newestFirst, func(o *kube.Object) bool {
			return o.Kind() == trigger.Kind() && o.Annotation(api.AnnotationStandsInFor) == trigger.Name() &&
				shareIn(o.Object, fn.Name()) == 100
		})
		if standIn != nil && shareIn(trigger.Object, fn.Name()) < 100 {
			triggers[i] = withSpec(trigger, standIn.Clone().Spec())
		}
	}
	return triggers
}

// findServing returns the Function that was last known to be good, and another that has traffic beside it.
func (d *decider) findServing(recorded record) (stable, trial *kube.Object) {
	functions := slices.DeleteFunc(slices.SortedFunc(slices.Values(d.Functions), kube.NewestFirst),
		func(fn *kube.Object) bool { return fn.IsTerminating })
	routed := slices.DeleteFunc(slices.Clone(functions), func(fn *kube.Object) bool { return d.triggersTo(fn) == nil })
	last := d.Rollout.Status
	stable = d.function(last.Stable)
	if recorded.Trial != nil {
		stable = d.function(recorded.Trial.Old)
	} else if recorded.Rejected != nil && slices.Contains(routed, d.function(recorded.Rejected.New)) {
		stable = d.function(recorded.Rejected.Old)
	}
	// A Function that has lost its traffic may keep a trigger that is no longer wanted.
	routed = slices.DeleteFunc(routed, func(fn *kube.Object) bool {
		return d.ledger.Entry(ledger.RefTo(fn.ID())) != nil && fn != stable
	})
	if len(routed) == 0 {
		i := slices.IndexFunc(functions, d.hasServedWithoutTriggers)
		if stable = cmp.Or(stable, d.function(last.Serving)); stable == nil && last.Phase == "" && i >= 0 {
			stable = functions[i]
		}
		return stable, nil
	}
	if len(d.Wanted) > 1 && stable == nil {
		stable = first(routed, d.Wanted[0].Matches)
	}
	stable = cmp.Or(stable, routed[len(routed)-1])
	return stable, first(routed, func(fn *kube.Object) bool {
		return fn != stable && fn.Annotation(api.AnnotationRelease) != ""
	})
}

func (d *decider) hasServedWithoutTriggers(fn *kube.Object) bool {
	isUnchecked := fn.Annotation(api.AnnotationRelease) == "" || !d.Checks(fn.Object)
	return len(d.Rollout.Spec.Triggers) == 0 && (fn.HasLoaded() || isUnchecked)
}

func first(objects []*kube.Object, matches func(*kube.Object) bool) *kube.Object {
	if i := slices.IndexFunc(objects, matches); i >= 0 {
		return objects[i]
	}
	return nil
}

// triggersTo returns those that name any of some Functions: the rollout's own, and those of nobody's that it wants.
func (d *decider) triggersTo(functions ...*kube.Object) (triggers []*kube.Object) {
	for _, trigger := range slices.Concat(d.Triggers, d.Rivals) {
		owner := api.RolloutOf(trigger.Object)
		isOwn := owner == d.Rollout.Name || owner == "" && d.wantsName(trigger.ID())
		if isOwn && d.ledger.IsSettled(trigger.Object) && !IsStandIn(trigger.Object) &&
			slices.ContainsFunc(functions, func(fn *kube.Object) bool {
				return fn != nil && shareIn(trigger.Object, fn.Name()) > 0
			}) {
			triggers = append(triggers, trigger)
		}
	}
	return triggers
}

// adoptServing takes for stable what serves where the ledger knows of nothing, as when a backup brings it back late.
func (d *decider) adoptServing() {
	if d.ledger.Stable != 0 || d.ledger.Trial() != nil || d.IsRemoved {
		return
	}
	fn := first(d.Functions, func(fn *kube.Object) bool {
		e := d.ledger.Entry(ledger.RefTo(fn.ID()))
		isUnchecked := e != nil && e.IsMade && !d.hasPassed(fn) // a trigger that has come back may have its name
		return d.isUsable(fn) && !isUnchecked && d.triggersTo(fn) != nil
	})
	switch candidate := d.candidate(); {
	case fn != nil:
		d.relyOnTriggers()
		d.adoptStable(fn, d.triggersTo(fn))
	case (candidate == nil || candidate.State != ledger.Failed) && !d.isFrozen && d.hasServedBefore(d.Wanted[0]):
		d.relyOnTriggers()
		rev := d.ledger.Add(ledger.Good, d.Now) // it has no Function, so it is repaired
		d.ledger.Stable = rev.Number
		d.describe(rev, d.Wanted[0])
	}
}

// hasServedBefore reports whether a trigger from the time of an earlier ledger has the seal of a release.
func (d *decider) hasServedBefore(release Release) bool {
	seal := ledger.SealOf(release.manifests)
	return slices.ContainsFunc(d.Triggers, func(trigger *kube.Object) bool {
		return d.ledger.WriterOf(trigger.Object) == nil && hasSeals(trigger, seal)
	})
}

// adoptLateTriggers gives an adopted stable revision those of its triggers that a backup has brought back since.
func (d *decider) adoptLateTriggers() {
	stable := d.stable()
	if stable == nil || stable.Attempt != "" || d.IsRemoved { // one that has been wanted is whole
		return
	}
	fn := d.function(stable.Function)
	late := slices.DeleteFunc(d.triggersTo(fn), func(trigger *kube.Object) bool {
		return d.ledger.WriterOf(trigger.Object) != nil || slices.Contains(stable.Makes, ledger.RefTo(trigger.ID()))
	})
	if len(late) > 0 {
		release := d.releases[stable.Number]
		release.Triggers = slices.Concat(release.Triggers, d.liveRelease(fn, late).Triggers)
		d.relyOnTriggers()
		d.describe(stable, release.completed())
	}
}

// adoptStable also gives the revision all that earlier ones may have left, which so stays for as long as it does.
func (d *decider) adoptStable(fn *kube.Object, triggers []*kube.Object) {
	rev := d.ledger.Add(ledger.Good, d.Now)
	d.ledger.Stable, rev.Function, rev.MovedAt = rev.Number, fn.Name(), fn.Created
	d.relyOn(fn.ID())
	d.describe(rev, d.liveRelease(fn, triggers))
	if rev.Changes = "found serving"; len(d.Wanted) > 0 && rev.Digest == d.Wanted[0].Digest {
		rev.Commit = d.Commit
	}
	for _, o := range slices.Concat(d.Functions, d.Relatives) {
		ref := ledger.RefTo(o.ID())
		if o != fn && o.Kind() != fission.Environment && d.ledger.Entry(ref) == nil {
			addNeed(rev, ref)
		}
		d.entry(ref)
	}
	for _, reference := range d.Rollout.Status.Retained {
		addNeed(rev, ledger.Ref(reference))
		d.entry(ledger.Ref(reference)).IsOurs = true
	}
}

func (d *decider) adoptTrial(fn *kube.Object, isJudged bool) {
	rev, triggers := d.ledger.Add(ledger.OnTrial, d.Now), d.triggersTo(fn)
	rev.Function, rev.Weight, rev.MovedAt, rev.Evidence = fn.Name(), 100, d.Now, &ledger.Evidence{}
	for _, trigger := range triggers {
		rev.Weight = min(rev.Weight, shareIn(trigger.Object, fn.Name()))
	}
	release := d.nextRelease(d.ledger)
	if !release.Matches(fn) {
		release = d.liveRelease(fn, triggers)
	}
	if release.Pin > 0 {
		if rev.Weight = release.Pin; !isJudged {
			rev.State = ledger.Passed
		}
	}
	d.describe(rev, release)
}

// adoptFailure keeps a release that was turned back, or has failed its check, from being tried again.
func (d *decider) adoptFailure(recorded record) {
	release, last := d.nextRelease(d.ledger), d.Rollout.Status
	attempt, failure := d.attempt(release), last.Failure
	// Before there were ledgers, a target covered the whole spec, and the names of all in its group.
	target := d.Rollout.Digest()
	if last.Target != attempt && last.Target != target || failure != nil && failure.IsTransient {
		failure = nil
	}
	if rejected := recorded.Rejected; rejected != nil && rejected.Target != "" {
		isOfGroup := d.Rollout.Spec.Group != nil && rejected.New == release.Function.Name()
		if rejected.Target == target || isOfGroup {
			failure, d.ledger.Retry = &rejected.Failure, d.Rollout.Annotations[api.AnnotationRetry]
		}
	}
	lasting := []string{api.ReasonTurnedBack, api.ReasonCheckFailed, api.ReasonRouteFailed}
	if failure != nil && slices.Contains(lasting, failure.Reason) && d.ledger.Trial() == nil {
		rev := d.ledger.Add(ledger.Failed, d.Now)
		d.ledger.Candidate, rev.Attempt, rev.Failure = rev.Number, attempt, failure
		d.describe(rev, release)
	}
}

// adoptRelatives takes on the Packages of commits that came and went while no engine looked.
func (d *decider) adoptRelatives(before time.Time) {
	for _, o := range d.Relatives {
		if o.Kind() == fission.Package && o.Created.Before(before) {
			d.entry(ledger.RefTo(o.ID()))
		}
	}
}

// liveRelease returns the release that a Function is, with some triggers.
func (d *decider) liveRelease(fn *kube.Object, triggers []*kube.Object) Release {
	release := Release{Function: declared(withoutRoll(fn.Object)), FunctionDigest: fn.Annotation(api.AnnotationRelease)}
	release.Function = release.Function.Renamed(cmp.Or(fn.Annotation(fission.AnnotationRendered), fn.Name()))
	release.Function.SetAnnotation(fission.AnnotationRendered, release.Function.Name())
	release.Function.SetAnnotation(api.AnnotationRollout, d.Rollout.Name)
	release.KeepsName = release.FunctionDigest != "" && (d.Rollout.Spec.KeepsName || !fn.IsHashed())
	node.Delete(release.Function.Spec(), "package", "packageref", "resourceversion")
	if env := d.Objects[fn.Refers(fission.Environment)]; env != nil && env.IsEnvironmentCopy() {
		release.Copy, release.IsCopyAdopted = declared(env.Object), true
	}
	// If it is what is wanted, that says what it was before anyone edited it.
	for _, wanted := range d.Wanted {
		if wanted.FunctionDigest == release.FunctionDigest {
			release.Function = wanted.Function
		}
		if wanted.Copy.Node != nil && wanted.Copy.ID() == fn.Refers(fission.Environment) {
			release.Copy, release.IsCopyAdopted = wanted.Copy, false
		}
	}
	for _, live := range triggers {
		if !IsStandIn(live.Object) {
			trigger := declared(live.Object)
			node.Set(trigger.Spec(), referenceTo(release.Function.Name()), "functionref")
			release.Triggers = append(release.Triggers, trigger)
		}
	}
	return release.completed()
}

// withSpec returns a copy of a trigger with another spec, which is of no known release.
func withSpec(trigger *kube.Object, spec *node.Node) *kube.Object {
	earlier := &kube.Object{Object: trigger.Clone()}
	node.Set(earlier.Node, spec, "spec")
	earlier.SetAnnotation(api.AnnotationRelease, "")
	return earlier
}
