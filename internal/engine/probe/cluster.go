package probe

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/judge"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Cluster gathers evidence for the engine from a real cluster.
type Cluster struct {
	Client *kubeapi.Client
	// Router returns the router for a rollout, and the token that it wants.
	Router func(context.Context, *api.FissionRollout) (_ *Router, token string, _ error)
	// SendsNoRequest is for any rollout.Care but Checked.
	SendsNoRequest bool
	// Timeout and SettleTime are as in Prober.
	Timeout, SettleTime time.Duration
}

// Reach fails if a rollout's router cannot be called.
func (c Cluster) Reach(ctx context.Context, r *api.FissionRollout) error {
	router, token, err := c.Router(ctx, r)
	if err != nil {
		return err
	}
	return router.Reach(ctx, token)
}

// ReadPlatform is Router.ReadPlatform. Without a router, it takes Fission for the oldest.
func (c Cluster) ReadPlatform(ctx context.Context, r *api.FissionRollout) rollout.Platform {
	router, _, err := c.Router(ctx, r.WithOnlyItsRouter())
	if err != nil { // which a check reports
		return rollout.Platform{Version: fission.OldestVersion}
	}
	return router.ReadPlatform(ctx, r)
}

// ReadConnector returns that of a queue trigger.
func (c Cluster) ReadConnector(ctx context.Context, trigger fission.ID) (kube.Connector, error) {
	return c.Client.ReadConnector(ctx, trigger)
}

// Check is Prober.Check. It also returns the function that then keeps the Function warm.
func (c Cluster) Check(
	ctx context.Context, r *api.FissionRollout, request rollout.Probe, report func(phase api.Phase, message string),
) (found rollout.Finding, keepWarm func(), _ error) {
	installations, err := c.Client.Installations(ctx)
	prober := Prober{
		Client: c.Client, Timeout: c.Timeout, SettleTime: c.SettleTime, Report: report,
		PodNamespace: installations.FunctionNamespace(r.Namespace),
	}
	if err == nil && !c.SendsNoRequest {
		prober.Router, prober.Token, err = c.Router(ctx, r)
	}
	if err == nil {
		found, err = prober.Check(ctx, request)
	}
	return found, func() { prober.KeepWarm(ctx, request) }, err
}

// ReadTraffic returns the counters of a rollout's routers.
func (c Cluster) ReadTraffic(ctx context.Context, r *api.FissionRollout) (judge.Reading, error) {
	router, _, err := c.Router(ctx, r.WithOnlyItsRouter()) // to read its token would cost a request each time
	if err != nil {
		return judge.Reading{}, err
	}
	return router.Read(ctx)
}

// HasGivenUp reports whether a pod's fetcher has failed to load its function.
func (c Cluster) HasGivenUp(ctx context.Context, p corev1.Pod) bool {
	return FetcherError(ctx, c.Client, p) != ""
}

// ReadLog returns the end of the log of one of the first few pods. It prefers one that shows an error.
func (c Cluster) ReadLog(ctx context.Context, pods []corev1.Pod) (log string) {
	const enough = 3
	for _, p := range pods[:min(len(pods), enough)] {
		own := runtimeLog(ctx, c.Client, p)
		if text.LastError(own) != "" {
			return own
		}
		log = cmp.Or(log, own)
	}
	return log
}
