// Package kubeapi is our connection to a cluster. What it reads, it returns in the types of package kube.
//
// It uses only client-go's dynamic client: the typed ones, and the packages that import them, would slow every start
// of the program.
package kubeapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/pager"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
)

// Parallelism is how many requests a command sends at once.
const Parallelism = 8

// Target says which cluster to use. The zero value is the current context, or the cluster that we run in.
type Target struct {
	Kubeconfig, Context string
}

// Client is a connection to a cluster.
type Client struct {
	// Context is the name of the kube context, and Namespace is its namespace.
	Context, Namespace string

	dynamic  dynamic.Interface
	discover Discovery
	rest     rest.Interface
	config   *rest.Config
	mu       sync.Mutex
	served   map[schema.GroupVersion][]metav1.APIResource

	installations Recent[Installations]
}

// Discovery returns the resources that a server has in one version of a group.
type Discovery func(context.Context, schema.GroupVersion) ([]metav1.APIResource, error)

// Connect reads the kubeconfig. It sends no request.
func Connect(t Target) (*Client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = t.Kubeconfig, nil
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules,
		&clientcmd.ConfigOverrides{CurrentContext: t.Context})
	raw, err := loader.RawConfig()
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	settings, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; set KUBECONFIG, or pass --kubeconfig")
	} else if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	c, err := NewClient(settings)
	if err != nil {
		return nil, err
	}
	c.Context = cmp.Or(t.Context, raw.CurrentContext)
	c.Namespace, _, err = loader.Namespace()
	return c, err
}

// NewClient returns a client whose Namespace is "default". It sends no request.
func NewClient(settings *rest.Config) (*Client, error) {
	settings = dynamic.ConfigFor(settings)
	settings.QPS, settings.UserAgent = -1, kube.FieldManager // the server has its own fairness
	settings.WarningHandler = rest.NoWarnings{}
	patient := rest.CopyConfig(settings)
	patient.Timeout = time.Minute + outageLimit
	server, _, err := rest.DefaultServerUrlFor(settings)
	if err != nil {
		return nil, err
	}
	patient.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return &patientTransport{next: next, discovery: server.JoinPath("api").String()}
	})
	client, err := rest.UnversionedRESTClientFor(patient)
	if err != nil {
		return nil, err
	}
	c := NewClientOf(dynamic.New(client), discoveryOf(client))
	c.config, c.rest = settings, client
	return c, nil
}

// NewClientOf returns a client that only reads and writes objects: it has no logs, and no connections to pods.
func NewClientOf(objects dynamic.Interface, discover Discovery) *Client {
	return &Client{
		Namespace: "default", dynamic: objects, discover: discover,
		served: map[schema.GroupVersion][]metav1.APIResource{},
	}
}

func discoveryOf(client rest.Interface) Discovery {
	return func(ctx context.Context, version schema.GroupVersion) ([]metav1.APIResource, error) {
		prefix := "/apis"
		if version.Group == "" {
			prefix = "/api"
		}
		data, err := client.Get().AbsPath(prefix, version.String()).SetHeader("Accept", "application/json").DoRaw(ctx)
		var list metav1.APIResourceList
		if err == nil {
			err = json.Unmarshal(data, &list)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("asking the cluster for %s: %w", version, err)
		}
		return list.APIResources, nil
	}
}

// Require fails unless the client uses the named context. The empty name allows any.
func (c *Client) Require(name string) error {
	if name != "" && name != c.Context {
		return fmt.Errorf("the overlay is for the kube context %q, and this is %q; pass --context %[1]s", name,
			c.Context)
	}
	return nil
}

// ErrNotServed matches the error for a kind whose CRD is not installed.
var ErrNotServed = errors.New("the cluster does not serve it")

// Resource returns the client for a kind, in a namespace if the kind has one.
func (c *Client) Resource(
	ctx context.Context, kind schema.GroupVersionKind, namespace string,
) (_ dynamic.ResourceInterface, isNamespaced bool, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	apiVersion := kind.GroupVersion()
	isKind := func(r metav1.APIResource) bool { return r.Kind == kind.Kind && !strings.Contains(r.Name, "/") }
	if !slices.ContainsFunc(c.served[apiVersion], isKind) { // a CRD may have come since we last asked
		resources, err := c.discover(ctx, apiVersion)
		if err != nil {
			return nil, false, err
		}
		c.served[apiVersion] = resources
	}
	i := slices.IndexFunc(c.served[apiVersion], isKind)
	if i < 0 {
		return nil, false, fmt.Errorf("%s in %s: %w; install its CRD, or choose another cluster with --context",
			kind.Kind, apiVersion, ErrNotServed)
	}
	found := c.served[apiVersion][i]
	resource := c.dynamic.Resource(kind.GroupVersion().WithResource(found.Name))
	if !found.Namespaced {
		return resource, false, nil
	}
	return resource.Namespace(namespace), true, nil
}

// Each calls found for each object of a kind that has the labels, a page at a time. The empty namespace means all.
func (c *Client) Each(
	ctx context.Context, kind fission.Kind, namespace, labels string, found func(*unstructured.Unstructured) error,
) error {
	resource, _, err := c.Resource(ctx, kube.GroupVersionKind(kind), namespace)
	if err != nil {
		return err
	}
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return resource.List(ctx, options)
	})
	pages.PageSize, pages.PageBufferSize = 100, 1 // a Package may hold a third of a megabyte
	err = pages.EachListItem(ctx, metav1.ListOptions{LabelSelector: labels}, func(item runtime.Object) error {
		return found(item.(*unstructured.Unstructured)) //nolint:forcetypeassert // The dynamic client has no other.
	})
	if err != nil {
		return fmt.Errorf("listing %ss: %w", kube.GroupVersionKind(kind).Kind, err)
	}
	return nil
}

// ListAs returns the objects of a kind that have the labels, each decoded into a struct.
func ListAs[T any](ctx context.Context, c *Client, kind fission.Kind, namespace, labels string) (all []T, _ error) {
	err := c.Each(ctx, kind, namespace, labels, func(u *unstructured.Unstructured) error {
		all = append(all, *new(T))
		return runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &all[len(all)-1])
	})
	return all, err
}

// GetAs returns one object, decoded into a struct.
func GetAs[T any](ctx context.Context, c *Client, id fission.ID) (object T, _ error) {
	u, err := c.get(ctx, id)
	if err != nil {
		return object, err
	}
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &object)
	return object, err
}

func (c *Client) get(ctx context.Context, id fission.ID) (*unstructured.Unstructured, error) {
	resource, _, err := c.Resource(ctx, kube.GroupVersionKind(id.Kind), id.Namespace)
	if err != nil {
		return nil, err
	}
	u, err := resource.Get(ctx, id.Name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", id, err)
	}
	return u, nil
}

// Get returns one object.
func (c *Client) Get(ctx context.Context, id fission.ID) (*kube.Object, error) {
	u, err := c.get(ctx, id)
	if err != nil {
		return nil, err
	}
	return kube.NewObject(u), nil
}

// Version returns an object's resourceVersion, or "" if it does not exist.
func (c *Client) Version(ctx context.Context, id fission.ID) (string, error) {
	u, err := c.get(ctx, id)
	if IsAbsent(err) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	return u.GetResourceVersion(), nil
}

// List returns the objects of some kinds in some namespaces. A cluster may lack the kinds that are optional.
func (c *Client) List(ctx context.Context, namespaces []string, kinds ...fission.Kind) (all []*kube.Object, _ error) {
	for _, kind := range kinds {
		found, err := c.Relist(ctx, namespaces, kind, "", nil)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

// Relist is List for the objects that have some labels. It returns the earlier reading of one that has not changed.
func (c *Client) Relist(
	ctx context.Context, namespaces []string, kind fission.Kind, labels string, earlier map[fission.ID]*kube.Object,
) (all []*kube.Object, _ error) {
	for _, namespace := range namespaces {
		err := c.Each(ctx, kind, namespace, labels, func(u *unstructured.Unstructured) error {
			o := earlier[fission.ID{Kind: kind, Namespace: u.GetNamespace(), Name: u.GetName()}]
			if o == nil || o.ResourceVersion != u.GetResourceVersion() {
				o = kube.NewObject(u)
			}
			all = append(all, o)
			return nil
		})
		isOptional := kind == fission.Rollout || slices.Contains(fission.LaterKinds(), kind)
		if isOptional && IsAbsent(err) {
			break
		}
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

// IsAbsent reports whether an error says that an object is not there, or that its kind is not.
func IsAbsent(err error) bool { return errors.Is(err, ErrNotServed) || apierrors.IsNotFound(err) }

// IgnoreForbidden returns nil for an error that says that we lack a right.
func IgnoreForbidden(err error) error {
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}
