package apply

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/collect"
	"github.com/fission-krm/fission-krm/internal/engine/driver"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// controllerPatience is how long the controller may take to see a change.
const controllerPatience = time.Minute

// track is the rollout of one function.
type track struct {
	*api.FissionRollout
	driver.Outcome
	// isFollowed means that the controller runs it, from manifest.
	isFollowed bool
	manifest   fission.Object
	// isNew means that it needs a new Function, and forecast is what it will do.
	isNew    bool
	forecast []kubeapi.Event
	// resumed is set if the rollout has only a name.
	resumed *Resumed
}

func (t *track) isOver() bool {
	phase := t.Status.Phase
	isLeftToController := t.isFollowed && t.resumed != nil && t.resumed.LeavesObserving && phase == api.Observing
	isReviewed := t.isFollowed && phase == api.Failed && t.Status.Failure.IsProvisional
	return t.IsCurrent() && !t.IsBusy && !isReviewed &&
		(t.Status.IsReady() || phase == api.Failed || phase == api.Waiting || t.AwaitsRequests || isLeftToController)
}

// rollOut returns once each function has its release, or has failed.
func (r *run) rollOut(ctx context.Context) error {
	for _, t := range r.tracks {
		for _, event := range t.forecast {
			if r.DryRun || t.isFollowed || event.Action == kubeapi.Unchanged {
				r.report(event)
			}
		}
		if t.isFollowed && !r.DryRun {
			if err := r.updateRollout(ctx, t); err != nil {
				return err
			}
		}
	}
	if r.DryRun {
		return nil
	}
	start := time.Now().Truncate(time.Second)
	if err := r.runEngine(ctx, releasing); err != nil {
		return errors.Join(r.failures(), err)
	}
	for _, t := range r.tracks {
		if t.Status.Dropped != "" && t.Status.Phase != api.Failed && !t.Status.Since.Time.Before(start) {
			dropped := "it drops " + t.Status.Dropped
			r.report(kubeapi.Event{ID: t.Spec.Function.ID(), Action: kubeapi.Configured, Reason: dropped})
		}
		if t.AwaitsRequests || t.Status.Phase == api.Waiting {
			r.report(kubeapi.Event{ID: t.Spec.Function.ID(), Action: kubeapi.Kept, Reason: t.Status.Message})
		}
	}
	return r.failures()
}

func (r *run) updateRollout(ctx context.Context, t *track) error {
	live, err := r.client.Get(ctx, t.ID())
	switch {
	case apierrors.IsNotFound(err):
		_, err = r.client.Create(ctx, t.manifest)
	case err == nil && t.forecast[0].Action != kubeapi.Unchanged:
		// The controller would otherwise take the commit of the rollout's deployer for that of this release.
		applied := map[string]*string{api.AnnotationApplied: new(fmt.Sprint(live.Generation+1, " ", r.Commit))}
		change := kubeapi.Change{Metadata: kubeapi.ChangedMetadata{Annotations: applied}}
		if _, err = r.client.Merge(ctx, t.ID(), change); err != nil {
			return err
		}
		node.Set(live.Node, t.manifest.Spec(), "spec")
		_, err = r.client.ReplaceSpec(ctx, live.Object)
	}
	return err
}

// step runs the engine, or sees how far the controller has.
func (t *track) step(
	ctx context.Context, engine *driver.Driver, from driver.Reader,
) (outcome driver.Outcome, err error) {
	switch {
	case t.resumed != nil:
		outcome, err = t.resume(ctx, engine, from)
	case t.isFollowed:
		err = t.follow(ctx, from)
	default:
		outcome, err = engine.Step(ctx, from, t.FissionRollout)
	}
	if err == nil && !t.isFollowed {
		t.Outcome, t.Status = outcome, outcome.Status
	}
	return outcome, err
}

func (t *track) follow(ctx context.Context, from driver.Reader) error {
	live, _ := from.Get(ctx, t.ID()) // a snapshot fails only for a ledger
	if live == nil {
		return fmt.Errorf("%s has been deleted; run this again to deploy without it", t.ID())
	}
	deployed, err := api.Decode(live.Object)
	if err == nil {
		t.Generation, t.Annotations, t.Status = deployed.Generation, deployed.Annotations, deployed.Status
	}
	return err
}

func (t *track) pending() Pending {
	if !t.IsCurrent() {
		return Pending{t.Name, "Queued", "the engine has not seen it yet"}
	}
	return Pending{t.Name, string(t.Status.Phase), t.Status.Message}
}

// loneBuilds returns those of the Packages that no function here waits for.
func (r *run) loneBuilds(now *driver.Snapshot) (pending []Pending, _ error) {
	held := sync.OnceValue(func() map[fission.ID]string { return collect.Holders(nil, r.Rollouts) })
	for _, it := range r.items {
		pkg := now.Object(it.ID())
		switch {
		case it.Kind() != fission.Package || pkg != nil && pkg.IsBuilt() || held()[it.ID()] != "":
		case pkg != nil && pkg.BuildStatus() == "failed":
			return nil, fmt.Errorf("%s failed to build; fix the source, or change `rebuild` to try again. "+
				"The build log:\n%s", pkg.ID(), pkg.BuildLog())
		default:
			message := it.ID().String() + " is being built"
			pending = append(pending, Pending{it.LogicalName(), string(api.Building), message})
		}
	}
	return pending, nil
}

func (r *run) giveUp(pending []Pending, sinceStart, sinceChange time.Duration) error {
	for _, t := range r.tracks {
		switch {
		case t.isFollowed && !t.IsCurrent() && sinceStart > controllerPatience:
			return fmt.Errorf("%s has been changed, and no controller has picked that up; start it with "+
				"`kubectl apply -k deploy/rollout`", t.ID())
		case !t.isFollowed && t.Status.Weight > 0 && !t.isOver() && r.turn != nil && r.turn.IsAwaited():
			return fmt.Errorf("%w of %s", errHandedOver, t.Name)
		}
	}
	if sinceChange <= r.Timeout {
		return nil
	}
	var states []string
	for _, p := range pending {
		states = append(states, fmt.Sprintf("%s (%s)", p.Name, p.Message))
	}
	return fmt.Errorf("timed out after %s, waiting for %s; run again to go on, with a longer --timeout if need be",
		r.Timeout, text.List(states))
}

// failures words each once, with its log.
func (r *run) failures() (all error) {
	for _, t := range r.tracks {
		status := t.Status
		if status.Phase != api.Failed || !t.IsCurrent() {
			continue
		}
		message := t.Name + ": " + status.Message
		if status.Serving != "" {
			message += "\n" + status.Serving + " goes on serving."
		}
		for line := range strings.Lines(t.Log) {
			message += "\n  | " + strings.TrimRight(line, "\r\n")
		}
		all = errors.Join(all, errors.New(message))
	}
	return all
}
