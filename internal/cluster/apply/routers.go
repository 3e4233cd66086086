package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/driver"
	"github.com/fission-krm/fission-krm/internal/engine/probe"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/fission/route"
)

// Routers finds the router of a rollout, from outside the cluster.
type Routers struct {
	// URL and Token, if set, replace the Service and the Secret that a rollout names.
	URL, Token string

	// known is shared by copies.
	known *sync.Map
}

// NewRouters returns Routers that keep their connections.
func NewRouters(url, token string) Routers {
	return Routers{URL: url, Token: token, known: &sync.Map{}}
}

// Of returns the router of a rollout, and the token that this wants. It sends the router no request.
func (rs Routers) Of(
	ctx context.Context, c *kubeapi.Client, all kubeapi.Installations, r *api.FissionRollout,
) (_ *probe.Router, token string, err error) {
	address := probe.Address{Service: cmp.Or(r.Spec.Settings.Router, all.Router(r.Namespace)), URL: rs.URL}
	known, _ := rs.known.LoadOrStore(address, probe.NewRouter(c, address))
	router, _ := known.(*probe.Router)
	if rs.Token != "" {
		return router, rs.Token, nil
	}
	token, err = probe.Token(ctx, c, r)
	return router, token, err
}

// checkPlatform fails if no function that would be changed can work on this Fission. If only some cannot, the engine
// holds those back, and they hold back no other.
func (r *run) checkPlatform(ctx context.Context, now *driver.Snapshot) error {
	var errs []error
	hasOtherWork := false
	for _, t := range r.tracks {
		if !slices.ContainsFunc(t.forecast, func(e kubeapi.Event) bool { return e.Action != kubeapi.Unchanged }) {
			continue
		}
		obstacle := r.Prober.ReadPlatform(ctx, t.FissionRollout).Obstacle
		if obstacle == nil {
			hasOtherWork = true
		} else if l, _ := now.LedgerOf(ctx, t.FissionRollout); l != nil && rollout.WouldReturn(l, t.FissionRollout) {
			hasOtherWork = true
		} else {
			errs = append(errs, fmt.Errorf("%s: %w. Nothing was changed", t.Name, obstacle))
		}
	}
	if hasOtherWork && !r.DryRun {
		return nil
	}
	return errors.Join(errs...)
}

// reachRouters fails unless each new Function can be checked.
func (r *run) reachRouters(ctx context.Context) error {
	type access struct {
		router string
		token  fission.ID
	}
	isReached := map[access]bool{}
	for _, t := range r.tracks {
		way := access{cmp.Or(t.Spec.Settings.Router, r.installations.Router(t.Namespace)),
			probe.TokenSecret(t.FissionRollout)}
		if !t.isNew || !r.Engine.Checks(t.Spec.Function) || isReached[way] {
			continue
		}
		isReached[way] = true
		err := r.Prober.Reach(ctx, t.FissionRollout)
		if apierrors.IsNotFound(err) && r.desired[way.token] != nil {
			continue // it is about to be applied
		}
		if err != nil {
			return fmt.Errorf("%w. Nothing was changed; to deploy with no check, pass --no-check", err)
		}
	}
	return nil
}

// readRouters fails unless each release that is going to be judged here can be.
func (r *run) readRouters(ctx context.Context, now *driver.Snapshot) error {
	served := sync.OnceValue(func() map[route.Claim][]*kube.Object { return RouteHolders(now.Objects) })
	for _, t := range r.tracks {
		if !t.isNew || !r.Engine.Judges(t.Spec.Settings) || len(t.Spec.Triggers) == 0 {
			continue
		}
		hasPredecessor := slices.ContainsFunc(t.Spec.Triggers, func(trigger fission.Object) bool {
			return now.Object(trigger.ID()) != nil ||
				slices.ContainsFunc(route.Claims(trigger), func(c route.Claim) bool { return served()[c] != nil })
		})
		if l, _ := now.LedgerOf(ctx, t.FissionRollout); l != nil && l.Stable != 0 { // the engine deals with damage
			hasPredecessor = rollout.WouldJudge(l, t.FissionRollout)
		}
		if !hasPredecessor {
			continue
		}
		if _, err := r.Prober.ReadTraffic(ctx, t.FissionRollout); err != nil {
			return fmt.Errorf("%s cannot be judged by its traffic, as no router's metrics can be read (%w); that "+
				"needs `get` on its Service, and `list` on pods and `create` on pods/portforward in its namespace. "+
				"Nothing was changed; %s", t.Name, err, rollout.HowToDeployUnjudged)
		}
	}
	return nil
}
