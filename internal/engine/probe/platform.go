package probe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// This file finds out from Fission's own pods how it is set up, and what cannot work there.

// setupAge is how long one reading serves every rollout.
const setupAge = 10 * time.Second

// setup is one Fission. The zero value is one that cannot be read.
type setup struct {
	chart  string
	router corev1.Pod
	// The rest is about queues. scaler is the pod of mqt-keda, if there is one.
	scaler                   corev1.Pod
	policies                 []networkingv1.NetworkPolicy
	isScalerReady, lacksKEDA bool
}

// setupReader keeps the last setup for as long as no other can be read.
type setupReader struct {
	mu                   sync.Mutex
	last                 setup
	readAt, queuesReadAt time.Time
}

// ReadPlatform returns what the engine must know of the router's Fission, for a rollout.
func (r *Router) ReadPlatform(ctx context.Context, of *api.FissionRollout) rollout.Platform {
	hasQueue := slices.ContainsFunc(of.Spec.Triggers, fission.Object.HasConnector)
	return r.setup.read(ctx, r.client, r.Service, hasQueue).platformFor(of, r.Service)
}

func (s setup) platformFor(of *api.FissionRollout, service string) rollout.Platform {
	async, _ := kube.Variable(s.router.Spec, "ASYNC_INVOCATION_ENABLED")
	p := rollout.Platform{
		Version: fission.VersionOfChart(s.chart), QueuesCalls: async.Value == "true", RunsMqtKeda: s.isScalerReady,
	}
	if p.Version < fission.OldestVersion {
		p.Obstacle = &rollout.Obstacle{
			Reason: api.ReasonFissionTooOld, Cause: fmt.Sprintf("the router %s is of Fission %s", service, p.Version),
			Cure: fmt.Sprintf("upgrade to %s or later", fission.OldestVersion),
		}
	}
	for _, trigger := range of.Spec.Triggers {
		if why, cure := s.whyShutOut(trigger, of.Namespace); why != "" && p.Obstacle == nil {
			p.Obstacle = &rollout.Obstacle{
				Reason: api.ReasonConnectorShutOut, Cure: cure,
				Cause: "no message of the queue trigger " + trigger.Name() + " would reach the function, as " + why,
			}
		}
	}
	return p
}

func (r *Router) version(ctx context.Context) fission.Version {
	return fission.VersionOfChart(r.setup.read(ctx, r.client, r.Service, false).chart)
}

func (r *setupReader) read(ctx context.Context, c *kubeapi.Client, service string, withQueues bool) setup {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.readAt) > setupAge {
		backends, err := c.ReadBackends(ctx, service)
		if chart := backends.Service.Labels["chart"]; chart != "" {
			r.last.chart = chart
		}
		if pods := slices.DeleteFunc(backends.Pods, kube.IsEnding); len(pods) > 0 {
			r.last.router = pods[0]
		}
		if r.last.router.Name != "" || apierrors.IsForbidden(err) { // else the next to ask may learn more
			r.readAt = time.Now()
		}
	}
	if withQueues && time.Since(r.queuesReadAt) > setupAge {
		r.queuesReadAt = time.Now()
		namespace, _, _ := strings.Cut(service, "/")
		scalers, _ := c.Pods(ctx, namespace, "svc=mqtrigger-keda")
		if r.last.isScalerReady = slices.ContainsFunc(scalers, kube.IsReady); len(scalers) > 0 {
			r.last.scaler = scalers[0]
		}
		policies, err := kubeapi.ListAs[networkingv1.NetworkPolicy](ctx, c, kube.NetworkPolicy, namespace, "")
		if err == nil {
			r.last.policies = policies
		}
		_, _, err = c.Resource(ctx, kube.GroupVersionKind(kube.ScaledObject), namespace)
		r.last.lacksKEDA = errors.Is(err, kubeapi.ErrNotServed)
	}
	return r.last
}

// whyShutOut says what keeps a trigger's connector from calling the router, or returns "". Most brokers forget a
// message once a connector has taken it, so this must be known before there is one.
func (s setup) whyShutOut(trigger fission.Object, namespace string) (why, cure string) {
	if !trigger.HasConnector() {
		return "", ""
	}
	_, wantsSignature := kube.Variable(s.router.Spec, "FISSION_INTERNAL_AUTH_SECRET")
	port, isInternal := s.connectorPort()
	switch {
	case s.lacksKEDA:
		return "the cluster has no KEDA", "install that"
	case wantsSignature && !s.maySign(trigger):
		return "the router answers 401 to a call that is not signed, and Fission's connectors sign none",
			"set internalAuth.enabled=false in Fission's Helm chart, or use a connector image that signs"
	case wantsToken(s.router) && !isInternal:
		return "up to Fission 1.22 the router wants a token of connectors too, and they send none",
			"upgrade Fission, or set authentication.enabled=false in its Helm chart"
	}
	policy := kubeapi.PolicyAgainst(s.policies, namespace, kube.ConnectorLabels(trigger.Name()), s.router, port)
	if policy == "" {
		return "", ""
	}
	why = fmt.Sprintf("the NetworkPolicy %s/%s keeps its connector from port %d of the router", s.router.Namespace,
		policy, port)
	return why, fmt.Sprintf("add one that lets the pods with the label app=%s in %s in", trigger.Name(), namespace)
}

// maySign is true of a connector that is not Fission's own, and that has a Secret to get the key from.
func (s setup) maySign(trigger fission.Object) bool {
	image, _ := kube.Variable(s.scaler.Spec, strings.ToUpper(node.Text(trigger.Spec(), "messageQueueType"))+"_IMAGE")
	isFissions := strings.Contains(image.Value, "keda-") && strings.Contains(image.Value, "-http-connector")
	return node.Text(trigger.Spec(), "secret") != "" && image.Value != "" && !isFissions
}

// connectorPort returns the port of the router's pods that connectors call. From 1.23 that is not the public one.
func (s setup) connectorPort() (port int, isInternal bool) {
	for _, container := range s.router.Spec.Containers {
		if i := slices.Index(container.Args, "--routerInternalPort"); i >= 0 && i+1 < len(container.Args) {
			port, _ = strconv.Atoi(container.Args[i+1]) // or the router would not run
			return port, true
		}
	}
	return publicPort, false
}

const publicPort = 8888
