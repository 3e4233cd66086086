package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/store/storeapi"
	"github.com/fission-krm/fission-krm/internal/text"
)

// ReachStore returns the way to the store at namespace/Service: through the API server, with a token of the
// ServiceAccount SERVICE-writer. It sends no request.
func (c *Client) ReachStore(service string) (url string, transport http.RoundTripper, err error) {
	client, err := c.storeClient(storeapi.Service(service), "writer")
	return client.Base, client.Transport, err
}

func (c *Client) storeClient(service storeapi.Service, role string) (storeapi.Client, error) {
	transport, err := rest.TransportFor(c.config)
	namespace, name := service.Split()
	return storeapi.Client{
		Base:      c.proxyURL(namespace, name+":write"),
		Transport: storeapi.WithToken{Next: transport, Token: c.tokenSource(service, name+"-"+role)},
	}, err
}

// proxyURL returns where the API server passes requests on to a Service's port, given as name:port.
func (c *Client) proxyURL(namespace, port string) string {
	url, _, _ := strings.Cut(c.rest.Get().AbsPath("/api/v1/namespaces", namespace, "services", port, "proxy").
		URL().String(), "?")
	return url
}

// tokenLifetime is the shortest that Kubernetes gives.
const tokenLifetime = 10 * time.Minute

func (c *Client) tokenSource(service storeapi.Service, account string) func(context.Context) (string, error) {
	var mu sync.Mutex
	var renewAt time.Time
	var answer struct{ Status struct{ Token string } }
	namespace, name := service.Split()
	request := fmt.Appendf(nil, `{"spec": {"audiences": [%q], "expirationSeconds": %.0f}}`, service.Audience(),
		tokenLifetime.Seconds())
	return func(ctx context.Context) (string, error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Now().Before(renewAt) {
			return answer.Status.Token, nil
		}
		data, err := c.rest.Post().AbsPath("/api/v1/namespaces", namespace, "serviceaccounts", account, "token").
			SetHeader("Content-Type", "application/json").Body(request).DoRaw(ctx)
		switch {
		case apierrors.IsNotFound(err):
			return "", fmt.Errorf("the cluster has no ServiceAccount %s/%s; install the store with "+
				"`kubectl apply -k deploy/store`, or correct delivery.store.service", namespace, account)
		case apierrors.IsForbidden(err):
			return "", fmt.Errorf("you may not get a token for the ServiceAccount %s/%s; have the Role %s-as-%s "+
				"of that namespace bound to you", namespace, account, name, strings.TrimPrefix(account, name+"-"))
		case err == nil:
			err = json.Unmarshal(data, &answer)
		}
		if err != nil {
			return "", fmt.Errorf("getting a token for the store: %w", err)
		}
		renewAt = time.Now().Add(tokenLifetime / 2)
		return answer.Status.Token, nil
	}
}

// CollectStoreOptions adjust CollectStore.
type CollectStoreOptions struct {
	// Service is the store, as namespace/Service.
	Service string
	// MinAge protects archives that were published for a release that is not deployed yet.
	MinAge time.Duration
	// Declared holds Packages whose archives stay in any case.
	Declared []fission.Object
	// Unpin also removes the archives that promote pinned longer than MinAge ago.
	Unpin bool
	// Delete deletes. Without it, CollectStore only says what it would.
	Delete bool
}

// CollectStore removes the archives that are not pinned, and that no Package in any namespace refers to.
// It returns an event for each archive.
func (c *Client) CollectStore(ctx context.Context, opts CollectStoreOptions) (events []Event, _ error) {
	collection := storeapi.Collection{MinAge: opts.MinAge, Unpin: opts.Unpin, Delete: opts.Delete}
	use := func(url string) { // under any host name, since one that is written by hand may have a longer one
		if _, sum, ok := strings.Cut(url, storeapi.ArchivePath); ok {
			collection.Used = append(collection.Used, sum)
		}
	}
	for _, o := range opts.Declared {
		remote, _ := o.Remote()
		use(remote.URL)
	}
	err := c.list(ctx, fission.APIVersion, string(fission.Package), "", "", func(u *unstructured.Unstructured) error {
		for _, role := range []fission.Role{fission.Source, fission.Deployment} {
			url, _, _ := unstructured.NestedString(u.Object, "spec", string(role), "url")
			use(url)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("%w; the store serves every namespace, so its gc must see the Packages of all", err)
	}
	client, err := c.storeClient(storeapi.Service(opts.Service), "collector")
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Minute)
	defer cancel()
	collected, err := client.Collect(ctx, collection)
	if err != nil {
		return nil, fmt.Errorf("the store %s: %w", opts.Service, err)
	}
	for _, v := range collected {
		event := Event{fission.ID{Kind: "Archive", Name: v.ID}, Kept, v.KeptBecause}
		if v.KeptBecause == "" {
			event.Action, event.Reason = Deleted, text.Size(v.Size)
		}
		events = append(events, event)
	}
	return events, nil
}
