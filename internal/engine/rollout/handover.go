package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/drift"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/fission/route"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// A route belongs to the namespace, not to a function. It stays with the code that serves it until its next owner is
// stable, or until nobody has wanted it for a while.
//
// The router gives a route to the oldest trigger that has it, and to the next as soon as that one is gone. So before a
// trigger is edited, taken or deleted in a way that could lose a route, it gets a stand-in: a copy, which serves only
// where nothing else does. That makes each hand-over safe by itself, in any order and between any two writes, and no
// function waits for another. Other kinds of trigger would run twice with a copy; see schedule.go.

// NeedKey is what to find those by that need an object.
func NeedKey(id fission.ID) string { return "needs " + id.String() }

// RouteKeys name what a trigger answers, whatever it is called and whichever Function it calls.
func RouteKeys(trigger fission.Object) (keys []string) {
	if trigger.Kind() != fission.HTTPTrigger {
		spec := drift.Declared(trigger).Spec()
		node.Delete(spec, "functionref")
		for _, field := range fission.QueueScaling() {
			node.Delete(spec, field.Key)
		}
		return []string{"route " + api.Digest(string(trigger.Kind()), node.Canonical(spec))}
	}
	for _, claim := range route.Claims(trigger) {
		keys = append(keys, keyOf(claim))
	}
	return keys
}

func keyOf(claim route.Claim) string { return "route " + claim.Key() }

// IsStandIn reports whether a trigger is one.
func IsStandIn(trigger fission.Object) bool {
	return trigger.Annotation(api.AnnotationStandsInFor) != ""
}

func routesOf(triggers []fission.Object) (keys []string) {
	for _, trigger := range triggers {
		keys = append(keys, RouteKeys(trigger)...)
	}
	return keys
}

// Overlap reports whether two lists have a key in common.
func Overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(key string) bool { return slices.Contains(b, key) })
}

func includes(all, some []string) bool {
	return !slices.ContainsFunc(some, func(key string) bool { return !slices.Contains(all, key) })
}

func (d *decider) wantsName(id fission.ID) bool {
	return slices.ContainsFunc(d.Rollout.Spec.Triggers, func(trigger fission.Object) bool { return trigger.ID() == id })
}

// wants reports whether a rollout, this or another, wants a route.
func (d *decider) wants(rollout, key string) bool {
	if rollout == d.Rollout.Name {
		return slices.Contains(routesOf(d.Rollout.Spec.Triggers), key)
	}
	return slices.Contains(d.Claimants[key], rollout)
}

// isWanted reports whether any rollout wants a route.
func (d *decider) isWanted(key string) bool {
	return len(d.Claimants[key]) > 0 || d.wants(d.Rollout.Name, key) || d.isLeftInPlace(key)
}

// isClaimed reports whether another rollout wants one of some routes.
func (d *decider) isClaimed(keys []string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return len(d.Claimants[key]) > 0 })
}

// ledgerOf returns that of a trigger's rollout, or nil.
func (d *decider) ledgerOf(trigger *kube.Object) *ledger.Ledger {
	if owner := api.RolloutOf(trigger.Object); owner != d.Rollout.Name {
		return d.RivalLedgers[owner]
	}
	return d.ledger
}

// isSettled is false of a trigger that a trial has written, and that its rollout may yet undo.
func (d *decider) isSettled(trigger *kube.Object) bool {
	l := d.ledgerOf(trigger)
	if l != d.ledger && l != nil {
		d.relyOn(ledger.IDOf(d.idOf(fission.Rollout, api.RolloutOf(trigger.Object))))
	}
	return l == nil || l.IsSettled(trigger.Object)
}

// sharingRoutesWith returns the other live triggers that have one of a trigger's routes.
func (d *decider) sharingRoutesWith(trigger fission.Object) []*kube.Object {
	keys := RouteKeys(trigger)
	return slices.DeleteFunc(slices.Concat(d.Triggers, d.Rivals), func(other *kube.Object) bool {
		return other.Kind() != trigger.Kind() || other.Name() == trigger.Name() || other.IsTerminating ||
			!Overlap(keys, RouteKeys(other.Object))
	})
}

// isGivenUp reports whether the rollout of another's trigger no longer wants any of some routes or names.
func (d *decider) isGivenUp(rival *kube.Object, keys ...string) bool {
	owner := api.RolloutOf(rival.Object)
	return !slices.ContainsFunc(keys, func(key string) bool { return slices.Contains(d.Claimants[key], owner) })
}

// hasFreeRoutes reports whether the other functions have let go of the triggers and routes that a revision has.
func (d *decider) hasFreeRoutes(rev *ledger.Revision) bool {
	for _, trigger := range d.releases[rev.Number].Triggers {
		rivals, keys := d.sharingRoutesWith(trigger), RouteKeys(trigger)
		own := d.trigger(trigger.ID())
		if trigger.Kind() != fission.HTTPTrigger || own != nil && includes(RouteKeys(own.Object), keys) {
			rivals = nil // two may have one schedule, and the router has ruled on a route that it has already
		}
		for _, rival := range append(rivals, own) {
			if rival == nil || api.RolloutOf(rival.Object) == d.Rollout.Name {
				continue
			}
			isWanted := !d.isGivenUp(rival, keys...)
			if rival == own {
				isWanted = !d.isGivenUp(rival, NeedKey(own.ID()))
			}
			if !isWanted && d.isSettled(rival) {
				continue
			}
			message := fmt.Sprintf("%s belongs to the function %s", rival.ID(), api.RolloutOf(rival.Object))
			if isWanted && d.isDue(rev.CreatedAt.Add(refusalPatience)) { // a deployer applies one rollout at a time
				cure := "give one of the two another name, or another route"
				if d.hold != nil {
					cure = "to go back without it, run `fission-krm rollback " + d.Rollout.Name + "` again"
				}
				rev.Failure = &api.Failure{Reason: api.ReasonRouteFailed, Message: message + "; " + cure}
			}
			d.wait(rev, api.Checking, "%s", message)
			return false
		}
	}
	return true
}

// isDeniedATrigger reports whether another function has, and wants to keep, one that a revision has yet to take.
func (d *decider) isDeniedATrigger(rev *ledger.Revision) bool {
	return slices.ContainsFunc(d.Rivals, func(rival *kube.Object) bool {
		return slices.Contains(rev.Makes, ledger.RefTo(rival.ID())) && d.wantsName(rival.ID()) &&
			!d.isGivenUp(rival, NeedKey(rival.ID()))
	})
}

// inheritedBy returns the keys of the routes that a revision takes over from another function, or that an earlier has.
func (d *decider) inheritedBy(rev *ledger.Revision) (keys []string) {
	var others []string
	for _, kept := range d.ledger.Kept() {
		others = append(others, kept.Inherited...)
	}
	for _, rival := range d.Rivals {
		routes := RouteKeys(rival.Object)
		if d.ledgerOf(rival) != nil && (d.wantsName(rival.ID()) || d.isGivenUp(rival, routes...)) {
			others = append(others, routes...)
		}
	}
	return slices.DeleteFunc(routesOf(d.releases[rev.Number].Triggers),
		func(key string) bool { return !slices.Contains(others, key) })
}

func (d *decider) mayTakeName(rival *kube.Object) bool {
	return d.wantsName(rival.ID()) && d.isGivenUp(rival, NeedKey(rival.ID())) && d.isSettled(rival)
}

func (d *decider) madeByStable() []ledger.Ref { return cmp.Or(d.stable(), &ledger.Revision{}).Makes }

// keepRoutesOf reports whether a live trigger may be made like another, or deleted for it. If a route could be lost by
// that, now or when a trial is undone, it first gives it a stand-in.
func (d *decider) keepRoutesOf(live *kube.Object, next fission.Object) bool {
	settled := live.Object
	if !d.isSettled(live) {
		settled = d.stableVersionOf(live.ID())
	}
	if live.Kind() != fission.HTTPTrigger || settled.Node == nil {
		return true
	}
	isRestorable := next.ID() == live.ID() && slices.Contains(d.madeByStable(), ledger.RefTo(live.ID())) &&
		(api.RolloutOf(live.Object) == d.Rollout.Name || api.RolloutOf(live.Object) == "")
	keepsRoutes := next.Annotation(api.AnnotationRelease) == settled.Annotation(api.AnnotationRelease) ||
		includes(RouteKeys(next), RouteKeys(settled))
	if keepsRoutes && (isRestorable || d.ledger.IsSettled(next)) {
		return true
	}
	if d.IsApply() && !slices.ContainsFunc(RouteKeys(settled), d.isWanted) { // it has all of the commit
		return true
	}
	standIn := d.standInFor(live, settled)
	if existing := d.trigger(standIn.ID()); existing != nil {
		d.relyOn(existing.ID())
		return d.isKnownToRouter(existing)
	}
	d.relyOn(live.ID())
	d.act(Action{Verb: Create, Object: standIn, Revision: d.revisionOf(next), IsBookkeeping: true})
	return false
}

// standInFor returns a copy of what a trigger is, or was before a trial. The rollout whose code it calls removes it.
func (d *decider) standInFor(live *kube.Object, settled fission.Object) fission.Object {
	original := cmp.Or(live.Annotation(api.AnnotationStandsInFor), live.Name())
	hash := api.Digest(append(RouteKeys(settled), string(live.UID), sharesIn(settled))...)
	standIn := declared(settled).Renamed(fission.HashedName(original, hash))
	standIn.SetAnnotation(api.AnnotationStandsInFor, original)
	standIn.SetAnnotation(fission.AnnotationRendered, original)
	standIn.SetAnnotation(api.AnnotationRollout, d.Rollout.Name)
	if d.ledgerOf(live) != nil {
		standIn.SetAnnotation(api.AnnotationRollout, api.RolloutOf(live.Object))
	}
	return standIn
}

func (d *decider) isKnownToRouter(trigger *kube.Object) bool {
	return trigger.Kind() != fission.HTTPTrigger || trigger.RouteVerdict().Status != "" ||
		d.isDue(trigger.Created.Add(routerPatience))
}

// clearWayFor reports whether no older trigger of ours has a route that is this one's now. It replaces any that does
// by a stand-in, which is younger.
func (d *decider) clearWayFor(live *kube.Object) (isClear bool) {
	if live.Kind() != fission.HTTPTrigger || len(d.Triggers)+len(d.Rivals) == 1 {
		return true
	}
	isClear, keys := true, RouteKeys(live.Object)
	for _, other := range d.sharingRoutesWith(live.Object) {
		isWanted := slices.ContainsFunc(keys, func(key string) bool { return d.wants(d.Rollout.Name, key) })
		if !isOlder(other, live) || !isWanted || d.planned(other.ID()).Node != nil || !d.isOfProject(other) ||
			!d.isGivenUp(other, keys...) {
			continue
		}
		isClear = false
		// The server keeps times to the second, and the stand-in must come out younger.
		if d.isSettled(other) && d.isKnownToRouter(live) && d.isDue(live.Created.Add(time.Second)) &&
			d.keepRoutesOf(other, d.planned(live.ID())) && !d.isWritten(other.ID()) {
			d.relyOn(live.ID())
			d.act(Action{Verb: Delete, Live: other, Reason: live.Name() + " takes its route"})
		}
	}
	return isClear
}

// isOlder is the order in which the router gives a route to triggers.
func isOlder(a, b *kube.Object) bool {
	return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name(), b.Name())) < 0
}

// makesWayFor reports whether another function has made a stand-in for a trigger that it has yet to clear away.
func (d *decider) makesWayFor(successor, standIn *kube.Object) bool {
	isInTheWay := func(own *kube.Object) bool {
		return isOlder(own, successor) && Overlap(RouteKeys(own.Object), RouteKeys(successor.Object))
	}
	return IsStandIn(standIn.Object) && !isOlder(standIn, successor) &&
		api.RolloutOf(successor.Object) != d.Rollout.Name && slices.ContainsFunc(d.Triggers, isInTheWay)
}

// isOfProject is true of a trigger that may have been given up for one of this rollout's: the same controller runs it,
// or the same generator has made it.
func (d *decider) isOfProject(trigger *kube.Object) bool {
	l := d.ledgerOf(trigger)
	return l == d.ledger || !d.IsApply() && l != nil && l.Owner.Controller == d.Controller ||
		d.isOfLineage(trigger) && trigger.Deployer() == ""
}

// successorOf returns the trigger that a stable revision serves a route with, in place of an old one. If there is none,
// isAwaited says whether one is yet to come.
func (d *decider) successorOf(old *kube.Object, key string) (successor *kube.Object, isAwaited bool) {
	if old.Kind() != fission.HTTPTrigger {
		return d.successorOfSchedule(old, key)
	}
	successor = first(d.sharingRoutesWith(old.Object), func(other *kube.Object) bool {
		l := d.ledgerOf(other)
		isStables := l != nil && l.Stable != 0 && l.WriterOf(other.Object) == l.Revision(l.Stable)
		return slices.Contains(RouteKeys(other.Object), key) && d.isKnownToRouter(other) && isStables &&
			d.wants(api.RolloutOf(other.Object), key)
	})
	return successor, successor == nil && d.isWanted(key)
}
