package rollout

import (
	"cmp"
	"slices"
	"time"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/deployer"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/fission/preview"
)

// One rule deletes: an object of the ledger's goes once no kept revision needs it, nothing else refers to it, no
// deployer declares it, and it has drained. Its entry says since when it has been out of use, and there is no other
// account of that. An entry is dropped only when its object is gone, so a kill leaves nothing behind.

// graceTime is how long a deployer may take from one object of a commit to another. Until then, what looks unwanted may
// be about to be wanted under another name.
const graceTime = 30 * time.Second

func (s State) grace() time.Duration {
	if s.IsApply() {
		return 0
	}
	return graceTime
}

// Leftovers returns the objects that the next decision would delete, unless they have a Holder.
func (s State) Leftovers() (refs []ledger.Ref) {
	if s.Ledger == nil {
		return nil
	}
	stable := s.Ledger.Revision(s.Ledger.Stable)
	for _, e := range s.Ledger.Objects {
		switch {
		case !e.IsOurs || e.LeftAt.IsZero() || e.Kind.IsTrigger():
		case s.IsFromLedger && e.Kind != fission.Function: // nothing says what the project declares
		case e.Kind == fission.Function && (stable == nil || stable.Function != e.Name),
			e.Kind != fission.Function && !s.Now.Before(e.LeftAt.Add(s.grace())):
			refs = append(refs, e.Ref)
		}
	}
	return refs
}

// WantsDeployers reports whether a decision could use what they declare.
func (s State) WantsDeployers() bool {
	isNew := s.Deployer != "" && (s.Ledger == nil || s.Ledger.Owner.Deployer != s.Deployer ||
		!s.Ledger.Owner.IsDeployerHere && s.Ledger.Candidate != 0)
	return isNew || slices.ContainsFunc(s.Leftovers(),
		func(ref ledger.Ref) bool { return ref.Kind != fission.Function })
}

// entry returns that of an object, which it adds if there is none.
func (d *decider) entry(ref ledger.Ref) *ledger.Entry {
	e := d.ledger.Entry(ref)
	if e == nil {
		e = &ledger.Entry{Ref: ref}
		d.ledger.Objects = append(d.ledger.Objects, e)
	}
	return e
}

func (d *decider) collect() {
	isUnrouted := !slices.ContainsFunc(d.Triggers, d.isOurs)
	if d.IsRemoved && isUnrouted && d.ledger.Trial() == nil && !d.KeepsTriggers &&
		d.isDue(d.ledger.RemovedAt.Add(d.grace())) {
		d.ledger.Stable, d.ledger.Candidate, d.ledger.Hold = 0, 0, nil
	}
	inUse := d.objectsInUse()
	d.ledger.Objects = slices.DeleteFunc(slices.Clone(d.ledger.Objects), func(e *ledger.Entry) bool {
		return d.settle(e, inUse[e.Ref])
	})
	if len(d.Decision.Probes) == 0 {
		for _, o := range d.Temporary {
			until, _ := time.Parse(time.RFC3339, o.Annotation(api.AnnotationUntil)) // an engine's own has none
			if until.IsZero() || d.isDue(until) {
				d.act(Action{Verb: Delete, Live: o, IsBookkeeping: true})
			}
		}
	}
	d.IsGone = d.IsRemoved && len(d.ledger.Objects)+len(d.Temporary) == 0 && d.ledger.Stable == 0
}

// settle brings an entry up to date, and deletes its object if that is due. It reports whether the entry is done with.
func (d *decider) settle(e *ledger.Entry, isInUse bool) (isDone bool) {
	if isInUse {
		e.LeftAt, e.Holder, e.HasHadNoTraffic = time.Time{}, "", false
		return e.Kind.IsTrigger() // which its revision names
	}
	live := d.liveObject(e.Ref)
	if live != nil {
		e.LeftAt, e.IsOurs = cmp.Or(e.LeftAt, d.Now), e.IsOurs || d.isOurs(live)
	}
	switch {
	case e.Kind == fission.Function && d.kept[e.Name]:
	case live == nil && e.Kind.IsTrigger() && !e.IsOurs && !d.isDue(e.LeftAt.Add(d.grace())): // it is unseen
	case live == nil:
		d.relyOn(e.In(d.Rollout.Namespace))
		return true
	case !e.IsOurs || !e.IsData() && !d.isOurs(live): // one that has the rollout's name would only get another entry
		return e.Kind != fission.Function && !e.Kind.IsTrigger() || d.IsRemoved
	case !d.isWritten(live.ID()):
		return d.remove(e, live)
	}
	return false
}

// noteUnseenTriggers gives an entry to each that a revision may have made, though a cache does not show it yet.
func (d *decider) noteUnseenTriggers(rev *ledger.Revision) {
	for _, ref := range rev.Makes {
		if ref.Kind.IsTrigger() && d.liveObject(ref) == nil && d.grace() > 0 {
			d.entry(ref).LeftAt = d.Now
		}
	}
}

// liveObject returns nil for one that is gone. We may not read a Secret, so it stands in by its name.
func (d *decider) liveObject(ref ledger.Ref) *kube.Object {
	id := ref.In(d.Rollout.Namespace)
	isIt := func(o *kube.Object) bool { return o != nil && o.ID() == id && !o.IsTerminating }
	switch {
	case ref.IsData():
		return &kube.Object{Object: fission.New("v1", string(id.Kind), id.Namespace, id.Name, nil)}
	case ref.Kind == fission.Function:
		return first(d.Functions, isIt)
	case ref.Kind.IsTrigger():
		return first(d.Triggers, isIt)
	case isIt(d.Objects[id]):
		return d.Objects[id]
	}
	return first(d.Relatives, isIt)
}

// objectsInUse also gives an entry to each of them, and to all else that is the rollout's own.
func (d *decider) objectsInUse() map[ledger.Ref]bool {
	inUse := map[ledger.Ref]bool{}
	use := func(ref ledger.Ref) { inUse[d.entry(ref).Ref] = true }
	for _, ref := range d.ledger.Needs() {
		if ref.Kind == fission.Function {
			d.kept[ref.Name] = true
		} else {
			use(ref)
		}
	}
	for _, rev := range []*ledger.Revision{d.stable(), d.ledger.Trial()} {
		isMoved := func(trigger fission.Object) bool { return !trigger.ReplaysOnRestart() }
		if rev != nil && rev.Function != "" && !slices.ContainsFunc(d.releases[rev.Number].Triggers, isMoved) {
			// Anyone may call it.
			use(ledger.Ref{Kind: fission.Function, Name: rev.Function})
		}
	}
	for _, action := range d.Actions {
		if action.Verb == Create && action.Object.Kind() == fission.Environment {
			use(ledger.RefTo(action.Object.ID()))
		}
	}
	if candidate := d.candidate(); candidate != nil && candidate.Failure == nil && d.failedMember() == "" {
		if wanted := d.releases[candidate.Number].Copy; wanted.Node != nil {
			use(ledger.RefTo(wanted.ID()))
		}
	}
	for _, reference := range d.Rollout.Spec.Retained {
		use(ledger.Ref(reference))
		d.entry(ledger.Ref(reference)).IsOurs = true
	}
	for _, fn := range d.Functions {
		isPlanned := slices.ContainsFunc(d.plan, func(trigger fission.Object) bool {
			return shareIn(trigger, fn.Name()) > 0 && !d.staysOnName(trigger.Name(), fn.Name())
		})
		if ref := ledger.RefTo(fn.ID()); !fn.IsTerminating {
			e := d.entry(ref)
			e.QueueTime = max(e.QueueTime, d.queueTime(fn))
			d.noteConnectors(e)
			inUse[ref] = inUse[ref] || isPlanned || d.hasTraffic(fn.Name())
		}
	}
	for _, trigger := range d.Triggers {
		if ref := ledger.RefTo(trigger.ID()); d.isNeeded(trigger) {
			inUse[ref] = true
		} else if !trigger.IsTerminating {
			d.entry(ref)
		}
	}
	for i := 0; i < len(d.ledger.Objects); i++ { //nolint:intrange // It grows.
		if ref := d.ledger.Objects[i].Ref; !ref.IsData() && !ref.Kind.IsTrigger() && d.liveObject(ref) != nil {
			for _, id := range d.liveObject(ref).Targets() {
				if canBeNeeded(id, d.Rollout.Namespace) {
					use(ledger.RefTo(id))
				}
			}
		}
	}
	return inUse
}

// canBeNeeded reports whether a ledger in a namespace can name an object that a Function or a Package refers to.
func canBeNeeded(id fission.ID, namespace string) bool {
	isOfKind := id.Kind == fission.Package || id.Kind == fission.Environment || ledger.RefTo(id).IsData()
	return isOfKind && id.Namespace == namespace && fission.IsSubdomain(id.Name)
}

// isNeeded reports whether one of the rollout's triggers is a revision's, or has a route that waits for its next owner.
func (d *decider) isNeeded(trigger *kube.Object) bool {
	isStables := !d.IsRemoved && slices.Contains(d.madeByStable(), ledger.RefTo(trigger.ID()))
	trial := d.ledger.Trial()
	if trial == nil && isStables || trial != nil && d.planned(trigger.ID()).Node != nil {
		return true
	}
	isWayBack := trial != nil && (trial.State == ledger.OnTrial || trial.Pin == 0 || isStables)
	isKept := d.KeepsTriggers && !IsStandIn(trigger.Object) && !d.wasRolledBack(trigger) ||
		d.stable() == nil && !d.IsRemoved
	return slices.ContainsFunc(RouteKeys(trigger.Object), func(key string) bool {
		successor, isAwaited := d.successorOf(trigger, key)
		return isAwaited || isWayBack && trigger.Kind() == fission.HTTPTrigger ||
			(isKept || isWayBack) && successor == nil || successor != nil && d.makesWayFor(successor, trigger)
	})
}

// isOurs is true of what the engine has made or taken over, and of what the same generator has deployed in another way.
func (d *decider) isOurs(o *kube.Object) bool {
	owner := d.ledger.Owner
	switch o.Kind() {
	case fission.Package:
		return o.IsHashed() && o.Generator() != ""
	case fission.Environment: // no deployer prunes a declared one, since a build may need it
		return o.IsEnvironmentCopy() ||
			o.Generator() != "" && owner.IsDeployerHere && kube.DeployedBy(o.Labels, o.Annotation) == owner.Deployer
	case fission.Secret, fission.ConfigMap:
		return false
	}
	isEngines := o.Annotation(api.AnnotationRollout) != ""
	switch {
	case !d.IsRemoved:
		return isEngines || d.isOfLineage(o)
	case !d.IsApply(): // a deployer may have taken it back, as under `rollout: {check: false}`
		return isEngines && o.Deployer() == ""
	}
	// Another project may have a function of that name by now.
	return preview.LineageOf(o.Object).String() == owner.Lineage || isEngines && preview.Owner(o.Object) == ""
}

func (d *decider) isOfLineage(o *kube.Object) bool {
	return preview.Owner(o.Object) != "" && preview.LineageOf(o.Object).String() == d.ledger.Owner.Lineage
}

// remove deletes an object that is out of use, if its time has come. It reports whether the entry is done with.
func (d *decider) remove(e *ledger.Entry, live *kube.Object) (isDone bool) {
	if e.Kind.IsTrigger() {
		d.removeTrigger(e, live)
		return false
	}
	holder, isKnown := d.Holders[e.Ref]
	switch {
	case !isKnown:
		d.isDue(e.LeftAt.Add(d.grace()))
	case holder.IsHeir:
		d.relyOn(holder.By)
		return true
	case holder.By.Kind == kube.Pod:
		return d.awaitRelease(e, "a pod uses it")
	case holder.By.Name != "":
		e.Holder = holder.By.String() + " needs it"
	case e.Kind == fission.Function:
		d.removeFunction(e, live)
	default:
		return d.removeUndeclared(e, live)
	}
	return false
}

func (d *decider) removeTrigger(e *ledger.Entry, live *kube.Object) {
	var dropped []string
	for _, key := range RouteKeys(live.Object) {
		if successor, _ := d.successorOf(live, key); successor != nil {
			d.relyOn(successor.ID())
		} else {
			dropped = append(dropped, key)
		}
	}
	// What a rollback drops may be what is wrong, and its Hold has said which routes another function may want.
	if dropped == nil || d.hold != nil && d.wasRolledBack(live) || d.isDue(e.LeftAt.Add(d.grace())) {
		d.Dropped = append(d.Dropped, dropped...)
		d.act(Action{Verb: Delete, Live: live, IsBookkeeping: IsStandIn(live.Object)})
	}
}

func (d *decider) removeFunction(e *ledger.Entry, live *kube.Object) {
	if e.Holder != "" { // that has called it until now
		e.Holder, e.LeftAt, e.HasHadNoTraffic = "", d.Now, false
	}
	drain := api.DrainTime(live.Object)
	if d.IsDevelopment {
		drain = 0
	}
	switch {
	case d.stable() == nil && !d.IsRemoved && !e.HasHadNoTraffic: // it may be what served, before a restore
	case d.isProbed(live):
	case !e.HasHadNoTraffic && !d.IsRemoved && !d.IsDevelopment &&
		!d.isDue(e.LeftAt.Add(e.QueueTime)): // which no run waits for
	case d.hasDrained(live, drain):
		d.condemn(live)
		d.act(Action{Verb: Delete, Live: live})
	default:
		d.Draining = append(d.Draining, e.Name)
	}
}

// isProbed reports whether a check that is no longer wanted may still have a route to a Function. That goes first.
func (d *decider) isProbed(fn *kube.Object) bool {
	for key, progress := range d.State.Probes {
		if key.UID == fn.UID && progress.Failure == nil {
			d.DecideAfter(time.Millisecond) // it is stopped after this decision
			return true
		}
	}
	return slices.ContainsFunc(d.Temporary, func(o *kube.Object) bool { return shareIn(o.Object, fn.Name()) > 0 })
}

// hasDrained reports whether a Function has been without a trigger for so long, or has never had one.
func (d *decider) hasDrained(fn *kube.Object, drain time.Duration) bool {
	e := d.entry(ledger.RefTo(fn.ID()))
	return !d.hasTraffic(fn.Name()) && !e.LeftAt.IsZero() &&
		(e.HasHadNoTraffic || d.Care == Unawaited || d.isDue(e.LeftAt.Add(drain)))
}

func (d *decider) condemn(fn *kube.Object) {
	d.entry(ledger.RefTo(fn.ID())).Condemned = versionOf(fn)
	d.relyOnTriggers()
}

// removeUndeclared deletes a Package, an Environment, a Secret or a ConfigMap that nothing refers to.
func (d *decider) removeUndeclared(e *ledger.Entry, live *kube.Object) (isDone bool) {
	owner := d.ledger.Owner
	switch {
	case e.IsData() && d.IsApply():
		e.Holder = "the controller removes it"
		return owner.IsApply()
	case e.IsData() && !owner.IsDeployerHere: // so nothing says whether it is declared for something else
		return true
	case live.Annotation(deployer.KptInventory) != "": // kpt fails if that is gone before it has let go of it
		e.Holder = "it is in kpt's inventory"
	case d.Deployers.Holders[live.ID()] != "":
		return d.awaitRelease(e, d.Deployers.Holders[live.ID()]+" declares it")
	case d.Deployers.IsBusy(owner.Deployer) && live.Annotation(api.AnnotationCopy) == "":
		d.awaitRelease(e, owner.Deployer+" may be about to declare it")
	case e.IsData() && slices.Contains(d.Deleted, live.ID()):
		return true
	default:
		d.act(Action{Verb: Delete, Live: live})
	}
	return false
}

// awaitRelease looks again ever less often, since nothing tells us of such a holder. In the end it leaves the object of
// a removed function to that.
func (d *decider) awaitRelease(e *ledger.Entry, holder string) (isDone bool) {
	const longest = 10 * time.Minute
	e.Holder = holder
	waited := d.Now.Sub(e.LeftAt)
	d.DecideAfter(min(max(waited/4, 5*time.Second), longest))
	return d.IsRemoved && (waited > longest || d.IsApply())
}
