package rollout

import (
	"fmt"
	"iter"

	"github.com/fission-krm/fission-krm/internal/rollout/api"
)

// members returns the others of the rollout's group. One that the deployer or the engine has not got to yet is nil.
func (d *decider) members() iter.Seq2[string, *api.FissionRollout] {
	return func(yield func(string, *api.FissionRollout) bool) {
		if d.spec.Group == nil {
			return
		}
		for _, name := range d.spec.Group.Members {
			other := d.Others[name]
			isCurrent := other != nil && other.IsCurrent() && other.Spec.Group != nil &&
				other.Spec.Group.Digest == d.spec.Group.Digest
			if !isCurrent {
				other = nil
			}
			if name != d.Rollout.Name && !yield(name, other) {
				return
			}
		}
	}
}

// failedMember says which member has failed by a fault of its own.
func (d *decider) failedMember() (_ api.Failure, hasFailed bool) {
	for name, other := range d.members() {
		if other != nil && other.Status.Failure != nil && other.Status.Failure.Reason != api.ReasonGroupFailed {
			return api.Failure{Reason: api.ReasonGroupFailed, Message: fmt.Sprintf(
				"it is in the group %s with %s, which has failed", d.spec.Group.Name, name)}, true
		}
	}
	return api.Failure{}, false
}

// wasHeldByGroup reports whether this release has passed its check already, and then found that a member had not.
func (d *decider) wasHeldByGroup() bool {
	last := d.Rollout.Status
	return last.Target == d.Status.Target && last.Failure != nil && last.Failure.Reason == api.ReasonGroupFailed
}

// awaitedMember names one that has not passed a gate, or returns "".
func (d *decider) awaitedMember(gate api.Gate) string {
	for name, other := range d.members() {
		if other == nil || other.Status.Passed != gate && other.Status.Passed != api.GateTraffic {
			return name
		}
	}
	return ""
}

// awaitGroup reports whether every member has passed its check. A member that has nothing to move does not wait.
func (d *decider) awaitGroup() bool {
	serving := d.function(d.Status.Serving)
	if d.shareOf(d.subject().Name()) > 0 || serving != nil && d.release().Matches(serving) {
		return true
	}
	if failure, hasFailed := d.failedMember(); hasFailed {
		d.Decision.Probes = nil // it is checked anew when its turn comes
		return d.fail(failure)
	}
	if member := d.awaitedMember(api.GateCheck); member != "" {
		return d.wait(api.Checking, "it waits for %s of its group", member)
	}
	return true
}
