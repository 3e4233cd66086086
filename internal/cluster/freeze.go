package cluster

import (
	"errors"
	"fmt"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/freeze"
)

// checkFrozen refuses changes that would leave a running Function on its old code for good.
func (r *rollout) checkFrozen() error {
	var errs []error
	for _, fn := range r.initial {
		if fn.Kind() != fission.Function || fn.Executor() == fission.Poolmgr {
			continue
		}
		next := r.desired[fn.id()]
		if next == nil && r.owns(fn) {
			continue // it is being replaced
		}
		if cause := r.freezes(fn, next); cause != "" {
			fix := "give the Function a new name, as `naming: hashed` does"
			if next != nil && next.IsHashed() {
				fix = "make the change in the config, or list a transformer after it, " +
					"so that the hash in the name covers it"
			}
			errs = append(errs, fmt.Errorf("%s: %s, and Fission would then keep its old pods for good; "+
				"undo that, or %s", fn.id(), cause, fix))
		}
	}
	return errors.Join(errs...)
}

func (r *rollout) freezes(fn *live, next *item) (cause string) {
	before, after := freeze.Release{Function: fn.Object}, freeze.Release{Function: next.applied(fn.Object)}
	if env := r.desired[environmentOf(fn.Object)]; env != nil && env.before != nil {
		before.Environment = view(env.before)
		after.Environment = env.applied(before.Environment)
	}
	return freeze.Cause(before, after)
}

// applied returns what the server would make of an item, or else the object as it is.
func (it *item) applied(asItIs fission.Object) fission.Object {
	if it == nil || it.after == nil {
		return asItIs
	}
	return view(it.after)
}

func environmentOf(fn fission.Object) fission.ID {
	for _, id := range targets(fn) {
		if id.Kind == fission.Environment {
			return id
		}
	}
	return fission.ID{}
}
