package rollout

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/rollout/api"
)

// compareEnvironments refuses a rollout that a change to its Environment has missed, as a patch on rendered output
// does. It comes last, so that it stands in the way of no move.
func (d *decider) compareEnvironments() bool {
	const patience = 30 * time.Second // a deployer applies the Environment first
	declared := d.Objects[d.Rollout.DeclaredEnvironment()]
	if declared == nil || declared.Generator() != d.spec.Environment.Generator() { // another project declares it too
		return true
	}
	missed := d.spec.CheckRunsOn(declared.Object)
	if missed == nil || d.runsOnTheLikeOf(declared) {
		return true
	}
	last := d.Rollout.Status
	waiting := meta.FindStatusCondition(last.Conditions, api.ConditionReady)
	hasWaited := last.Phase == api.Building && waiting != nil && d.isDue(waiting.LastTransitionTime.Add(patience))
	if hasWaited || last.Failure != nil && last.Failure.Reason == api.ReasonInvalid {
		return d.fail(api.Failure{Reason: api.ReasonInvalid, Message: missed.Error()})
	}
	d.isWaitedFor = true
	d.decideAfter(patience)
	return d.wait(api.Building, "%v", missed)
}

// runsOnTheLikeOf looks at the engine's live copy, since an admission webhook may have changed both Environments alike.
func (d *decider) runsOnTheLikeOf(declared *kube.Object) bool {
	running := d.Objects[d.release().Copy.ID()]
	if running == nil {
		return false
	}
	env := running.Renamed(d.spec.Environment.Name())
	env.SetAnnotation(fission.AnnotationHash, d.spec.Environment.Annotation(fission.AnnotationHash))
	node.Set(env.Spec(), node.Int(node.Number(d.spec.Environment.Spec(), "poolsize")), "poolsize")
	return api.Release{Function: d.spec.Function, Environment: env}.CheckRunsOn(declared.Object) == nil
}
