package stack_test

import (
	"context"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/e2e/stack"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// The kinds of other projects, written as Object.Kind gives them.
const (
	kustomization = fission.Kind("Kustomization.kustomize.toolkit.fluxcd.io")
	gitRepository = fission.Kind("GitRepository.source.toolkit.fluxcd.io")
	ociRepository = fission.Kind("OCIRepository.source.toolkit.fluxcd.io")
	application   = fission.Kind("Application.argoproj.io")
	autoscaler    = fission.Kind("HorizontalPodAutoscaler.autoscaling")
	deployment    = fission.Kind("Deployment.apps")
	job           = fission.Kind("Job.batch")
	pod           = fission.Kind("Pod")
)

func resource(t testing.TB, kind fission.Kind, namespace string) dynamic.ResourceInterface {
	t.Helper()
	mapping, err := cluster.mapper.RESTMapping(schema.ParseGroupKind(string(kind)))
	if err != nil {
		mapping, err = cluster.mapper.RESTMapping(schema.GroupKind{Group: fission.Group, Kind: string(kind)})
	}
	require.NoError(t, err)
	if mapping.Scope.Name() != "namespace" {
		namespace = ""
	}
	return cluster.dynamic.Resource(mapping.Resource).Namespace(namespace)
}

// lasting is a context that also works during a test's cleanup.
func lasting(t testing.TB) context.Context {
	t.Helper()
	return context.WithoutCancel(t.Context())
}

func toObject(t testing.TB, u *unstructured.Unstructured) fission.Object {
	t.Helper()
	u.SetManagedFields(nil)
	n := &yaml.Node{}
	require.NoError(t, n.Encode(u.Object))
	return fission.Object{Node: n}
}

func get(t testing.TB, kind fission.Kind, namespace, name string) fission.Object {
	t.Helper()
	u, err := resource(t, kind, namespace).Get(lasting(t), name, metav1.GetOptions{})
	require.NoError(t, err)
	return toObject(t, u)
}

func list(t testing.TB, namespace string, kinds ...fission.Kind) (objects testkit.Objects) {
	t.Helper()
	for _, kind := range kinds {
		found, err := resource(t, kind, namespace).List(lasting(t), metav1.ListOptions{})
		require.NoError(t, err)
		for _, u := range found.Items {
			objects = append(objects, toObject(t, &u))
		}
	}
	return objects
}

// patch merges YAML into an object, as another tool would.
func patch(t testing.TB, kind fission.Kind, namespace, name, changes string) {
	t.Helper()
	body, err := yaml.MustParse(changes).MarshalJSON()
	require.NoError(t, err)
	options := metav1.PatchOptions{FieldManager: "another-tool"}
	_, err = resource(t, kind, namespace).Patch(lasting(t), name, types.MergePatchType, body, options)
	require.NoError(t, err)
}

// tryApply is `kubectl apply --server-side --force-conflicts`. It returns each object's resourceVersion.
func tryApply(t testing.TB, manifests string) (map[string]string, error) {
	t.Helper()
	versions := map[string]string{}
	options := metav1.PatchOptions{FieldManager: "kubectl", FieldValidation: "Strict", Force: new(true)}
	for _, o := range testkit.Parse(t, manifests) {
		body, err := yaml.NewRNode(o.Node).MarshalJSON()
		require.NoError(t, err)
		u, err := resource(t, o.Kind(), o.Namespace()).Patch(t.Context(), o.Name(), types.ApplyPatchType, body, options)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", o, err)
		}
		versions[u.GetKind()+"/"+u.GetName()] = u.GetResourceVersion()
	}
	return versions, nil
}

func apply(t testing.TB, manifests string) map[string]string {
	t.Helper()
	versions, err := tryApply(t, manifests)
	require.NoError(t, err)
	return versions
}

// kubeconfig returns a variable that names a new kubeconfig.
func kubeconfig(t testing.TB, config *rest.Config, namespace string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, stack.WriteKubeconfig(path, config, namespace))
	return "KUBECONFIG=" + path
}

// as returns the config of a client that has only a user's rights.
func as(user string) *rest.Config {
	config := rest.CopyConfig(cluster.Config)
	config.Impersonate.UserName = user
	return config
}

// unwatchedNamespace creates a namespace in which Fission does nothing but admit objects.
func unwatchedNamespace(t testing.TB) string {
	t.Helper()
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(schema.GroupVersionKind{Version: "v1", Kind: "Namespace"})
	u.SetGenerateName("unwatched-")
	u, err := resource(t, fission.Namespace, "").Create(t.Context(), u, metav1.CreateOptions{})
	require.NoError(t, err)
	return u.GetName()
}
