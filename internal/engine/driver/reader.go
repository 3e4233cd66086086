package driver

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/fission/preview"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Reader is where the driver reads from: the controller's cache, or a Snapshot. Nothing asks it for a whole namespace,
// so a step costs the same however many functions there are.
type Reader interface {
	// Get returns nil for an object that does not exist.
	Get(context.Context, fission.ID) (*kube.Object, error)
	Find(context.Context, Query) ([]*kube.Object, error)
	// Pods returns those of a Function.
	Pods(context.Context, types.UID) ([]corev1.Pod, error)
	// IsFresh reports whether it has read the API server only a moment ago.
	IsFresh() bool
}

// Query asks for the objects that have one of Keys.
type Query struct {
	Kind           fission.Kind
	Namespace, Key string
	// Except is the name of one to leave out. With IsForAny, one of the others is enough.
	Except   string
	IsForAny bool
}

// Choose returns those of the objects with the key that the query is for.
func Choose[T any](q Query, objects []T, nameOf func(T) string) (chosen []T) {
	for _, o := range objects {
		if nameOf(o) != q.Except && (!q.IsForAny || chosen == nil) {
			chosen = append(chosen, o)
		}
	}
	return chosen
}

// Kinds returns those that a Reader must follow. Of ConfigMaps, that is only the ones with fission.LabelLedger.
func Kinds() []fission.Kind { return append(fission.Kinds(), fission.Rollout, fission.ConfigMap) }

func ownerKey(rollout string) string { return "of " + rollout }
func groupKey(round string) string   { return "in " + round }

// seriesKey is what the releases of a generated Package have in common.
func seriesKey(pkg fission.Object) string {
	if !pkg.IsHashed() || pkg.Generator() == "" {
		return ""
	}
	return fmt.Sprint("release of ", preview.LineageOf(pkg), " ", pkg.LogicalName())
}

// Keys returns those that a Reader finds an object by.
func Keys(o fission.Object) (keys []string) {
	switch o.Kind() {
	case fission.ConfigMap:
		return keysOfLedger(o)
	case fission.Rollout:
		return keysOfRollout(o)
	case fission.Package:
		keys = append(keys, seriesKey(o))
	default:
		keys = append(keys, ownerKey(api.RolloutOf(o)))
	}
	if node.Get(o.Node, "metadata", "deletionTimestamp") != nil || api.IsTemporary(o) {
		return keys
	}
	for _, id := range o.Targets() {
		keys = append(keys, rollout.NeedKey(id))
	}
	if o.Kind().IsTrigger() {
		keys = append(keys, rollout.RouteKeys(o)...)
	}
	return distinct(keys)
}

func distinct(keys []string) []string {
	slices.Sort(keys)
	return slices.Compact(keys)
}

func keysOfLedger(o fission.Object) (keys []string) {
	l, err := ledger.DataOf(o).Ledger()
	id, isLedger := ledger.RolloutOf(o.ID())
	if err != nil || !isLedger {
		return nil
	}
	keys = keysOfHold(id, l)
	for _, e := range l.Objects {
		if e.LeftAt.IsZero() && e.Kind != fission.Function {
			keys = append(keys, rollout.NeedKey(e.In(o.Namespace())))
		}
	}
	for _, round := range l.Rounds() {
		keys = append(keys, groupKey(round))
	}
	return keys
}

// keysOfRollout does not decode it, since its keys are asked for with each change of its status.
func keysOfRollout(o fission.Object) (keys []string) {
	held := func(n *node.Node) fission.Object {
		object := fission.Object{Node: n}
		if node.IsMap(n) && object.Namespace() != o.Namespace() {
			object = object.Clone()
			object.Move(o.Namespace())
		}
		return object
	}
	var spec api.Spec
	spec.Function, spec.Environment = held(node.Get(o.Spec(), "function")), held(node.Get(o.Spec(), "environment"))
	if previous := node.Get(o.Spec(), "previous"); previous != nil {
		spec.Previous = &api.Release{
			Function: held(node.Get(previous, "function")), Environment: held(node.Get(previous, "environment")),
		}
	}
	for _, trigger := range node.Items(o.Spec(), "triggers") {
		spec.Triggers = append(spec.Triggers, held(trigger))
		keys = append(keys, rollout.RouteKeys(spec.Triggers[len(spec.Triggers)-1])...)
	}
	for _, id := range spec.Needs() {
		keys = append(keys, rollout.NeedKey(id))
	}
	return distinct(append(keys, ownerKey(o.Name())))
}

// RoundsOf returns those that an object with these keys takes part in.
func RoundsOf(namespace string, keys []string) (rounds []fission.ID) {
	for _, key := range keys {
		if name, isGroup := strings.CutPrefix(key, groupKey("")); isGroup {
			rounds = append(rounds, fission.ID{Kind: fission.ConfigMap, Namespace: namespace, Name: name})
		}
	}
	return rounds
}
