package driver

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/parallel"
	"github.com/fission-krm/fission-krm/internal/rollout/api"
)

// Snapshot is a Reader of some namespaces as they were a moment ago.
type Snapshot struct {
	// Objects holds Fission's, and the FissionRollouts.
	Objects []*kube.Object
	// Wanted is what Rollouts chooses from.
	Wanted []*api.FissionRollout

	byID  map[fission.ID]*kube.Object
	byKey map[fission.ID][]*kube.Object
	pods  map[types.UID][]corev1.Pod
}

// TakeSnapshot reads namespaces. Without the right to list pods or FissionRollouts, it has none.
func TakeSnapshot(ctx context.Context, c *kube.Client, namespaces []string, all kube.Installations) (*Snapshot, error) {
	kinds := slices.Concat(fission.Kinds(), []fission.Kind{fission.Rollout}, fission.LaterKinds())
	found := make([][]*kube.Object, len(kinds))
	err := parallel.Limit(kube.Parallelism, len(kinds), func(i int) (err error) {
		found[i], err = c.List(ctx, namespaces, kinds[i])
		if kinds[i] == fission.Rollout {
			return kube.IgnoreForbidden(err)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	s := NewSnapshot(slices.Concat(found...))
	for _, namespace := range namespaces {
		pods, err := c.Pods(ctx, all.FunctionNamespace(namespace), kube.LabelFunctionUID)
		if kube.IgnoreForbidden(err) != nil {
			return nil, err
		}
		for _, p := range pods {
			uid := types.UID(p.Labels[kube.LabelFunctionUID])
			s.pods[uid] = append(s.pods[uid], p)
		}
	}
	return s, nil
}

// NewSnapshot returns one of objects that have no pods.
func NewSnapshot(objects []*kube.Object) *Snapshot {
	s := &Snapshot{
		Objects: objects, byID: map[fission.ID]*kube.Object{}, byKey: map[fission.ID][]*kube.Object{},
		pods: map[types.UID][]corev1.Pod{},
	}
	for _, o := range objects {
		s.byID[o.ID()] = o
		for _, key := range slices.Compact([]string{"", Key(o.Object)}) {
			s.byKey[o.ID().WithName(key)] = append(s.byKey[o.ID().WithName(key)], o)
		}
	}
	return s
}

// Object is Get, which cannot fail here.
func (s *Snapshot) Object(id fission.ID) *kube.Object { return s.byID[id] }

// FunctionsOf returns those of a rollout, without the ones that are going, or that a check has made.
func (s *Snapshot) FunctionsOf(rollout fission.ID) []*kube.Object {
	rollout.Kind = fission.Function
	return slices.DeleteFunc(slices.Clone(s.byKey[rollout]), func(o *kube.Object) bool {
		return o.IsTerminating || api.IsTemporary(o.Object)
	})
}

// Get implements Reader.
func (s *Snapshot) Get(_ context.Context, id fission.ID) (*kube.Object, error) {
	return s.byID[id], nil
}

// Find implements Reader.
func (s *Snapshot) Find(_ context.Context, q Query) ([]*kube.Object, error) {
	return s.byKey[fission.ID{Kind: q.Kind, Namespace: q.Namespace, Name: q.Key}], nil
}

// Pods implements Reader.
func (s *Snapshot) Pods(_ context.Context, function types.UID) ([]corev1.Pod, error) {
	return s.pods[function], nil
}

// Rollouts implements Reader.
func (s *Snapshot) Rollouts(_ context.Context, namespace string, names ...string) ([]*api.FissionRollout, error) {
	return slices.DeleteFunc(slices.Clone(s.Wanted), func(r *api.FissionRollout) bool {
		return r.Namespace != namespace || len(names) > 0 && !slices.Contains(names, r.Name)
	}), nil
}
