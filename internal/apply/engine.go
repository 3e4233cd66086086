package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fission-krm/fission-krm/internal/collect"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/parallel"
	"github.com/fission-krm/fission-krm/internal/rollout/api"
	"github.com/fission-krm/fission-krm/internal/rollout/driver"
	"github.com/fission-krm/fission-krm/internal/text"
)

const (
	// controllerPatience is how long the controller may take to see a change.
	controllerPatience = time.Minute
	// The cluster is read again after a pause between these two, which grows while nothing happens.
	shortestPause, longestPause = 100 * time.Millisecond, time.Second
)

// track is the rollout of one function.
type track struct {
	*api.FissionRollout
	driver.Outcome
	// isFollowed means that the controller runs it, from manifest.
	isFollowed bool
	manifest   fission.Object
	// isNew means that it needs a new Function, and forecast is what it will do.
	isNew    bool
	forecast []kube.Event
}

func (t *track) isOver() bool {
	return t.IsCurrent() && !t.IsBusy && (t.Status.IsReady() || t.Status.Phase == api.Failed || t.IsHeld)
}

// stage is what the engine is run for.
type stage int

const (
	// releasing ends when each function has its release, or has failed. It removes only what another has taken over.
	releasing stage = iota
	// pruning ends when removed functions and old releases are gone.
	pruning
	// leaving ends when no release is left with traffic that nobody watches.
	leaving
)

// errHandedOver ends a run whose canary another goes on with.
var errHandedOver = errors.New("another run is waiting, so it takes over the canary")

// rollOut returns once each function has its release, or has failed.
func (r *run) rollOut(ctx context.Context) error {
	for _, t := range r.tracks {
		for _, event := range t.forecast {
			if r.DryRun || t.isFollowed || event.Action == kube.Unchanged {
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
	if err := r.runEngine(ctx, releasing); err != nil {
		return errors.Join(r.failures(), err)
	}
	for _, t := range r.tracks {
		if t.IsHeld {
			r.report(kube.Event{ID: t.Spec.Function.ID(), Action: kube.Kept, Reason: t.Status.Message})
		}
	}
	return r.failures()
}

func (r *run) startEngine() {
	r.news = make(chan struct{}, 1)
	r.engine = &driver.Driver{
		Options: r.Engine, Client: r.client, Prober: r.Prober, Report: r.report,
		Declared: &kube.Deployers{Holders: map[fission.ID]string{}},
		Wake: func(fission.ID) {
			select {
			case r.news <- struct{}{}:
			default:
			}
		},
	}
	r.engine.KeepsTriggers = !r.Prune
}

// runEngine runs it until a stage has ended. If it cannot, it takes the traffic back from what is on trial.
func (r *run) runEngine(ctx context.Context, until stage) error {
	const timeToLeave = 25 * time.Second // Kubernetes kills a pod 30 seconds after its SIGTERM
	for id := range r.desired {
		r.engine.Declared.Holders[id] = "the project"
	}
	err := r.repeatRounds(ctx, until)
	if err == nil || r.hasLostTurn.Load() || errors.Is(err, errHandedOver) {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeToLeave)
	defer cancel()
	r.engine.IsLeaving = true
	if leavingErr := r.repeatRounds(ctx, leaving); leavingErr != nil {
		r.Progress([]Pending{{"apply", "Failed", "a release may have traffic that nobody watches; run this again"}})
		return errors.Join(err, fmt.Errorf("taking traffic back from what was on trial: %w", leavingErr))
	}
	return err
}

func (r *run) repeatRounds(ctx context.Context, until stage) error {
	defer r.Progress(nil)
	var last []Pending
	var now *driver.Snapshot
	var expiry time.Time
	for start, changed, advanced := time.Now(), time.Now(), time.Now(); ; {
		// While a release is judged, the routers are read more often than the cluster.
		if !time.Now().Before(expiry) {
			var err error
			if now, err = r.scope.Take(ctx, r.client); err == nil && until == releasing {
				err = r.restoreItems(ctx, now)
			}
			if err != nil {
				return err
			}
			expiry = time.Now().Add(min(max(shortestPause, time.Since(changed)/4), longestPause))
		}
		pending, pause, err := r.round(ctx, now, until)
		if err != nil || pending == nil && pause > time.Millisecond {
			return err
		}
		r.Progress(pending)
		if !slices.Equal(pending, last) {
			last, changed, advanced, expiry = pending, time.Now(), time.Now(), time.Now().Add(shortestPause)
		}
		isWaitedOut := func(p Pending) bool { return p.Phase == string(api.Observing) || p.Phase == draining }
		if slices.ContainsFunc(pending, isWaitedOut) {
			advanced = time.Now()
		}
		if until != leaving {
			if err := r.giveUp(pending, time.Since(start), time.Since(advanced)); err != nil {
				return err
			}
		}
		if pause <= time.Millisecond {
			expiry = time.Time{}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-r.news:
			expiry = time.Time{}
		case <-time.After(max(time.Millisecond, min(pause, time.Until(expiry)))):
		}
	}
}

func (r *run) updateRollout(ctx context.Context, t *track) error {
	live, err := r.client.Get(ctx, t.ID())
	switch {
	case apierrors.IsNotFound(err):
		_, err = r.client.Create(ctx, t.manifest)
	case err == nil && t.forecast[0].Action != kube.Unchanged:
		node.Set(live.Node, t.manifest.Spec(), "spec")
		_, err = r.client.ReplaceSpec(ctx, live.Object)
	}
	return err
}

// draining is the phase of an old Function in a Pending.
const draining = "Draining"

// round takes each rollout one step further. It returns what is still under way, and how long nothing will be due.
func (r *run) round(
	ctx context.Context, now *driver.Snapshot, until stage,
) (pending []Pending, pause time.Duration, _ error) {
	var steps []func() (driver.Outcome, error)
	for _, t := range r.tracks {
		steps = append(steps, func() (driver.Outcome, error) { return r.step(ctx, now, t, until) })
	}
	if until != leaving {
		for _, id := range r.removed(now) {
			steps = append(steps, func() (driver.Outcome, error) { return r.engine.Remove(ctx, now, id, until != pruning) })
		}
	}
	for _, id := range now.Rounds() {
		if r.takesPartIn(id, now) {
			steps = append(steps, func() (driver.Outcome, error) { return r.engine.StepRound(ctx, now, id) })
		}
	}
	outcomes, isRepeated := make([]driver.Outcome, len(steps)), make([]bool, len(steps))
	err := parallel.Limit(kube.Parallelism, len(steps), func(i int) (err error) {
		if outcomes[i], err = steps[i](); driver.IsTransient(err) {
			isRepeated[i], err = true, nil
		}
		return cmp.Or(err, outcomes[i].SweepErr)
	})
	pause = longestPause
	for i, outcome := range outcomes {
		pause = min(pause, cmp.Or(outcome.After, pause))
		switch {
		case i < len(r.tracks) && until == leaving && (r.tracks[i].isFollowed || !outcome.IsBusy && !isRepeated[i]):
		case i < len(r.tracks) && (isRepeated[i] || !r.tracks[i].isOver()):
			pending = append(pending, r.tracks[i].pending())
		case isRepeated[i]:
			pending = append(pending, Pending{"apply", "Waiting", "a write has to be repeated"})
		}
		for _, name := range outcome.Draining {
			if until == pruning {
				pending = append(pending, Pending{name, draining, "its last requests may not have ended"})
			}
		}
	}
	if until != releasing {
		return pending, pause, err
	}
	builds, buildErr := r.loneBuilds(now)
	return append(pending, builds...), pause, cmp.Or(err, buildErr)
}

func (r *run) step(ctx context.Context, now *driver.Snapshot, t *track, until stage) (driver.Outcome, error) {
	if t.isFollowed && until != releasing {
		return driver.Outcome{}, nil
	} else if t.isFollowed {
		return driver.Outcome{}, t.follow(now)
	}
	outcome, err := r.engine.Step(ctx, now, t.FissionRollout)
	if err == nil {
		t.Outcome, t.FissionRollout.Status = outcome, outcome.Status
	}
	return outcome, err
}

// takesPartIn is true of the round of a group that this run moves, and of one that has no member left.
func (r *run) takesPartIn(round fission.ID, now *driver.Snapshot) bool {
	return !now.HasMembers(round) || slices.ContainsFunc(r.tracks, func(t *track) bool {
		return !t.isFollowed && t.Namespace == round.Namespace && t.Ledger != nil &&
			slices.Contains(t.Ledger.Rounds(), round.Name)
	})
}

func (t *track) follow(now *driver.Snapshot) error {
	live := now.Object(t.ID())
	if live == nil {
		return fmt.Errorf("%s has been deleted; run this again to deploy without it", t.ID())
	}
	deployed, err := api.Decode(live.Object)
	if err == nil {
		t.Generation, t.Annotations, t.FissionRollout.Status = deployed.Generation, deployed.Annotations, deployed.Status
	}
	return err
}

func (t *track) pending() Pending {
	if !t.IsCurrent() {
		return Pending{t.Name, "Waiting", "the engine has not seen it yet"}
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
			return fmt.Errorf("%s is updated, and no controller has picked that up; start it with "+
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
		if status.Failure.Reason == api.ReasonTurnedBack || status.Failure.Reason == api.ReasonBuildFailed {
			message += fmt.Sprintf("\nDeploy a fix, or to try this release again, run `fission-krm retry %s` first.",
				t.Spec.Function.LogicalName())
		}
		for line := range strings.Lines(t.Log) {
			message += "\n  | " + strings.TrimRight(line, "\r\n")
		}
		all = errors.Join(all, errors.New(message))
	}
	return all
}
