package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/parallel"
	"github.com/fission-krm/fission-krm/internal/rollout"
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

func (t *track) hasDeleted() bool { return len(t.Deleted) > 0 }

func (t *track) isOver() bool {
	return t.IsCurrent() && (t.Status.IsReady() || t.Status.Phase == api.Failed || t.IsHeld)
}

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
	news := make(chan struct{}, 1)
	engine := r.newDriver(news)
	defer engine.Close()
	defer r.Progress(nil)
	var last []Pending
	var now *driver.Snapshot
	var expiry time.Time
	for start, changed, advanced := time.Now(), time.Now(), time.Now(); ; {
		// While a release is judged, the routers are read more often than the cluster.
		if !time.Now().Before(expiry) {
			var err error
			if now, err = r.readAndRestore(ctx); err != nil {
				return err
			}
			expiry = time.Now().Add(min(max(shortestPause, time.Since(changed)/4), longestPause))
		}
		pending, pause, err := r.round(ctx, engine, now)
		if err != nil || pending == nil && pause > time.Millisecond {
			return cmp.Or(err, r.failures())
		}
		r.Progress(pending)
		if !slices.Equal(pending, last) {
			last, changed, advanced, expiry = pending, time.Now(), time.Now(), time.Now().Add(shortestPause)
		}
		if slices.ContainsFunc(pending, func(p Pending) bool { return p.Phase == string(api.Observing) }) {
			advanced = time.Now()
		}
		if err := r.giveUp(pending, time.Since(start), time.Since(advanced)); err != nil {
			return errors.Join(r.failures(), err)
		}
		if pause <= time.Millisecond || slices.ContainsFunc(r.tracks, (*track).hasDeleted) {
			expiry = time.Time{}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-news:
			expiry = time.Time{}
		case <-time.After(min(pause, time.Until(expiry))):
		}
	}
}

// readAndRestore reads the cluster, and puts back what someone has removed from it meanwhile.
func (r *run) readAndRestore(ctx context.Context) (*driver.Snapshot, error) {
	now, err := r.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	return now, errors.Join(r.restoreItems(ctx, now), r.handOverRoutes(ctx, now))
}

func (r *run) newDriver(news chan<- struct{}) *driver.Driver {
	engine := &driver.Driver{
		Options: r.Engine, Client: r.client, Prober: r.Prober, Report: r.report,
		Wake: func(fission.ID) {
			select {
			case news <- struct{}{}:
			default:
			}
		},
	}
	engine.EndsWhenQuiet, engine.KeepsTriggers = true, !r.Prune
	return engine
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

// round takes each rollout one step further. It returns what is still under way, and how long nothing will be due.
func (r *run) round(
	ctx context.Context, engine *driver.Driver, now *driver.Snapshot,
) (pending []Pending, pause time.Duration, _ error) {
	next := make([]api.FissionRollout, len(r.tracks))
	err := parallel.Limit(kube.Parallelism, len(r.tracks), func(i int) error {
		t := r.tracks[i]
		next[i] = *t.FissionRollout
		if t.isFollowed {
			return t.follow(now, &next[i])
		}
		outcome, err := engine.Step(ctx, now, t.FissionRollout)
		err = cmp.Or(err, outcome.SweepErr)
		if kube.IsRace(err) {
			t.After = time.Millisecond
			return nil
		}
		t.Outcome, next[i].Status = outcome, outcome.Status
		return err
	})
	pause = longestPause
	for i, t := range r.tracks { // only now, since each step reads the others
		*t.FissionRollout, pause = next[i], min(pause, cmp.Or(t.After, pause))
		if !t.isOver() {
			pending = append(pending, t.pending())
		}
	}
	builds, buildErr := r.loneBuilds(now)
	return append(pending, builds...), pause, cmp.Or(err, buildErr)
}

func (t *track) follow(now *driver.Snapshot, into *api.FissionRollout) error {
	live := now.Object(t.ID())
	if live == nil {
		return fmt.Errorf("%s has been deleted; run this again to deploy without it", t.ID())
	}
	deployed, err := api.Decode(live.Object)
	if err == nil {
		into.Generation, into.Annotations, into.Status = deployed.Generation, deployed.Annotations, deployed.Status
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
	held := rollout.Holders(r.Rollouts)
	for _, it := range r.items {
		pkg := now.Object(it.ID())
		switch {
		case it.Kind() != fission.Package || held[it.ID()] != "" || pkg != nil && pkg.IsBuilt():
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
			return fmt.Errorf("another run is waiting, so it takes over the canary of %s", t.Name)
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
		if t.IsHeld {
			r.report(kube.Event{ID: t.Spec.Function.ID(), Action: kube.Kept, Reason: status.Message})
		}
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
