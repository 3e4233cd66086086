// Package cluster applies rendered objects in stages, and collects old ones.
//
// Apply never lets a Function refer to a Package that is not built, nor a
// trigger to a Function that is not there. It keeps no state but the objects
// themselves, so it can be killed at any point and run again. Neither Apply nor
// Collect deletes an object that another refers to, or that this tool did not generate.
//
// It uses only the dynamic client: the typed ones would slow every start of the program.
package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"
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
)

// Target says which cluster to use. The zero value is the current context, or the cluster that we run in.
type Target struct {
	Kubeconfig, Context string
}

// Client is a connection to a cluster.
type Client struct {
	// Context is the name of the kube context, and Namespace is its namespace.
	Context, Namespace string

	dynamic dynamic.Interface
	rest    rest.Interface
	config  *rest.Config
	mu      sync.Mutex
	served  map[string][]metav1.APIResource // by apiVersion
}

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
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; set KUBECONFIG, or pass --kubeconfig")
	} else if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	c, err := NewClient(config)
	if err != nil {
		return nil, err
	}
	c.Context = cmp.Or(t.Context, raw.CurrentContext)
	c.Namespace, _, err = loader.Namespace()
	return c, err
}

// NewClient returns a client whose Namespace is "default". It sends no request.
func NewClient(config *rest.Config) (*Client, error) {
	config = dynamic.ConfigFor(config)
	config.QPS, config.Timeout, config.UserAgent = -1, time.Minute, fieldManager // the server has its own fairness
	config.WarningHandler = rest.NoWarnings{}
	patient := rest.CopyConfig(config)
	patient.Timeout += outageLimit
	server, _, err := rest.DefaultServerUrlFor(config)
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
	return &Client{Namespace: "default", config: config, rest: client, dynamic: dynamic.New(client),
		served: map[string][]metav1.APIResource{}}, nil
}

// Require fails unless the client uses the named context. The empty name allows any.
func (c *Client) Require(name string) error {
	if name != "" && name != c.Context {
		return fmt.Errorf("the overlay is for the kube context %q, and this is %q; pass --context %[1]s", name,
			c.Context)
	}
	return nil
}

var errNotServed = errors.New("the cluster does not serve it")

// resource returns the client for a kind, in a namespace if the kind has one.
func (c *Client) resource(
	ctx context.Context, apiVersion, kind, namespace string,
) (_ dynamic.ResourceInterface, namespaced bool, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	isKind := func(r metav1.APIResource) bool { return r.Kind == kind && !strings.Contains(r.Name, "/") }
	if !slices.ContainsFunc(c.served[apiVersion], isKind) { // a CRD may have come since we last asked
		prefix := "/apis"
		if apiVersion == "v1" {
			prefix = "/api"
		}
		data, err := c.rest.Get().AbsPath(path.Join(prefix, apiVersion)).SetHeader("Accept",
			"application/json").DoRaw(ctx)
		var list metav1.APIResourceList
		if err == nil {
			err = json.Unmarshal(data, &list)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, false, fmt.Errorf("asking the cluster for %s: %w", apiVersion, err)
		}
		c.served[apiVersion] = list.APIResources
	}
	i := slices.IndexFunc(c.served[apiVersion], isKind)
	if i < 0 {
		return nil, false, fmt.Errorf("%s in %s: %w; install its CRD, or choose another cluster with --context", kind,
			apiVersion, errNotServed)
	}
	found := c.served[apiVersion][i]
	resource := c.dynamic.Resource(schema.FromAPIVersionAndKind(apiVersion,
		kind).GroupVersion().WithResource(found.Name))
	if !found.Namespaced {
		return resource, false, nil
	}
	return resource.Namespace(namespace), true, nil
}

// list calls found for each object of a kind, a page at a time. The empty namespace means all.
func (c *Client) list(
	ctx context.Context, apiVersion, kind, namespace, selector string, found func(*unstructured.Unstructured) error,
) error {
	resource, _, err := c.resource(ctx, apiVersion, kind, namespace)
	if err != nil {
		return err
	}
	for options := (metav1.ListOptions{Limit: 100, LabelSelector: selector}); ; {
		page, err := resource.List(ctx, options)
		if err != nil {
			return fmt.Errorf("listing %ss: %w", kind, err)
		}
		for i := range page.Items {
			if err := found(&page.Items[i]); err != nil {
				return err
			}
		}
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return nil
		}
	}
}

// listAs returns the objects of a kind, each decoded into a struct with the fields that the caller needs.
func listAs[T any](ctx context.Context, c *Client, apiVersion, kind, namespace, selector string) (all []T, _ error) {
	err := c.list(ctx, apiVersion, kind, namespace, selector, func(u *unstructured.Unstructured) error {
		all = append(all, *new(T))
		return runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &all[len(all)-1])
	})
	return all, err
}

func ignoreForbidden(err error) error {
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}
