package driver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/support/parallel"
)

// Snapshot is a Reader of some namespaces as they were a moment ago.
type Snapshot struct {
	// Objects holds Fission's, and the FissionRollouts. Ledgers holds the ConfigMaps of ledgers and rounds.
	Objects, Ledgers []*kube.Object

	takenAt time.Time
	// ledgersErr says why it may not list them.
	ledgersErr error
	byID       map[fission.ID]*kube.Object
	byKey      map[fission.ID][]*kube.Object
	keys       map[*kube.Object][]string
	pods       map[types.UID][]corev1.Pod
}

// Scope is what to take snapshots of.
type Scope struct {
	Namespaces    []string
	Installations kubeapi.Installations
	// Wanted has FissionRollouts that Find returns in place of the cluster's.
	// With RecallsWanted, it has what the ledgers of `apply` say in their place.
	Wanted        []*kube.Object
	RecallsWanted bool

	// last saves reading anew what has not changed.
	last *Snapshot
}

// Take reads the namespaces. Without the right to list pods or FissionRollouts, it has none. Without that for
// ledgers, it fails only for whoever asks for one.
func (scope *Scope) Take(ctx context.Context, c *kubeapi.Client) (*Snapshot, error) {
	kinds, start := slices.Concat(Kinds(), fission.LaterKinds()), time.Now()
	if scope.last == nil {
		scope.last = &Snapshot{}
	}
	var ledgersErr error
	found := make([][]*kube.Object, len(kinds))
	err := parallel.Limit(kubeapi.Parallelism, len(kinds), func(i int) (err error) {
		labels := map[fission.Kind]string{fission.ConfigMap: fission.LabelLedger}[kinds[i]]
		found[i], err = c.Relist(ctx, scope.Namespaces, kinds[i], labels, scope.last.byID)
		if kinds[i] == fission.ConfigMap && err != nil {
			ledgersErr = fmt.Errorf("%w; each function has its ledger in one, so allow that", err)
		}
		if kinds[i] == fission.Rollout || kinds[i] == fission.ConfigMap {
			return kubeapi.IgnoreForbidden(err)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	objects := slices.Concat(found...)
	if scope.RecallsWanted {
		scope.Wanted = recallWanted(objects)
	}
	s := newSnapshot(objects, scope.Wanted, scope.last)
	for _, namespace := range scope.Namespaces {
		pods, err := c.Pods(ctx, scope.Installations.FunctionNamespace(namespace), kube.LabelFunctionUID)
		if kubeapi.IgnoreForbidden(err) != nil {
			return nil, err
		}
		for _, p := range pods {
			uid := types.UID(p.Labels[kube.LabelFunctionUID])
			s.pods[uid] = append(s.pods[uid], p)
		}
	}
	s.takenAt, s.ledgersErr, scope.last = start, ledgersErr, s
	return s, nil
}

// NewSnapshot returns one of objects that have no pods.
func NewSnapshot(objects []*kube.Object) *Snapshot { return newSnapshot(objects, nil, &Snapshot{}) }

func newSnapshot(objects, wanted []*kube.Object, last *Snapshot) *Snapshot {
	s := &Snapshot{
		byID: map[fission.ID]*kube.Object{}, byKey: map[fission.ID][]*kube.Object{}, keys: map[*kube.Object][]string{},
		pods: map[types.UID][]corev1.Pod{},
	}
	isIndexed := map[fission.ID]bool{}
	for i, o := range slices.Concat(wanted, objects) {
		id := o.ID()
		keys, isKnown := last.keys[o]
		if !isKnown {
			keys = Keys(o.Object)
		}
		if s.keys[o] = keys; !isIndexed[id] {
			for _, key := range keys {
				s.byKey[id.WithName(key)] = append(s.byKey[id.WithName(key)], o)
			}
		}
		switch isIndexed[id] = true; {
		case i < len(wanted):
		case id.Kind == fission.ConfigMap:
			s.byID[id], s.Ledgers = o, append(s.Ledgers, o)
		default:
			s.byID[id], s.Objects = o, append(s.Objects, o)
		}
	}
	return s
}

// Object returns nil for one that it does not have.
func (s *Snapshot) Object(id fission.ID) *kube.Object { return s.byID[id] }

// FunctionsOf returns those of a rollout, without the ones that are going, or that a check has made.
func (s *Snapshot) FunctionsOf(rollout fission.ID) []*kube.Object {
	own := s.byKey[fission.ID{Kind: fission.Function, Namespace: rollout.Namespace, Name: ownerKey(rollout.Name)}]
	return slices.DeleteFunc(slices.Clone(own), func(o *kube.Object) bool {
		return o.IsTerminating || api.IsTemporary(o.Object)
	})
}

// LedgerOf returns a rollout's, or the one that the engine would make of what is live. It is nil if it is too new.
func (s *Snapshot) LedgerOf(ctx context.Context, r *api.FissionRollout) (*ledger.Ledger, error) {
	seen := observeObjects(ctx, s, rollout.State{Rollout: r, Wanted: rollout.Releases(r)}, decoded{})
	if seen.err != nil || seen.Ledger != nil || len(seen.Wanted) == 0 || errors.Is(seen.LedgerErr, ledger.ErrTooNew) {
		return seen.Ledger, seen.err
	}
	return rollout.Adopted(seen.State), nil
}

// StateOf returns that of a function without its project: its ledger, and its own objects.
func (s *Snapshot) StateOf(ctx context.Context, id fission.ID) (rollout.State, error) {
	seen := observeObjects(ctx, s, rollout.State{Rollout: api.New(id)}, decoded{})
	if seen.Ledger != nil && s.Object(id) != nil { // a ledger alone could claim a controller, and so need no seal
		seen.Controller = seen.Ledger.Owner.Controller
	}
	return seen.State, seen.err
}

// Rounds returns the identities of those that exist, and of those that a ledger names.
func (s *Snapshot) Rounds() (ids []fission.ID) {
	for _, o := range s.Ledgers {
		for _, id := range append(RoundsOf(o.Namespace(), s.keys[o]), o.ID()) {
			if ledger.IsRound(id) && !slices.Contains(ids, id) {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

// HasMembers reports whether any ledger names a round.
func (s *Snapshot) HasMembers(round fission.ID) bool {
	return len(s.byKey[round.WithName(groupKey(round.Name))]) > 0
}

// ConcernedSince returns those of the readers that something is news to, since an earlier snapshot.
func (s *Snapshot) ConcernedSince(earlier *Snapshot, readers *Readers) (ids []fission.ID) {
	for _, pair := range [][2]*Snapshot{{s, earlier}, {earlier, s}} {
		for id, o := range pair[0].byID {
			if pair[1].byID[id] != o {
				ids = append(ids, readers.Of(id, pair[0].keys[o])...)
			}
		}
		for uid, pods := range pair[0].pods {
			isSame := func(a, b corev1.Pod) bool { return a.ResourceVersion == b.ResourceVersion }
			if !slices.EqualFunc(pods, pair[1].pods[uid], isSame) {
				ids = append(ids, readers.OfPods(uid)...)
			}
		}
	}
	return ids
}

// IsFresh implements Reader.
func (s *Snapshot) IsFresh() bool { return time.Since(s.takenAt) <= freshness }

// Get implements Reader.
func (s *Snapshot) Get(_ context.Context, id fission.ID) (*kube.Object, error) {
	if id.Kind == fission.ConfigMap {
		return s.byID[id], s.ledgersErr
	}
	return s.byID[id], nil
}

// Find implements Reader.
func (s *Snapshot) Find(_ context.Context, q Query) ([]*kube.Object, error) {
	return Choose(q, s.byKey[fission.ID{Kind: q.Kind, Namespace: q.Namespace, Name: q.Key}], (*kube.Object).Name), nil
}

// Pods implements Reader.
func (s *Snapshot) Pods(_ context.Context, function types.UID) ([]corev1.Pod, error) {
	return s.pods[function], nil
}
