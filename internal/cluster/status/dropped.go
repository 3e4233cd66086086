package status

import (
	"cmp"
	"context"
	"fmt"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/judge"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// DroppedTraffic says for each deployed trigger how many requests its routes have had that the project lacks.
func (c Cluster) DroppedTraffic(ctx context.Context, deployed []fission.Object) map[fission.ID]string {
	remarks, isWanted := map[fission.ID]string{}, map[string]bool{}
	for _, o := range c.Project.Objects {
		if o.Kind() == fission.HTTPTrigger {
			for _, key := range rollout.RouteKeys(o) {
				isWanted[key] = true
			}
		}
	}
	for _, trigger := range deployed {
		dropped := rollout.DroppedRoutes([]fission.Object{trigger}, func(key string) bool { return isWanted[key] })
		if dropped == nil {
			continue
		}
		switch usual, err := c.usualOf(ctx, trigger.ID()); {
		case err != nil:
			remarks[trigger.ID()] = fmt.Sprintf("it drops a route, whose requests cannot be counted (%v)", err)
		case usual.Describe(dropped) != "":
			remarks[trigger.ID()] = "WARNING: it drops " + usual.Describe(dropped)
		}
	}
	return remarks
}

// usualOf returns what the routers have counted of the Functions behind a live trigger.
func (c Cluster) usualOf(ctx context.Context, id fission.ID) (judge.Baseline, error) {
	trigger, err := c.Client.Get(ctx, id)
	installations, installationsErr := c.Client.Installations(ctx)
	if err := cmp.Or(err, installationsErr); err != nil {
		return nil, err
	}
	r := api.New(fission.ID{Namespace: id.Namespace})
	for _, other := range c.Project.Rollouts { // its own may have been removed
		if other.Namespace == id.Namespace {
			r = other.WithOnlyItsRouter()
		}
	}
	router, _, _ := c.Routers.Of(ctx, c.Client, installations, r) // only a token can fail
	reading, err := router.Read(ctx)
	subject := judge.Subject{Namespace: id.Namespace}
	for _, fn := range trigger.Targets() {
		subject.Old = append(subject.Old, judge.Source{Function: fn.Name})
	}
	return reading.Baseline(subject, trigger.Created, nil), err
}
