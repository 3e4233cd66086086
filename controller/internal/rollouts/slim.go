package rollouts

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fission-krm/fission-krm/internal/engine/driver"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
)

// The cache holds each object as its JSON, with its driver.Keys, since as maps it would take several times the memory.
const (
	fieldJSON = "json"
	fieldKeys = "keys"
	// keySeparator is in no name, path or digest.
	keySeparator = "\x00"
)

// Slim is the transform of the cache. It keeps of each object only what a decision reads.
func Slim(object any) (any, error) {
	switch o := object.(type) {
	case *unstructured.Unstructured:
		if _, isPacked := o.Object[fieldJSON]; !isPacked {
			return pack(o)
		}
	case *corev1.Pod:
		o.ManagedFields, o.Spec.Volumes, o.Spec.InitContainers, o.Status.Conditions = nil, nil, nil, nil
		o.Spec.Containers = []corev1.Container{{Name: kube.RuntimeContainer(*o)}}
	}
	return object, nil
}

func pack(u *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	writes := u.GetManagedFields()
	for i := range writes {
		writes[i].FieldsV1 = nil
	}
	kube.Slim(u)
	keys := driver.Keys(kube.View(u))
	u.SetManagedFields(writes)
	encoded, err := u.MarshalJSON()
	packed := &unstructured.Unstructured{}
	packed.SetGroupVersionKind(u.GroupVersionKind())
	packed.SetNamespace(u.GetNamespace())
	packed.SetName(u.GetName())
	packed.SetResourceVersion(u.GetResourceVersion())
	packed.Object[fieldJSON], packed.Object[fieldKeys] = string(encoded), strings.Join(keys, keySeparator)
	return packed, err
}

func packedField(o client.Object, field string) string {
	u, _ := o.(*unstructured.Unstructured)
	text, _ := u.Object[field].(string)
	return text
}

func unpack(packed *unstructured.Unstructured) (*kube.Object, error) {
	u := &unstructured.Unstructured{}
	if err := u.UnmarshalJSON([]byte(packedField(packed, fieldJSON))); err != nil {
		return nil, err
	}
	return kube.NewObject(u), nil
}

func keysOf(packed client.Object) []string {
	return strings.Split(packedField(packed, fieldKeys), keySeparator)
}
