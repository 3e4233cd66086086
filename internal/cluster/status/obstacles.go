package status

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/probe"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// This file finds what cannot work on this cluster, as `apply` and a rollout do, and before anything is deployed.

func problemOf(o *rollout.Obstacle) Problem {
	sentence := func(s string) string { return strings.ToUpper(s[:1]) + s[1:] + "." }
	return Problem{state: Stalled, Reason: o.Reason, Message: sentence(o.Cause), Fix: sentence(o.Cure)}
}

func (e *examination) gatherObstacles(ctx context.Context) error {
	e.obstacles = map[fission.ID][]Problem{}
	outages := map[*probe.Router]*rollout.Obstacle{}
	for _, r := range e.Project.Rollouts {
		router, _, _ := e.Routers.Of(ctx, e.Client, e.installations, r.WithOnlyItsRouter()) // only a token can fail
		if _, isTried := outages[router]; !isTried {
			outages[router] = router.FindOutage(ctx)
		}
		for _, obstacle := range []*rollout.Obstacle{outages[router], router.ReadPlatform(ctx, r).Obstacle} {
			if obstacle != nil {
				e.obstacles[r.ID()] = append(e.obstacles[r.ID()], problemOf(obstacle))
			}
		}
		e.obstacles[r.ID()] = append(e.obstacles[r.ID()], e.connectorProblems(ctx, r)...)
	}
	return ctx.Err()
}

func (e *examination) connectorProblems(ctx context.Context, r *api.FissionRollout) (problems []Problem) {
	for _, wanted := range r.Spec.Triggers {
		live := e.now.Object(wanted.ID())
		if live == nil || !live.HasConnector() {
			continue
		}
		c, err := e.Client.ReadConnector(ctx, live.ID())
		if err != nil {
			e.unchecked = append(e.unchecked, fmt.Sprintf("the connector of %s: %v", live.ID(), err))
		} else if lag := rollout.LagOf(live.Object, c); lag != nil {
			problems = append(problems, problemOf(lag))
		}
	}
	return problems
}

// withObstacles adds those of a function to what its last release has said. Each is shown once, and none for a
// connector that is only on its way.
func (e *examination) withObstacles(r *api.FissionRollout, ofRollout []Problem) []Problem {
	problems := slices.Clone(ofRollout)
	for _, obstacle := range e.obstacles[r.ID()] {
		problems = slices.DeleteFunc(problems, func(p Problem) bool {
			return p.state == Failed && p.Reason == obstacle.Reason
		})
		isMoving := slices.ContainsFunc(ofRollout, func(p Problem) bool { return p.state == Waiting })
		if obstacle.Reason != api.ReasonConnectorStalled || !isMoving {
			problems = append(problems, obstacle)
		}
	}
	return problems
}
