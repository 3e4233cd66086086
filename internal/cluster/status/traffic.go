package status

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/cluster/operate"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/collect"
	"github.com/fission-krm/fission-krm/internal/engine/judge"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/engine/probe"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
)

// Traffic is what the routers have counted for a function's release, since they started.
type Traffic struct {
	Requests int64 `json:"requests"`
	// Failed counts the statuses 429, and 499 and above, but for those of rollout.ignoreStatus.
	Failed int64 `json:"failed"`
}

// usage is a Function that serves, while it is looked at.
type usage struct {
	subject judge.Subject
	since   time.Time
	kept    judge.Baseline
	judge.Inspection
}

// newUsage holds a Function to the ledger's baseline, or else to the release before it, unless someone has chosen it
// over that.
func (e *examination) newUsage(r *api.FissionRollout, fn *kube.Object) *usage {
	u := &usage{subject: rollout.SubjectOf(fn.ID(), r.Spec.Triggers, r.Spec.Settings), since: fn.Created}
	l := cmp.Or(e.ledgers[r.ID()], &ledger.Ledger{})
	isChosen := slices.ContainsFunc(l.Revisions, func(rev *ledger.Revision) bool {
		return l.Serving() != nil && rev.FunctionDigest == l.Serving().FunctionDigest &&
			(rev.Approval.Overrules || rev.IsReturn())
	})
	if u.kept = l.Usual; u.kept != nil || isChosen {
		return u
	}
	for _, rev := range l.Revisions {
		if rev.State == ledger.Good && rev.Function != fn.Name() && !rev.WasRolledBack {
			u.subject.Old, u.since = []judge.Source{{Function: rev.Function}}, rev.MovedAt
		}
	}
	return u
}

// gatherTraffic reads each router once, or for some seconds if a function may be doing badly.
func (e *examination) gatherTraffic(ctx context.Context) error {
	byRouter := map[*probe.Router]map[types.UID]*usage{}
	for _, r := range e.Project.Rollouts {
		router, _, _ := e.Routers.Of(ctx, e.Client, e.installations, r.WithOnlyItsRouter()) // only a token can fail
		for _, fn := range e.serving[r.ID()] {
			if byRouter[router] == nil {
				byRouter[router] = map[types.UID]*usage{}
			}
			byRouter[router][fn.UID] = e.newUsage(r, fn)
		}
	}
	e.usage = map[types.UID]*usage{}
	for router, all := range byRouter {
		if err := inspect(ctx, router, all); err != nil {
			e.unchecked = append(e.unchecked, fmt.Sprintf("whether requests fail, as the router's metrics cannot be "+
				"read (%v); that needs `create` on pods/portforward in its namespace", err))
			continue
		}
		maps.Copy(e.usage, all)
	}
	return ctx.Err()
}

func inspect(ctx context.Context, router *probe.Router, all map[types.UID]*usage) error {
	reading, err := router.Read(ctx)
	if err != nil {
		return err
	}
	for _, u := range all {
		u.Inspection = reading.Inspect(u.subject, u.since, u.kept)
	}
	for {
		isDone := true
		for _, u := range all {
			if !u.IsDone() {
				u.Inspection = u.With(reading)
			}
			isDone = isDone && u.IsDone()
		}
		if isDone {
			return nil
		}
		if err := kubeapi.Sleep(ctx, rollout.ReadingInterval); err != nil {
			return err
		}
		if reading, err = router.Read(ctx); err != nil {
			return err
		}
	}
}

func (e *examination) trafficProblems(fn *kube.Object) []Problem {
	u := e.usage[fn.UID]
	if u == nil || u.Trouble() == "" {
		return nil
	}
	problem := Problem{
		state: Failing, Reason: "Failing", Message: "It does badly. " + u.Trouble() + ".",
		Fix: fmt.Sprintf("See `fission-krm logs %s`.", fn.LogicalName()),
	}
	if 2*u.Throttled > u.Answers().Failed {
		problem.Message += " Most failures are 429s, and the router does not count whose they are."
		problem.Fix += " If the function gives them on purpose, set `rollout: {ignoreStatus: [429]}`. If not, " +
			"Fission can get no pod for it: raise maxScale. Any new release also clears a stall in its count of pods."
	}
	id := collect.RolloutOf(fn.Object)
	if l := e.ledgers[id]; l != nil && operate.HasWayBack(id, l) {
		problem.Fix += " " + e.nextStep(id, "")
	}
	return []Problem{problem}
}
