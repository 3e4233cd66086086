// Package probe gathers the evidence that a Function works: it has Fission load the code, sends requests through the
// router, watches the pods, and reads the router's counters.
package probe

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
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/internal/config"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/rollout/api"
	"github.com/fission-krm/fission-krm/internal/rollout/judge"
)

// Address says how to reach Fission's router.
type Address struct {
	// Service is namespace/name.
	Service string
	// URL, if set, is called in place of the Service.
	URL string
	// IsInCluster means that Services and pods can be called directly, and need no port-forward.
	IsInCluster bool
}

// Router is a connection to it. It is safe for concurrent use.
type Router struct {
	Address
	client *kube.Client
	http   *http.Client
	// host is set on a check's route, which then outranks all that have none, such as /{rest:.*}.
	host  string
	meter *meter
}

// callTimeout bounds a request that no function has to answer.
const callTimeout = 10 * time.Second

// NewRouter sends no request.
func NewRouter(c *kube.Client, address Address) *Router {
	r := &Router{Address: address, client: c, meter: newMeter(c, address), host: "check.fission-krm.invalid"}
	r.http = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	namespace, name, _ := strings.Cut(address.Service, "/")
	switch {
	case address.URL != "":
		r.URL, r.host = strings.TrimSuffix(address.URL, "/"), "" // something on the way may route by that header
	case address.IsInCluster:
		r.URL, r.http.Transport = "http://"+name+"."+namespace+".svc", &http.Transport{IdleConnTimeout: time.Minute}
	default:
		r.URL, r.http.Transport = "http://"+name+"."+namespace+".svc", c.ServiceTransport(address.Service, 80)
	}
	return r
}

// TokenSecret returns the Secret that holds a rollout's token for the router, or the zero ID.
func TokenSecret(r *api.FissionRollout) (id fission.ID) {
	if ref := r.Spec.Settings.TokenSecretRef; ref != nil {
		id = fission.ID{Kind: fission.Secret, Namespace: r.Namespace, Name: ref.Name}
	}
	return id
}

// Token reads that token. It is empty if the rollout names none.
func Token(ctx context.Context, c *kube.Client, r *api.FissionRollout) (string, error) {
	ref := r.Spec.Settings.TokenSecretRef
	if ref == nil {
		return "", nil
	}
	secret, err := kube.GetAs[corev1.Secret](ctx, c, TokenSecret(r))
	token := strings.TrimSpace(string(secret.Data[ref.Key]))
	switch {
	case token != "", ref.Optional && (err == nil || apierrors.IsNotFound(err)):
		return token, nil
	case apierrors.IsForbidden(err):
		return "", fmt.Errorf("rollout.tokenSecretRef: %w; allow that with a Role in %s", err, r.Namespace)
	case err != nil:
		return "", fmt.Errorf("rollout.tokenSecretRef: %w", err)
	}
	return "", fmt.Errorf("rollout.tokenSecretRef: %s has no key %s", TokenSecret(r), ref.Key)
}

// Reach fails if the router cannot be called.
func (r *Router) Reach(ctx context.Context, token string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	got := r.Call(ctx, Call{Token: token, Request: api.Request{Path: "/_version"}})
	described := r.Service
	fix := "allow `get` on its Service, and `list` on pods and `create` on pods/portforward in its namespace; " +
		"name another Service in rollout.router; or set FISSION_ROUTER_URL"
	if r.host == "" {
		described, fix = fission.Remote{URL: r.URL}.String(), "check that address"
	}
	switch got.Status {
	case http.StatusOK:
		return nil
	case http.StatusUnauthorized:
		fix = "set FISSION_AUTH_TOKEN, or rollout.tokenSecretRef"
	}
	//nolint:staticcheck // It starts with a name.
	return fmt.Errorf("Fission's router at %s cannot be called (%s); %s", described, got, fix)
}

// Call is one request to the router.
type Call struct {
	api.Request
	Host, Token string
}

// Answer is what came back. With none, the status is 0 and the body is the error.
type Answer struct {
	Status int
	Body   string
	// isRouterError means that the router has said that it could not call the function.
	isRouterError bool
}

func (a Answer) String() string {
	if a.Status == 0 {
		return a.Body
	}
	return fmt.Sprintf("%d %.300q", a.Status, strings.TrimSpace(a.Body))
}

// isUnrouted recognises the router's own answer for a path that it does not know.
func (a Answer) isUnrouted() bool {
	return a.Status == http.StatusNotFound && a.Body == "404 page not found\n"
}

// isFromFunction reports whether the function has answered, however it has.
func (a Answer) isFromFunction() bool {
	return !a.isRouterError && !a.isUnrouted() && !slices.Contains([]int{
		0, http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
	}, a.Status)
}

// Call sends a request.
func (r *Router) Call(ctx context.Context, call Call) Answer {
	request, err := http.NewRequestWithContext(ctx, call.Method, r.URL+call.Path, strings.NewReader(call.Body))
	if err != nil {
		return Answer{Body: err.Error()}
	}
	request.Host = cmp.Or(call.Host, request.Host)
	if call.Token != "" {
		request.Header.Set("Authorization", "Bearer "+call.Token)
	}
	for name, value := range call.Headers {
		request.Header.Set(name, value)
	}
	response, err := r.http.Do(request)
	if err != nil {
		return Answer{Body: "no answer: " + cmp.Or(errors.Unwrap(err), err).Error()} // without the URL
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 16<<20)) // what has come is all that there is to judge
	return Answer{response.StatusCode, string(body), response.Header.Get("X-Fission-Component") != ""}
}

// Caller sends a request to one Function.
type Caller func(context.Context, api.Request) Answer

// WithRoute gives a Function a route that nobody can guess, for as long as work takes.
func (r *Router) WithRoute(ctx context.Context, fn *kube.Object, token string, work func(Caller) error) error {
	prefix := judge.CheckPath + rand.Text()
	trigger := temporary(ctx, fn, fission.HTTPTrigger, node.Map(
		node.S("relativeurl", ""), node.S("prefix", prefix+"/"), node.Optional("host", r.host),
		node.F("methods", node.Strings(config.Method("").Values()...)),
		node.F("functionref", node.Map(node.S("type", "name"), node.S("name", fn.Name()))),
	))
	defer discard(ctx, r.client, trigger.ID())
	if _, err := r.client.Create(ctx, trigger); err != nil {
		return err
	}
	// Until the router has the route, another may take the request. Before 1.24 it does not say when it has.
	err := kube.Poll(ctx, callTimeout, func() (bool, error) {
		live, err := r.client.Get(ctx, trigger.ID())
		return err == nil && live.RouteVerdict().Status == metav1.ConditionTrue, err
	})
	if err != nil && !errors.Is(err, kube.ErrTimeout) {
		return err
	}
	return work(func(ctx context.Context, request api.Request) (got Answer) {
		call := Call{Request: request, Host: r.host, Token: token}
		call.Path = prefix + cmp.Or(request.Path, "/")
		_ = kube.Poll(ctx, callTimeout, func() (bool, error) { // another of the router's pods may not have it yet
			got = r.Call(ctx, call)
			return !got.isUnrouted() || request.Accepts(got.Status, got.Body), nil
		})
		return got
	})
}

// temporary returns an object that lasts only as long as the check of a Function. A command must give its context a
// deadline, or the engine takes that for something which it has left.
func temporary(ctx context.Context, fn *kube.Object, kind fission.Kind, spec *node.Node) fission.Object {
	name := fission.HashedName("check-"+fn.Name(), strings.ToLower(rand.Text())[:fission.HashLength])
	o := fission.New(fission.APIVersion, string(kind), fn.Namespace(), name, spec)
	o.SetLabel(api.LabelTemporary, "true")
	o.SetAnnotation(api.AnnotationRollout, api.RolloutOf(fn.Object))
	if deadline, hasOne := ctx.Deadline(); hasOne {
		o.SetAnnotation(api.AnnotationUntil, deadline.UTC().Format(time.RFC3339))
	}
	return o
}

// discard deletes a temporary object, even after Ctrl-C. What it misses, the engine or gc removes.
func discard(ctx context.Context, c *kube.Client, id fission.ID) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	_ = c.Delete(ctx, id, metav1.DeleteOptions{})
}
