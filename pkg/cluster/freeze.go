package cluster

import (
	"errors"
	"fmt"
	"maps"

	"github.com/fission-krm/fission-krm/pkg/fission"
)

// checkFrozen refuses changes that would leave a running Function on its old
// code for good. Fission puts a Function's labels, and its Environment's name
// and labels, into the Deployment's selector. That cannot change, so Fission
// skips every later update of the Deployment, with only a line in its log.
func (r *rollout) checkFrozen() error {
	var errs []error
	for _, fn := range r.initial {
		if fn.Kind() != fission.Function || fn.Executor() == fission.Poolmgr {
			continue
		}
		next := r.desired[fn.id()]
		if next == nil && r.owns(fn) || next != nil && next.Executor() != fn.Executor() {
			continue // it is being replaced
		}
		if cause := r.freezes(fn, next); cause != "" {
			fix := "give the Function a new name, as `naming: hashed` does"
			if next != nil && next.IsHashed() {
				fix = "make the change in the config, or list a transformer after it, so that the hash in the name covers it"
			}
			errs = append(errs, fmt.Errorf("%s: %s, and Fission would then keep its old pods for good; undo that, or %s", fn.id(), cause, fix))
		}
	}
	return errors.Join(errs...)
}

func (r *rollout) freezes(fn *live, next *item) (cause string) {
	if next.changesLabels() {
		return "its labels would change"
	}
	if fn.Executor() != fission.Newdeploy {
		return ""
	}
	env := environmentOf(fn.Object)
	switch {
	case next != nil && environmentOf(next.Object) != env:
		return fmt.Sprintf("it would move from Environment %s to %s", env.Name, environmentOf(next.Object).Name)
	case r.desired[env].changesLabels():
		return fmt.Sprintf("the labels of its Environment %s would change", env.Name)
	}
	return ""
}

func (it *item) changesLabels() bool {
	return it != nil && it.before != nil && it.after != nil && !maps.Equal(it.before.GetLabels(), it.after.GetLabels())
}

func environmentOf(fn fission.Object) ID {
	for _, id := range targets(fn) {
		if id.Kind == fission.Environment {
			return id
		}
	}
	return ID{}
}
