package simulation_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/judge"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// This file has each way in which Fission 1.24 differs from 1.27. No test runs that release, so each comment names the
// file of its tag that this is written from.

func (p prober) ReadPlatform(_ context.Context, r *api.FissionRollout) rollout.Platform {
	p.w.Lock()
	defer p.w.Unlock()
	platform := rollout.Platform{Version: fission.KnownVersion, QueuesCalls: p.w.queuesCalls}
	platform.RunsMqtKeda = !time.Now().Before(p.w.downUntil)
	if p.w.isOlder {
		platform.Version = 24
	}
	if slices.ContainsFunc(r.Spec.Triggers, fission.Object.HasConnector) {
		platform.Obstacle = p.w.obstacle
	}
	return platform
}

// hasStatusSubresource: crds/v1/fission.io_packages.yaml.
func (w *world) hasStatusSubresource(kind fission.Kind) bool {
	return !w.isOlder || kind != fission.Package
}

// addsFinalizers: pkg/executor has none.
func (w *world) addsFinalizers() bool { return !w.isOlder }

// followsWatchUpdates: pkg/kubewatcher/watchSync.go has a handler only for a new trigger, and a deleted one.
// TestAWatchFollowsItsFunction shows 1.27.
func (w *world) followsWatchUpdates() bool { return !w.isOlder }

// keepsAuthentication: pkg/mqtrigger/scalermanager.go names it only in the update that changes the Secret.
func (w *world) keepsAuthentication() bool { return !w.isOlder }

// rulesOnRoutes: pkg/router/httpTriggers.go admits every trigger, in the order of a map. The first gets the route.
func (w *world) rulesOnRoutes() bool { return !w.isOlder }

func (w *world) lotOf(trigger *stored) uint64 {
	if w.standInsWinDraws && rollout.IsStandIn(trigger.Object.Object) {
		return 0
	}
	return w.draw(trigger.id.Name)
}

// asItIsServed: pkg/router/metrics.go has a summary of the times, with no buckets.
func (w *world) asItIsServed(router *judge.Router) (*judge.Router, error) {
	if !w.isOlder {
		return router, nil
	}
	var calls, times, inFlight strings.Builder
	labelsOf := func(route judge.Route) string {
		method, path, _ := strings.Cut(string(route), " ")
		if route == judge.Unrouted {
			method, path = post, ""
		}
		return fmt.Sprintf("method=%q,path=%q", method, path)
	}
	for id, all := range router.Functions {
		for _, s := range all {
			labels := fmt.Sprintf(`{code="%d",function_name=%q,function_namespace=%q,%s}`, s.Status, id.Name, id.Namespace,
				labelsOf(s.Route))
			fmt.Fprintln(&calls, "fission_function_calls_total"+labels, s.Requests)
			fmt.Fprintln(&times, "fission_function_overhead_seconds_sum"+labels, s.Seconds)
			fmt.Fprintln(&times, "fission_function_overhead_seconds_count"+labels, s.Requests)
		}
	}
	for route, load := range router.Loads {
		fmt.Fprintln(&inFlight, "http_requests_in_flight{"+labelsOf(route)+"}", load.Waiting)
	}
	return judge.Parse(strings.NewReader(fmt.Sprintf(`# TYPE process_start_time_seconds gauge
process_start_time_seconds %d
# TYPE fission_function_calls_total counter
%s# TYPE fission_function_overhead_seconds summary
%s# TYPE http_requests_in_flight gauge
%s`, router.Started.Unix(), &calls, &times, &inFlight)))
}
