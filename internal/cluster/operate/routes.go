package operate

import (
	"slices"

	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/route"
)

// Routes may have changed hands since the revision that a function goes back to. A rollback then takes none from a
// function that is not rolled back with it, and drops none that has come from another.

// holdFor also says in words which routes do not come back.
func (r *reading) holdFor(f *Function, all targets) (_ *ledger.Hold, forgone []string) {
	hold, to := &ledger.Hold{At: r.now}, all[f].Revision
	if f.Group.Name != "" {
		hold.Before = all[f].before
	}
	if to == nil {
		return hold, nil
	}
	hold.To = to.Number
	taken, mayNotDrop := r.takenFrom(f, all), r.inheritedBy(f)
	var restored []string
	for _, trigger := range f.releaseOf(to).Triggers {
		if rollout.Overlap(exclusiveClaims(trigger), taken) {
			hold.Without = append(hold.Without, ledger.RefTo(trigger.ID()))
			forgone = append(forgone, route.Describe(trigger))
			mayNotDrop = append(mayNotDrop, rollout.RouteKeys(trigger)...) // for the methods that it still has
		} else {
			restored = append(restored, rollout.RouteKeys(trigger)...)
		}
	}
	isWhole := to.Attempt != "" // one that was only found serving may have lacked a trigger, as during a restore
	for _, trigger := range f.releaseOf(f.Revision(f.Wanted.Revision)).Triggers {
		for _, key := range rollout.RouteKeys(trigger) {
			if !slices.Contains(restored, key) && (!isWhole || slices.Contains(mayNotDrop, key)) {
				hold.Leaves = append(hold.Leaves, key)
			}
		}
	}
	return hold, forgone
}

// takenFrom returns the keys that a function cannot get back, since others want them and do not go back with it.
func (r *reading) takenFrom(f *Function, all targets) (keys []string) {
	has := exclusiveClaims(f.releaseOf(f.stable()).Triggers...)
	for _, other := range r.Functions {
		if _, goesBack := all[other]; goesBack || !other.RemovedAt.IsZero() {
			continue
		}
		// What it has yet to give up must go back too, unless the other is taking it just now.
		candidate := other.candidate()
		isTaking := candidate == nil || candidate.State == ledger.Checked || candidate == other.Trial()
		keys = append(keys, slices.DeleteFunc(other.claims(),
			func(key string) bool { return !isTaking && slices.Contains(has, key) })...)
	}
	return keys
}

// inheritedBy returns the keys of the routes that a function has taken over, and of those that it could.
func (r *reading) inheritedBy(f *Function) (keys []string) {
	wanted := f.releaseOf(f.Revision(f.Wanted.Revision)).Triggers
	for _, rev := range f.Revisions {
		keys = append(keys, rev.Inherited...)
	}
	for _, other := range r.Functions {
		if other == f {
			continue
		}
		has := exclusiveClaims(other.releaseOf(other.stable()).Triggers...)
		for _, trigger := range wanted {
			if rollout.Overlap(exclusiveClaims(trigger), has) { // it may not have seen the commit yet
				keys = append(keys, rollout.RouteKeys(trigger)...)
			}
		}
		var had []string
		for _, rev := range other.Revisions {
			if rev.State == ledger.Good {
				had = append(had, rollout.ClaimsOf(other.releaseOf(rev).Triggers)...)
			}
		}
		declared := rollout.ClaimsOf(other.releaseOf(other.Revision(other.Wanted.Revision)).Triggers)
		keys = append(keys, slices.DeleteFunc(had, func(key string) bool { return slices.Contains(declared, key) })...)
	}
	return keys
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
