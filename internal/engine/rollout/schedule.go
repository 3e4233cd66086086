package rollout

import (
	"cmp"
	"slices"
	"time"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
)

// This file hands over a schedule, a queue or a watch. Each trigger of those kinds runs, so one changes hands only once
// its next owner is stable. And two functions may have the same by chance, so nothing says for certain who that is.

// KeepsSchedule reports whether a rollout has such a trigger and wants it too. It then has no use for who else does.
func (s State) KeepsSchedule(trigger fission.Object) bool {
	isIt := func(other fission.Object) bool {
		return other.ID() == trigger.ID() && slices.Equal(RouteKeys(other), RouteKeys(trigger))
	}
	return trigger.Kind() != fission.HTTPTrigger && slices.ContainsFunc(s.Rollout.Spec.Triggers, isIt) &&
		slices.ContainsFunc(s.Triggers, func(live *kube.Object) bool { return isIt(live.Object) })
}

// wouldRunTwice is true of one that is served now by a trigger which the stable revision lacks.
func (d *decider) wouldRunTwice(trigger fission.Object) bool {
	if trigger.Kind() == fission.HTTPTrigger {
		return false
	}
	isStables := slices.Contains(d.madeByStable(), ledger.RefTo(trigger.ID()))
	if d.trigger(trigger.ID()) == nil && !d.wantsName(trigger.ID()) && !isStables {
		return true // nobody has looked who serves it
	}
	others := append(d.sharingRoutesWith(trigger), d.trigger(trigger.ID()))
	return slices.ContainsFunc(others, func(other *kube.Object) bool {
		switch {
		case other == nil:
			return false
		case api.RolloutOf(other.Object) == d.Rollout.Name:
			return d.isSettled(other) && !slices.Contains(d.madeByStable(), ledger.RefTo(other.ID()))
		}
		return other.Name() == trigger.Name() ||
			!d.KeepsSchedule(trigger) && d.isOfProject(other) && d.isGivenUp(other, RouteKeys(trigger)...)
	})
}

// successorOfSchedule waits for every function that wants it. Only a trigger that has come since the old one was given
// up can be in its place. Unless that is a new function's, and the only one, the true successor may not have been
// deployed yet.
func (d *decider) successorOfSchedule(old *kube.Object, key string) (successor *kube.Object, isAwaited bool) {
	others, awaited := d.sharingRoutesWith(old.Object), slices.Clone(d.Claimants[key])
	givenUpAt := cmp.Or(d.ledger.RemovedAt, cmp.Or(d.wanted(), &ledger.Revision{}).CreatedAt)
	for _, other := range others {
		if d.planned(other.ID()).Node != nil {
			return other, false
		}
		l, owner := d.ledgerOf(other), api.RolloutOf(other.Object)
		isStables := l != nil && l.Stable != 0 && slices.Contains(l.Revision(l.Stable).Makes, ledger.RefTo(other.ID()))
		wantsTheOldOne := slices.Contains(d.Claimants[NeedKey(old.ID())], owner)
		if !isStables || wantsTheOldOne || !slices.Contains(d.Claimants[key], owner) {
			continue
		}
		awaited = slices.DeleteFunc(awaited, func(name string) bool { return name == owner })
		isNew := !other.Created.Before(givenUpAt.Truncate(time.Second))
		earlier := l.LastGood(func(rev *ledger.Revision) bool { return rev.Number != l.Stable })
		if d.isLeftInPlace(key) && earlier != nil && hasRoute(d.idOf(fission.Rollout, owner), earlier, key) {
			continue // it has only renamed its own
		}
		isRenamed := len(others) == 1 && earlier == nil
		if isNew && (isRenamed || d.isDue(givenUpAt.Add(d.grace()))) {
			successor = other
		}
	}
	if len(awaited) > 0 || d.wants(d.Rollout.Name, key) || successor == nil && d.isLeftInPlace(key) {
		return nil, true
	}
	return successor, false
}

func hasRoute(id fission.ID, rev *ledger.Revision, key string) bool {
	release, _ := ReleaseOf(id, rev) // one that is not kept had none that we know of
	return slices.Contains(routesOf(release.Triggers), key)
}
