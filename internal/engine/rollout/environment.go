package rollout

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/fission/mounts"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// compareEnvironments refuses a rollout that a change to its Environment has missed, as a patch on rendered output
// does. It comes last, so that it stands in the way of no move.
func (d *decider) compareEnvironments() {
	const patience = 30 * time.Second // a deployer applies the Environment first
	declared, spec := d.Objects[d.Rollout.DeclaredEnvironment()], d.Rollout.Spec
	if declared == nil || declared.Generator() != spec.Environment.Generator() { // another project declares it too
		return
	}
	missed := spec.CheckRunsOn(declared.Object)
	if missed == nil || d.runsOnTheLikeOf(declared) {
		return
	}
	last := d.Rollout.Status
	waiting := meta.FindStatusCondition(last.Conditions, api.ConditionReady)
	hasWaited := last.Phase == api.Building && waiting != nil && d.isDue(waiting.LastTransitionTime.Add(patience))
	if hasWaited || last.Failure != nil && last.Failure.Reason == api.ReasonInvalid {
		d.fail(api.ReasonInvalid, "%v", missed)
		return
	}
	d.DecideAfter(patience)
	d.wait(d.wanted(), api.Building, "%v", missed)
}

// runsOnTheLikeOf looks at the engine's live copy, since an admission webhook may have changed both Environments alike.
func (d *decider) runsOnTheLikeOf(declared *kube.Object) bool {
	running := d.Objects[d.Wanted[len(d.Wanted)-1].Copy.ID()]
	if running == nil {
		return false
	}
	env := mounts.WithoutVolumes(running.Renamed(d.Rollout.Spec.Environment.Name()))
	env.SetAnnotation(fission.AnnotationHash, d.Rollout.Spec.Environment.Annotation(fission.AnnotationHash))
	node.Set(env.Spec(), node.Int(node.Number(d.Rollout.Spec.Environment.Spec(), "poolsize")), "poolsize")
	return api.Release{Function: d.Rollout.Spec.Function, Environment: env}.CheckRunsOn(declared.Object) == nil
}
