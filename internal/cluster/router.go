package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/fission-krm/fission-krm/internal/checks"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// Router says how to reach Fission's router.
type Router struct {
	// URL, if set, is called directly. Otherwise requests go to Service, through the API server.
	URL string
	// Service is namespace/name. The default is "router", in the namespace of Fission's executor.
	Service string
	// Token is for a router that wants one. It needs URL, since the API server does not pass it on.
	Token string
}

// router is a connection to it.
type router struct {
	client      *http.Client
	base, token string
	// host is set if another route would take the check's requests. A route with a host outranks all that have none.
	host      string
	isProxied bool
}

// checkHost is only ever a header.
const checkHost = "check.fission-krm.invalid"

// newPrefix returns a path that nobody can guess. It is deep, so that few routes with parameters match it.
func newPrefix() string { return "/fission-krm/check/-/" + rand.Text() }

// answer is what came back. With none, the status is 0 and the body is the error.
type answer struct {
	status int
	body   string
	// isRouterError means that the router has said that it could not call the function.
	isRouterError bool
}

func (a answer) String() string {
	if a.status == 0 {
		return a.body
	}
	return fmt.Sprintf("%d %.500q", a.status, strings.TrimSpace(a.body))
}

// isUnrouted recognises the router's own answer for a path that it does not know.
func (a answer) isUnrouted() bool {
	return a.status == http.StatusNotFound && a.body == "404 page not found\n"
}

// isFromFunction reports whether the function has answered, however it has.
func (a answer) isFromFunction() bool {
	return !a.isRouterError && !a.isUnrouted() && !slices.Contains([]int{
		0, http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
	}, a.status)
}

// connectRouter fails if the router cannot be called.
func (c *Client) connectRouter(ctx context.Context, where Router, fissionNamespace string) (*router, error) {
	r := &router{client: &http.Client{}, base: strings.TrimSuffix(where.URL, "/"), token: where.Token}
	described, fix := fission.Remote{URL: where.URL}.String(), "check that address"
	if where.URL == "" {
		described = cmp.Or(where.Service, cmp.Or(fissionNamespace, "fission")+"/router")
		fix = "allow `get` and `create` on its services/proxy, name another Service in rollout.router, " +
			"or set FISSION_ROUTER_URL"
		namespace, service, _ := strings.Cut(described, "/")
		transport, err := rest.TransportFor(c.config)
		if err != nil {
			return nil, err
		}
		r.client.Transport, r.token, r.isProxied = transport, "", true
		r.base = c.proxyURL(namespace, service+":80")
	}
	r.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	var got answer
	_ = poll(ctx, routerTimeout/2, func() (bool, error) { // a new pod may have no network yet
		got = r.get(ctx, "/_version")
		return got.status != 0, nil
	})
	switch got.status {
	case http.StatusOK:
		r.outrankCatchAll(ctx)
		return r, nil
	case http.StatusUnauthorized:
		fix = "set FISSION_ROUTER_URL and FISSION_AUTH_TOKEN, or inside the cluster rollout.tokenSecretRef"
	}
	//nolint:staticcheck // A name.
	return nil, fmt.Errorf("Fission's router at %s cannot be called (%s); %s", described, got, fix)
}

// outrankCatchAll deals with a route such as /{rest:.*}, which Fission tries before any prefix.
func (r *router) outrankCatchAll(ctx context.Context) {
	if r.get(ctx, newPrefix()+"/").isUnrouted() {
		return
	}
	if r.host = checkHost; r.get(ctx, "/_version").status != http.StatusOK {
		r.host = "" // something on the way routes by that header
	}
}

// refuseHeaders fails for a check, which may be nil, whose headers would not arrive.
func (r *router) refuseHeaders(own *checks.Request) error {
	if own == nil || !r.isProxied {
		return nil
	}
	for name := range own.Headers {
		if strings.EqualFold(name, "Authorization") {
			return errors.New("the API server would take the check's Authorization header for its own; " +
				"set FISSION_ROUTER_URL to call the router directly")
		}
	}
	return nil
}

func (r *router) get(ctx context.Context, path string) answer {
	ctx, cancel := context.WithTimeout(ctx, routerTimeout)
	defer cancel()
	return r.call(ctx, "", checks.Request{Path: path})
}

func (r *router) call(ctx context.Context, prefix string, what checks.Request) answer {
	url := r.base + prefix + cmp.Or(what.Path, "/")
	request, err := http.NewRequestWithContext(ctx, what.Method, url, strings.NewReader(what.Body))
	if err != nil {
		return answer{body: err.Error()}
	}
	request.Host = cmp.Or(r.host, request.Host)
	for name, value := range what.Headers {
		request.Header.Set(name, value)
	}
	if r.token != "" {
		request.Header.Set("Authorization", "Bearer "+r.token)
	}
	response, err := r.client.Do(request)
	if err != nil {
		return answer{body: "no answer: " + cmp.Or(errors.Unwrap(err), err).Error()} // without the URL
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 1<<20)) // what has come is all that there is to judge
	return answer{response.StatusCode, string(body), response.Header.Get("X-Fission-Component") != ""}
}
