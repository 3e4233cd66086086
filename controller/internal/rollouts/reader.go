package rollouts

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/rollout/api"
)

// The indexes of the cache.
const (
	// byKey is driver.Key, byNeed is each object that a rollout waits for, and byFunction is a pod's Function.
	byKey      = "key"
	byNeed     = "need"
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

func (r reader) Find(ctx context.Context, kind fission.Kind, namespace, key string) ([]*kube.Object, error) {
	if slices.Contains(fission.LaterKinds(), kind) { // a cluster may get these at any time, and few have them
		return r.live.List(ctx, []string{namespace}, kind)
	}
	if key == "" {
		return r.list(ctx, kind, client.InNamespace(namespace))
	}
	return r.list(ctx, kind, client.InNamespace(namespace), client.MatchingFields{byKey: key})
}

func (r reader) list(
	ctx context.Context, kind fission.Kind, options ...client.ListOption,
) (found []*kube.Object, _ error) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kube.GroupVersionKind(kind))
	list.SetKind(list.GetKind() + "List")
	err := r.cache.List(ctx, list, options...)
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

// Rollouts leaves out those that are being deleted.
func (r reader) Rollouts(
	ctx context.Context, namespace string, names ...string,
) (all []*api.FissionRollout, err error) {
	var found []*kube.Object
	if len(names) == 0 {
		found, err = r.list(ctx, fission.Rollout, client.InNamespace(namespace))
	}
	for _, name := range names {
		o, getErr := r.Get(ctx, fission.ID{Kind: fission.Rollout, Namespace: namespace, Name: name})
		found, err = append(found, o), cmp.Or(err, getErr)
	}
	for _, o := range found {
		if o == nil || o.IsTerminating {
			continue
		}
		decoded, decodeErr := api.Decode(o.Object)
		all, err = append(all, decoded), cmp.Or(err, decodeErr)
	}
	return all, err
}

// catchUp waits until the cache has our own writes, so that the next decision does not repeat them. If it does, the
// API server refuses them as conflicts.
func (r reader) catchUp(ctx context.Context, written, deleted []*kube.Object) {
	const patience, pause = 5 * time.Second, 3 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for i, o := range slices.Concat(written, deleted) {
		for {
			cached, err := r.Get(ctx, o.ID())
			hasIt := cached == nil || cached.IsTerminating || cached.UID != o.UID
			if i < len(written) {
				hasIt = cached != nil && !isOlder(cached, o)
			}
			if hasIt || err != nil || kube.Sleep(ctx, pause) != nil {
				break
			}
		}
	}
}

func isOlder(a, b *kube.Object) bool {
	order, _ := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion) // else they count as equal
	return order < 0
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
