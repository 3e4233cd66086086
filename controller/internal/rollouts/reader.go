package rollouts

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/driver"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
)

// The indexes of the cache.
const (
	// byKey is driver.Keys, and byFunction is a pod's Function.
	byKey      = "key"
	byFunction = "function"
)

// reader is a driver.Reader of the cache.
type reader struct {
	cache client.Reader
	live  *kubeapi.Client
	// laterKinds has those of fission.LaterKinds that the cluster serves. It may get them at any time, and few do.
	laterKinds kubeapi.Recent[[]fission.Kind]
}

func blank(kind fission.Kind) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(kube.GroupVersionKind(kind))
	return u
}

func (r *reader) Get(ctx context.Context, id fission.ID) (*kube.Object, error) {
	u := blank(id.Kind)
	if err := r.cache.Get(ctx, client.ObjectKey{Namespace: id.Namespace, Name: id.Name}, u); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return unpack(u)
}

func (r *reader) Find(ctx context.Context, q driver.Query) (found []*kube.Object, err error) {
	if slices.Contains(fission.LaterKinds(), q.Kind) {
		return r.findLive(ctx, q)
	}
	limit := map[bool]client.Limit{true: 2}[q.IsForAny] // one may be left out
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kube.GroupVersionKind(q.Kind))
	list.SetKind(list.GetKind() + "List")
	err = r.cache.List(ctx, list, client.InNamespace(q.Namespace), client.MatchingFields{byKey: q.Key}, limit,
		client.UnsafeDisableDeepCopy)
	for _, u := range driver.Choose(q, list.Items, func(u unstructured.Unstructured) string { return u.GetName() }) {
		o, unpackErr := unpack(&u)
		if unpackErr != nil {
			return nil, unpackErr
		}
		found = append(found, o)
	}
	slices.SortFunc(found, func(a, b *kube.Object) int { return cmp.Compare(a.Name(), b.Name()) })
	return found, err
}

func (r *reader) findLive(ctx context.Context, q driver.Query) ([]*kube.Object, error) {
	served, err := r.laterKinds.Get(time.Minute, func() (served []fission.Kind, _ error) {
		for _, kind := range fission.LaterKinds() {
			if _, _, err := r.live.Resource(ctx, kube.GroupVersionKind(kind), ""); err == nil {
				served = append(served, kind)
			} else if !kubeapi.IsAbsent(err) {
				return nil, err
			}
		}
		return served, nil
	})
	if !slices.Contains(served, q.Kind) {
		return nil, err
	}
	found, err := r.live.List(ctx, []string{q.Namespace}, q.Kind)
	if err != nil {
		return nil, err
	}
	return driver.NewSnapshot(found).Find(ctx, q)
}

func (r *reader) IsFresh() bool { return false }

func (r *reader) Pods(ctx context.Context, function types.UID) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := r.cache.List(ctx, &pods, client.MatchingFields{byFunction: string(function)})
	return pods.Items, err
}
