package cluster

import (
	"cmp"
	"context"
	"slices"

	"github.com/fission-krm/fission-krm/internal/checks"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// Outcome is what one step of a rollout did.
type Outcome struct {
	// Step names it for people, as in "wait for builds".
	Step     string
	Events   []Event
	Warnings []string
}

// Apply is RollOut for a caller that needs no outcomes.
func (c *Client) Apply(ctx context.Context, objects []fission.Object, opts ApplyOptions) error {
	_, err := c.RollOut(ctx, objects, opts)
	return err
}

// RollOut applies the objects in stages. The server checks every object before any is changed, and if a build
// or a check fails, nothing that serves is touched. It returns the steps that it began: after an
// error, the last one failed.
func (c *Client) RollOut(ctx context.Context, objects []fission.Object, opts ApplyOptions) ([]Outcome, error) {
	r := c.newRollout(opts)
	return r.run(ctx, r.steps(slices.DeleteFunc(slices.Clone(objects), checks.IsJobPart)))
}

func (c *Client) newRollout(opts ApplyOptions) *rollout {
	opts.Timeout = cmp.Or(opts.Timeout, DefaultTimeout)
	return &rollout{Client: c, ApplyOptions: opts, desired: map[fission.ID]*item{}}
}

type step struct {
	name string
	do   func(context.Context) error
}

func (r *rollout) run(ctx context.Context, steps []step) ([]Outcome, error) {
	for _, s := range steps {
		r.outcomes = append(r.outcomes, Outcome{Step: s.name})
		if err := s.do(ctx); err != nil {
			return r.outcomes, err
		}
	}
	return r.outcomes, nil
}

func (r *rollout) steps(objects []fission.Object) []step {
	serve := func(match func(*item) bool) func(context.Context) error {
		return with(r.applyAll, func(it *item) bool { return it.stage != fission.Build && match(it) })
	}
	isBuilt := func(it *item) bool { return it.stage == fission.Build || it.Kind() == fission.Package }
	return []step{
		{"rehearse", with(r.prepare, objects)},
		{"reach the router", r.prepareCheck},
		{"apply the build stage", with(r.applyAll, func(it *item) bool { return it.stage == fission.Build })},
		// A Package that was moved to the serve stage is still built before any Function is applied.
		{"apply other Packages", serve(is(fission.Package))},
		{"wait for builds", r.waitForBuilds},
		{"look at the build stage again", with(r.confirm, isBuilt)},
		{"apply what Functions need", serve(func(it *item) bool {
			return !it.IsFission() || it.Kind() == fission.Environment
		})},
		{"pull the images of Environments", with(r.checkImages, is(fission.Environment))},
		{"apply hashed Functions", serve(isEarlyFunction)},
		{"pull the images of hashed Functions", with(r.checkImages, isEarlyFunction)},
		{"check Functions", r.checkFunctions},
		{"apply stable Functions", serve(isLateFunction)},
		{"pull the images of stable Functions", with(r.checkImages, isLateFunction)},
		{"remove stale pods", with(r.removePodsOf, nil)},
		{"wait for pods", r.waitForPods},
		{"look at all but triggers again", with(r.confirm, func(it *item) bool {
			return it.Wave() != fission.TriggerWave
		})},
		{"apply triggers", serve(func(it *item) bool { return it.Wave() == fission.TriggerWave })},
		{"wait for routes", with(r.waitForRoutes, func(it *item) bool { return !it.awaitsPrune })},
		{"prune", r.prune},
		{"wait for routes that were taken", with(r.waitForRoutes, func(it *item) bool { return it.awaitsPrune })},
	}
}

func with[Argument any](do func(context.Context, Argument) error, argument Argument) func(context.Context) error {
	return func(ctx context.Context) error { return do(ctx, argument) }
}

func is(kind fission.Kind) func(*item) bool {
	return func(it *item) bool { return it.Kind() == kind }
}
