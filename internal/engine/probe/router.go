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

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/judge"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/fission/route"
	"github.com/fission-krm/fission-krm/internal/support/node"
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
	client *kubeapi.Client
	http   *http.Client
	// isDirect means that no proxy of the user's is on the way, which might route by a request's host, or strip it.
	isDirect bool
	meter    *meter
	signer   *signer
	setup    setupReader
}

// callTimeout bounds a request that no function has to answer.
const callTimeout = 10 * time.Second

// NewRouter sends no request.
func NewRouter(c *kubeapi.Client, address Address) *Router {
	r := &Router{Address: address, client: c, isDirect: address.URL == "", meter: newMeter(c, address)}
	r.signer = &signer{client: c, service: address.Service}
	r.http = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	namespace, name, _ := strings.Cut(address.Service, "/")
	switch {
	case !r.isDirect:
		r.URL = strings.TrimSuffix(address.URL, "/")
	case address.IsInCluster:
		r.URL, r.http.Transport = "http://"+name+"."+namespace+".svc", &http.Transport{IdleConnTimeout: time.Minute}
	default:
		r.URL, r.http.Transport = "http://"+name+"."+namespace+".svc", c.ServiceTransport(address.Service, 80)
	}
	return r
}

// Reach returns a *rollout.Obstacle if the router cannot be called.
func (r *Router) Reach(ctx context.Context, token string) error {
	limited, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// A trigger can take any of the router's own paths, but has no such method. A proxy may have none either.
	request := api.Request{Method: "REACH", Path: "/_version"}
	statuses := []int{http.StatusNotFound, http.StatusMethodNotAllowed}
	if !r.isDirect {
		request.Method, statuses = http.MethodGet, []int{http.StatusOK}
	}
	got := r.Call(limited, Call{Token: token, Request: request})
	if slices.Contains(statuses, got.Status) {
		return nil
	}
	cure := got.cure
	switch {
	case cure != "":
	case !r.isDirect:
		cure = "check that address"
	case r.IsInCluster:
		cure = "let the controller reach port 8888 of its pods, if a NetworkPolicy or a mesh is in the way"
	default:
		cure = "allow `get` on its Service, and `list` on pods and `create` on pods/portforward in its namespace; " +
			"name another Service in rollout.router; or set FISSION_ROUTER_URL"
	}
	return cmp.Or(r.FindOutage(ctx), r.unreachable(got.String(), cure))
}

// FindOutage returns why nobody can call the router, or nil. It sends that no request.
func (r *Router) FindOutage(ctx context.Context) *rollout.Obstacle {
	if !r.isDirect {
		return nil
	}
	switch backends, err := r.client.ReadBackends(ctx, r.Service); {
	case apierrors.IsNotFound(err):
		return r.unreachable("there is no such Service",
			"name the right one in rollout.router, and in the controller's --router")
	case err == nil && !slices.ContainsFunc(backends.Pods, kube.IsReady):
		return r.unreachable("none of its pods is ready", "see `kubectl get pods -n "+backends.Service.Namespace+"`")
	}
	return nil
}

func (r *Router) unreachable(why, cure string) *rollout.Obstacle {
	at := r.Service
	if !r.isDirect {
		at = fission.Remote{URL: r.URL}.String()
	}
	cause := fmt.Sprintf("Fission's router at %s cannot be called (%s)", at, why)
	return &rollout.Obstacle{Reason: api.ReasonRouterUnreachable, Cause: cause, Cure: cure}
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
	// cure is set if that is for want of a token.
	cure   string
	sentAt time.Time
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

// passes reports whether it is what a request wants. None of the router's own errors is.
func (a Answer) passes(request api.Request) bool {
	return !a.isRouterError && request.Accepts(a.Status, a.Body)
}

// isFromFunction reports whether the function has answered, however it has.
func (a Answer) isFromFunction() bool {
	return !a.isRouterError && !a.isUnrouted() && !slices.Contains([]int{
		0, http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
	}, a.Status)
}

// Call sends a request. If the router wants another token, it makes one.
func (r *Router) Call(ctx context.Context, call Call) Answer {
	used := credential{token: call.Token}
	if call.Token == "" {
		used = r.signer.current()
	}
	got := r.send(ctx, call, used)
	if !r.refuses(ctx, got) {
		return got
	}
	err := errors.New("it would pass through FISSION_ROUTER_URL to the function")
	if r.isDirect {
		used, err = r.signer.renew(ctx, used, got.sentAt)
	}
	if err == nil {
		if got = r.send(ctx, call, used); !r.refuses(ctx, got) {
			return got
		}
		err = errors.New("the router has another key than its Secret, or a sidecar or a header takes the token's place")
	}
	got.isRouterError, got.cure = true, cureFor(err, r.IsInCluster)
	return got
}

// refuses tells the router's 401 from a function's, which may have the same words.
func (r *Router) refuses(ctx context.Context, got Answer) bool {
	if got.Status != http.StatusUnauthorized || !strings.HasPrefix(strings.ToLower(got.Body), "unauthorized: ") {
		return false
	}
	if !r.isDirect {
		return true
	}
	backends, err := r.client.ReadBackends(ctx, r.Service)
	return err != nil || slices.ContainsFunc(backends.Pods, wantsToken)
}

func (r *Router) send(ctx context.Context, call Call, with credential) Answer {
	request, err := http.NewRequestWithContext(ctx, call.Method, r.URL+call.Path, strings.NewReader(call.Body))
	if err != nil {
		return Answer{Body: err.Error()}
	}
	request.Host = cmp.Or(call.Host, request.Host)
	if with.token != "" {
		request.Header.Set("Authorization", "Bearer "+with.token)
	}
	for name, value := range call.Headers {
		request.Header.Set(name, value)
	}
	if with.isOurs && request.Header.Get("Authorization") == "Bearer "+with.token {
		request.Header.Add("Connection", "Authorization") // so it is for this one hop, and no function sees it
	}
	response, err := r.http.Do(request)
	if err != nil {
		return Answer{Body: "no answer: " + cmp.Or(errors.Unwrap(err), err).Error()} // without the URL
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 16<<20)) // what has come is all that there is to judge
	date, _ := http.ParseTime(response.Header.Get("Date"))
	got := Answer{Status: response.StatusCode, Body: string(body), sentAt: cmp.Or(date, time.Now())}
	got.isRouterError = response.Header.Get("X-Fission-Component") != "" ||
		got.Body == "error sending request to function" // which is all that it says up to 1.26
	return got
}

// Caller sends a request to one Function.
type Caller func(context.Context, api.Request) Answer

// WithRoute gives a Function a route that nobody can guess, for as long as work takes.
func (r *Router) WithRoute(ctx context.Context, fn *kube.Object, token string, work func(Caller) error) error {
	// The router keeps series for each path for good, and none for a host. A route with a host also outranks all that
	// have none, such as /{rest:.*}.
	secret := strings.ToLower(rand.Text())
	host, prefix := secret+".check.fission-krm.invalid", strings.TrimSuffix(judge.CheckPath, "/")
	if !r.isDirect {
		host, prefix = "", judge.CheckPath+secret
	}
	trigger := temporary(ctx, fn, fission.HTTPTrigger, node.Map(
		node.S("relativeurl", ""), node.S("prefix", prefix+"/"), node.Optional("host", host),
		node.F("methods", node.Strings(route.AllMethods()...)),
		node.F("functionref", node.Map(node.S("type", "name"), node.S("name", fn.Name()))),
	))
	defer discard(ctx, r.client, trigger.ID())
	if _, err := r.client.Create(ctx, trigger); err != nil {
		return err
	}
	// Until the router has the route, another may take the request. Before 1.24 it does not say when it has.
	err := kubeapi.Poll(ctx, callTimeout, func() (bool, error) {
		live, err := r.client.Get(ctx, trigger.ID())
		return err == nil && live.RouteVerdict().Status == metav1.ConditionTrue, err
	})
	if err != nil && !errors.Is(err, kubeapi.ErrTimeout) {
		return err
	}
	return work(func(ctx context.Context, request api.Request) (got Answer) {
		call := Call{Request: request, Host: host, Token: token}
		call.Path = prefix + cmp.Or(request.Path, "/")
		_ = kubeapi.Poll(ctx, callTimeout, func() (bool, error) { // another of the router's pods may not have it yet
			got = r.Call(ctx, call)
			return !got.isUnrouted() || got.passes(request), nil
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
func discard(ctx context.Context, c *kubeapi.Client, id fission.ID) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	_ = c.Delete(ctx, id, metav1.DeleteOptions{})
}
