package rollouts

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/rollout/driver"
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
	live  *kube.Client
}

func blank(kind fission.Kind) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(kube.GroupVersionKind(kind))
	return u
}

func (r reader) Get(ctx context.Context, id fission.ID) (*kube.Object, error) {
	u := blank(id.Kind)
	if err := r.cache.Get(ctx, client.ObjectKey{Namespace: id.Namespace, Name: id.Name}, u); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return kube.NewObject(u), nil
}

func (r reader) Find(ctx context.Context, q driver.Query) (found []*kube.Object, err error) {
	if slices.Contains(fission.LaterKinds(), q.Kind) { // a cluster may get these at any time, and few have them
		if found, err = r.live.List(ctx, []string{q.Namespace}, q.Kind); err != nil {
			return nil, err
		}
		return driver.NewSnapshot(found).Find(ctx, q)
	}
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kube.GroupVersionKind(q.Kind))
	list.SetKind(list.GetKind() + "List")
	err = r.cache.List(ctx, list, client.InNamespace(q.Namespace), client.MatchingFields{byKey: q.Key},
		client.Limit(q.Limit))
	for i := range list.Items {
		found = append(found, kube.NewObject(&list.Items[i]))
	}
	slices.SortFunc(found, func(a, b *kube.Object) int { return cmp.Compare(a.Name(), b.Name()) })
	return found, err
}

func (r reader) Pods(ctx context.Context, function types.UID) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := r.cache.List(ctx, &pods, client.MatchingFields{byFunction: string(function)})
	return pods.Items, err
}

// Slim is the transform of the cache. It keeps of each object only what a decision reads.
func Slim(object any) (any, error) {
	switch o := object.(type) {
	case *unstructured.Unstructured:
		writes := o.GetManagedFields()
		for i := range writes {
			writes[i].FieldsV1 = nil
		}
		kube.Slim(o)
		o.SetManagedFields(writes)
	case *corev1.Pod:
		o.ManagedFields, o.Spec.Volumes, o.Spec.InitContainers, o.Status.Conditions = nil, nil, nil, nil
		for i, c := range o.Spec.Containers {
			o.Spec.Containers[i] = corev1.Container{Name: c.Name, Image: c.Image}
		}
	}
	return object, nil
}
