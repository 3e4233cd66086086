package operate

import (
	"slices"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/rollout"
	"github.com/fission-krm/fission-krm/internal/rollout/ledger"
)

// Routes may have changed hands since the revision that a function goes back to. A rollback then takes none from a
// function that is not rolled back with it, and drops none that has come from another.

func (r *reading) holdFor(f *Function, all targets) *ledger.Hold {
	hold := &ledger.Hold{At: r.now}
	if f.Group.Name != "" {
		hold.Before = all[f].before
	}
	if all[f].Revision == nil {
		return hold
	}
	hold.To = all[f].Number
	var othersWant, mayNotDrop, restored []string
	has := exclusiveClaims(f.releaseOf(f.stable()).Triggers...)
	for _, other := range r.Functions {
		if _, goesBack := all[other]; goesBack || !other.RemovedAt.IsZero() {
			continue
		}
		// What it has yet to give up must go back too, unless the other is taking it just now.
		candidate := other.candidate()
		isTaking := candidate == nil || candidate.State == ledger.Checked || candidate == other.Trial()
		othersWant = append(othersWant, slices.DeleteFunc(other.claims(),
			func(key string) bool { return !isTaking && slices.Contains(has, key) })...)
	}
	for _, rev := range f.Revisions {
		mayNotDrop = append(mayNotDrop, rev.Inherited...)
	}
	for _, trigger := range f.releaseOf(all[f].Revision).Triggers {
		if overlap(exclusiveClaims(trigger), othersWant) {
			hold.Without = append(hold.Without, ledger.RefTo(trigger.ID()))
			mayNotDrop = append(mayNotDrop, rollout.RouteKeys(trigger)...) // for the methods that it still has
		} else {
			restored = append(restored, rollout.RouteKeys(trigger)...)
		}
	}
	for _, key := range rollout.ClaimsOf(f.releaseOf(f.Revision(f.Wanted.Revision)).Triggers) {
		if !slices.Contains(restored, key) && slices.Contains(mayNotDrop, key) {
			hold.Leaves = append(hold.Leaves, key)
		}
	}
	return hold
}

// claims returns the keys of the triggers that a function wants.
func (f *Function) claims() []string {
	if f.Hold != nil && f.Hold.To != 0 {
		wanted, _ := rollout.HeldClaims(f.ID, f.Ledger)
		return wanted
	}
	return rollout.ClaimsOf(f.releaseOf(f.Revision(f.Wanted.Revision)).Triggers)
}

// exclusiveClaims returns the keys that only one function can have. Two may have one schedule.
func exclusiveClaims(triggers ...fission.Object) (keys []string) {
	for _, trigger := range triggers {
		if keys = append(keys, rollout.NeedKey(trigger.ID())); trigger.Kind() == fission.HTTPTrigger {
			keys = append(keys, rollout.RouteKeys(trigger)...)
		}
	}
	return keys
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(key string) bool { return slices.Contains(b, key) })
}
