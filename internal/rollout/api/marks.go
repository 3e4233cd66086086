package api

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/node"
)

// What a generator writes on a Function, for the engine.
const (
	// AnnotationCheck holds a Function's own Request as JSON, or "false".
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
	// AnnotationController is the UID of the CRD, on the objects of a rollout that the controller runs. If that
	// rollout is gone and the CRD is not, it was removed on purpose.
	AnnotationController = "fission-krm.dev/controller"
	// AnnotationRelease is a digest of what a Function or a trigger was made from.
	AnnotationRelease = "fission-krm.dev/release"
	// AnnotationRenderedOn is the Environment that a Function was rendered with.
	AnnotationRenderedOn = "fission-krm.dev/rendered-on"
	// AnnotationGeneration is the generation that a Function has if only we and Fission have written to it.
	AnnotationGeneration = "fission-krm.dev/generation"
	// AnnotationCopy is on the engine's copies of Environments.
	AnnotationCopy = "fission-krm.dev/copy"
	// AnnotationRecord holds a trigger's Record as JSON.
	AnnotationRecord = "fission-krm.dev/record"
	// LabelTemporary is on the triggers and twins that last only as long as a check.
	LabelTemporary = "fission-krm.dev/temporary"
)

// AnnotationRetry is Flux's way to ask for another attempt. Any new value on a FissionRollout does that.
const AnnotationRetry = "reconcile.fluxcd.io/requestedAt"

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

// Record is what the engine must not forget of a function's traffic. It is on each trigger, so it changes in the same
// write as the route does.
type Record struct {
	// Sequence tells the newest, if the engine was stopped between two triggers.
	Sequence int `json:"sequence"`
	// At is when traffic last moved.
	At time.Time `json:"at,omitzero"`
	// Trial is set from a move until its verdict.
	Trial *Trial `json:"trial,omitempty"`
	// Rejected is set from a verdict against a release until another is wanted.
	Rejected *Rejection `json:"rejected,omitempty"`
	// Left holds the Functions that have lost their traffic, and still exist.
	Left []Departure `json:"left,omitempty"`
}

// Trial names a Function that is being judged, and the one to go back to.
type Trial struct {
	New string `json:"new"`
	Old string `json:"old"`
	// Triggers holds the spec that each trigger had for Old, if New came with another. The key is its ID.
	Triggers map[string]json.RawMessage `json:"triggers,omitempty"`
}

// Rejection is a verdict against a release.
type Rejection struct {
	Trial
	// Target is the digest of the rollout that was turned back. It is empty if another was wanted already.
	Target  string  `json:"target,omitempty"`
	Failure Failure `json:"failure"`
}

// Departure says when a Function lost its traffic.
type Departure struct {
	Name string    `json:"name"`
	At   time.Time `json:"at"`
	// Version is its UID and generation, if it had done well. It may then get the traffic back without a check.
	Version string `json:"version,omitempty"`
}

// RecordOf returns a trigger's Record, or the zero one.
func RecordOf(trigger fission.Object) (record Record) {
	_ = json.Unmarshal([]byte(trigger.Annotation(AnnotationRecord)), &record) // without it, the engine checks anew
	return record
}

func (r Record) String() string {
	encoded, _ := json.Marshal(r) // it holds only numbers, times and text
	return string(encoded)
}

// Departure returns that of a Function.
func (r Record) Departure(name string) (Departure, bool) {
	i := slices.IndexFunc(r.Left, func(d Departure) bool { return d.Name == name })
	if i < 0 {
		return Departure{}, false
	}
	return r.Left[i], true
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
