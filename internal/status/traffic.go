package status

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fission-krm/fission-krm/internal/collect"
	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/operate"
	"github.com/fission-krm/fission-krm/internal/rollout/judge"
	"github.com/fission-krm/fission-krm/internal/rollout/probe"
)

const (
	// sampleTime is how long the routers are watched, if a function has ever failed a request.
	sampleTime = 2 * time.Second
	// toleratedShare is the share of its requests that a healthy function may fail.
	toleratedShare = 0.05
	// enoughToClear is how many good requests in a row show that the failures of a function are past.
	enoughToClear = 20
)

// Traffic is what the routers have counted for a function's release, since they started.
type Traffic struct {
	Requests int64 `json:"requests"`
	// Failed counts the statuses 429, and 500 and above.
	Failed int64 `json:"failed"`
}

// usage is that, and the same for the last moments.
type usage struct {
	ever, lately judge.Counts
	refused      int64
}

func (u usage) isFailing() bool {
	isOftenFailing := float64(u.ever.Failed) > toleratedShare*float64(u.ever.Requests)
	return u.lately.Failed > 0 && 2*u.lately.Failed >= u.lately.Requests ||
		isOftenFailing && (u.lately.Failed > 0 || u.lately.Requests < enoughToClear)
}

// gatherTraffic reads each router once, or twice.
func (e *examination) gatherTraffic(ctx context.Context) error {
	functions := map[*probe.Router][]*kube.Object{}
	for _, r := range e.Project.Rollouts {
		router, _, _ := e.Routers.Of(ctx, e.Client, e.installations, r) // the metrics need no token
		if len(e.serving[r.ID()]) > 0 {
			functions[router] = append(functions[router], e.serving[r.ID()]...)
		}
	}
	e.usage = map[types.UID]usage{}
	for router, all := range functions {
		first, err := router.Read(ctx)
		second := first
		hasFailed := func(fn *kube.Object) bool { return first.Total(fn.ID(), 0).Failed > 0 }
		if err == nil && slices.ContainsFunc(all, hasFailed) && kube.Sleep(ctx, sampleTime) == nil {
			second, err = router.Read(ctx)
		}
		if err != nil {
			e.unchecked = append(e.unchecked, fmt.Sprintf("whether requests fail, as the router's metrics cannot be "+
				"read (%v); that needs `create` on pods/portforward in its namespace", err))
			continue
		}
		for _, fn := range all {
			pair := judge.Pair{New: fn.ID()}
			u := usage{ever: second.Total(fn.ID(), 0)}
			_, u.lately = second.Since(first.Marks(pair), pair)
			for _, counters := range second {
				u.refused += cmp.Or(counters[fn.ID()], &judge.Series{}).Refused
			}
			e.usage[fn.UID] = u
		}
	}
	return ctx.Err()
}

func (e *examination) trafficProblems(fn *kube.Object) []Problem {
	u := e.usage[fn.UID]
	if !u.isFailing() {
		return nil
	}
	problem := Problem{
		state: Failing, Reason: "Failing", Fix: fmt.Sprintf("See `fission-krm logs %s`.", fn.LogicalName()),
		Message: fmt.Sprintf("It has failed %d of %d requests, and %d of %d just now.", u.ever.Failed, u.ever.Requests,
			u.lately.Failed, u.lately.Requests),
	}
	id := collect.RolloutOf(fn.Object)
	if l := e.ledgers[id]; l != nil && operate.HasWayBack(id, l) {
		problem.Fix += " " + e.nextStep(id, "")
	}
	if 2*u.refused > u.ever.Failed {
		problem.Reason = "Stalled"
		problem.Message += " Fission refuses them with 429, as it can get no pod."
		problem.Fix = "Raise its maxScale. Any new release also clears a stall in Fission's count of its pods."
	}
	return []Problem{problem}
}
