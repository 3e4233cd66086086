package api

import (
	"cmp"
	"time"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// What a generator writes on a Function, for the engine.
const (
	// AnnotationCheck holds a Function's own Request as JSON, a list of them, or "false".
	AnnotationCheck = "fission-krm.dev/check"
	// AnnotationGroup is the function's `group`.
	AnnotationGroup = "fission-krm.dev/group"
	// AnnotationSettings holds the function's own Settings as JSON, and AnnotationDefaults those of its config.
	AnnotationSettings = "fission-krm.dev/rollout-settings"
	AnnotationDefaults = "fission-krm.dev/rollout-defaults"
)

// AnnotationRetained is on a Secret or ConfigMap that only we keep the deployer from pruning.
const AnnotationRetained = "fission-krm.dev/retained"

// What the engine writes on the objects that it makes.
const (
	// AnnotationRollout names the rollout that a Function or a trigger belongs to.
	AnnotationRollout = "fission-krm.dev/rollout"
	// AnnotationRelease is a digest of what a Function or a trigger was made from.
	AnnotationRelease = "fission-krm.dev/release"
	// AnnotationRenderedOn is the Environment that a Function was rendered with.
	AnnotationRenderedOn = "fission-krm.dev/rendered-on"
	// AnnotationGeneration is the generation that a Function has if only we and Fission have written to it.
	AnnotationGeneration = "fission-krm.dev/generation"
	// AnnotationCopy is on the engine's copies of Environments.
	AnnotationCopy = "fission-krm.dev/copy"
	// AnnotationRevision is on a trigger. It is the ledger.Revision.Signature of the one that has written it.
	AnnotationRevision = "fission-krm.dev/revision"
	// AnnotationSeal lists the ledger.Revision.Seal of each revision that a Function or a trigger vouches for.
	AnnotationSeal = "fission-krm.dev/seal"
	// AnnotationStandsInFor is on a copy of an HTTPTrigger that keeps a route served while that changes hands.
	AnnotationStandsInFor = "fission-krm.dev/stands-in-for"
	// AnnotationHeldBack is on a FissionRollout whose release has failed or is a canary, while another serves.
	AnnotationHeldBack = "fission-krm.dev/held-back"
	// LabelTemporary is on the triggers and twins that last only as long as a check.
	LabelTemporary = "fission-krm.dev/temporary"
	// AnnotationUntil is on one that a command has made. No engine takes it for a leftover before that time.
	AnnotationUntil = "fission-krm.dev/until"
)

// AnnotationRetry is Flux's way to ask for another attempt. Any new value on a FissionRollout does that.
const AnnotationRetry = "reconcile.fluxcd.io/requestedAt"

// AnnotationApplied is on a FissionRollout that `apply` has updated. It has the generation of that, and the commit.
const AnnotationApplied = "fission-krm.dev/applied"

// IsTemporary reports whether a check has made the object.
func IsTemporary(o fission.Object) bool {
	return node.Text(o.Node, "metadata", "labels", LabelTemporary) != ""
}

// NameFor returns the name of the rollout of a rendered Function, which is its own without the hash.
func NameFor(fn fission.Object) string {
	if !fn.IsHashed() {
		return fn.Name()
	}
	return fn.StableName()
}

// RolloutOf returns the name of the rollout that a Function or a trigger belongs to, or "". A Function that something
// else has deployed belongs to the rollout of its name.
func RolloutOf(o fission.Object) string {
	if o.Kind() == fission.Function {
		return cmp.Or(o.Annotation(AnnotationRollout), NameFor(o))
	}
	return o.Annotation(AnnotationRollout)
}

// RouterDelay is how long Fission's routers may take to learn of a move.
const RouterDelay = 2 * time.Second

// DrainTime is how long after a move a Function may still be answering a request.
func DrainTime(fn fission.Object) time.Duration {
	const defaultTimeout = 60
	seconds := max(cmp.Or(node.Number(fn.Spec(), "functionTimeout"), defaultTimeout),
		node.Number(fn.Spec(), "streaming", "maxDurationSeconds"))
	return time.Duration(seconds)*time.Second + RouterDelay
}
