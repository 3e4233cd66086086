package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/driver"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/support/parallel"
)

// The cluster is read again after a pause between these two, which grows while nothing happens.
const shortestPause, longestPause = 100 * time.Millisecond, time.Second

// engine is the driver, with what a controller's queue would do for it: a step is taken only where there is news.
type engine struct {
	driver.Driver
	readers driver.Readers
	// last has the last step of each rollout and round, unless something has changed for it since.
	last map[fission.ID]lastStep
	// woken has the rollouts whose probe has news, and news gets a value with each.
	woken sync.Map
	news  chan struct{}
	// withLeftovers has the rollouts that noteLeftover has reported.
	withLeftovers sync.Map
}

type lastStep struct {
	driver.Outcome
	at time.Time
	// isRepeated means that it has come to nothing.
	isRepeated bool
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

func (r *run) startEngine() {
	e := &engine{news: make(chan struct{}, 1)}
	e.Options, e.Client, e.Prober, e.Report = r.Engine, r.client, r.Prober, r.report
	e.Commit = r.Commit
	e.KeepsTriggers, e.Declared = !r.Prune, &kube.Deployers{Holders: map[fission.ID]string{}}
	e.Wake = func(id fission.ID) {
		e.woken.Store(id, true)
		select {
		case e.news <- struct{}{}:
		default:
		}
	}
	r.engine = e
}

// runEngine runs it until a stage has ended. If it cannot, it takes the traffic back from what is on trial.
func (r *run) runEngine(ctx context.Context, until stage) error {
	const timeToLeave = 25 * time.Second // Kubernetes kills a pod 30 seconds after its SIGTERM
	for id := range r.desired {
		r.engine.Declared.Holders[id] = "the project"
	}
	err := r.repeatRounds(ctx, until)
	isAnothers := r.hasLostTurn.Load() || errors.Is(err, errHandedOver) || errors.Is(err, ErrOvertaken)
	if err == nil || isAnothers || errors.Is(err, rollout.ErrNeedsProject) {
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
	now := driver.NewSnapshot(nil)
	r.engine.last = map[fission.ID]lastStep{}
	var expiry time.Time
	for start, changed, advanced := time.Now(), time.Now(), time.Now(); ; {
		// While a release is judged, the routers are read more often than the cluster.
		if !time.Now().Before(expiry) {
			next, err := r.scope.Take(ctx, r.client)
			if err == nil && until == releasing {
				err = r.restoreItems(ctx, next)
			}
			if err != nil {
				return err
			}
			for _, id := range next.ConcernedSince(now, &r.engine.readers) {
				delete(r.engine.last, id)
			}
			now = next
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
		case <-r.engine.news:
			expiry = time.Time{}
		case <-time.After(max(time.Millisecond, min(pause, time.Until(expiry)))):
		}
	}
}

// draining is the phase of an old Function in a Pending.
const draining = "Draining"

// round takes each rollout one step further. It returns what is still under way, and how long nothing will be due.
func (r *run) round(
	ctx context.Context, now *driver.Snapshot, until stage,
) (pending []Pending, pause time.Duration, _ error) {
	steps, ids, isTrack := r.stepsOf(ctx, now, until)
	results := make([]lastStep, len(ids))
	err := parallel.Limit(kubeapi.Parallelism, len(ids), func(i int) (err error) {
		last, isKnown := r.engine.last[ids[i]]
		_, isWoken := r.engine.woken.LoadAndDelete(ids[i])
		isDue := last.After > 0 && (last.After <= time.Millisecond || time.Since(last.at) >= last.After)
		if isKnown && !isWoken && !isDue {
			results[i] = last
			return nil
		}
		results[i].Outcome, err = steps[i](r.engine.readers.Reading(now, ids[i]))
		if results[i].at, results[i].isRepeated = time.Now(), driver.IsTransient(err); results[i].isRepeated {
			return nil
		}
		return cmp.Or(err, r.noteLeftover(ids[i], results[i].SweepErr, until))
	})
	pause = longestPause
	for i, result := range results {
		if r.engine.last[ids[i]] = result; result.After > 0 {
			pause = min(pause, max(result.After-time.Since(result.at), min(result.After, 2*time.Millisecond)))
		}
		switch t := isTrack[ids[i]]; {
		case t != nil && result.AwaitsGroup && until != leaving && r.hasMemberAwaitingRequests(t):
		case t != nil && (result.isRepeated || result.IsBusy || until != leaving && !r.isDone(t)):
			pending = append(pending, t.pending())
		case result.isRepeated:
			pending = append(pending, Pending{ids[i].Name, "Waiting", "a write has to be repeated"})
		}
		for _, name := range result.Draining {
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

// noteLeftover returns why something old cannot be deleted, if deleting is what the stage is for. No release and no way
// back waits for that, so otherwise it only says so, once.
func (r *run) noteLeftover(of fission.ID, why error, until stage) error {
	if why == nil || until == pruning {
		return why
	}
	if _, isKnown := r.engine.withLeftovers.LoadOrStore(of, true); !isKnown {
		r.report(kubeapi.Event{ID: of, Action: kubeapi.Kept, Reason: "it has a leftover that stays: " + why.Error()})
	}
	return nil
}

// hasMemberAwaitingRequests reports whether a canary in a function's group waits for requests, which no run waits for.
func (r *run) hasMemberAwaitingRequests(t *track) bool {
	return slices.ContainsFunc(r.tracks, func(other *track) bool {
		return other.AwaitsRequests && other.Ledger.Group == t.Ledger.Group
	})
}

type step func(driver.Reader) (driver.Outcome, error)

// stepsOf returns one for each function, each function that has been removed, and each group.
func (r *run) stepsOf(
	ctx context.Context, now *driver.Snapshot, until stage,
) (steps []step, ids []fission.ID, tracks map[fission.ID]*track) {
	add := func(id fission.ID, s step) { ids, steps = append(ids, id), append(steps, s) }
	tracks = map[fission.ID]*track{}
	for _, t := range r.tracks {
		if tracks[t.ID()] = t; !t.isFollowed || until == releasing {
			add(t.ID(), func(from driver.Reader) (driver.Outcome, error) { return t.step(ctx, &r.engine.Driver, from) })
		}
	}
	for _, id := range r.removed(now) {
		if until != leaving {
			add(id, func(from driver.Reader) (driver.Outcome, error) {
				outcome, err := r.engine.Remove(ctx, from, id, until != pruning)
				if failure := outcome.Status.Failure; err == nil && failure != nil && until == pruning {
					err = fmt.Errorf("the function %s cannot be removed: %s", id.Name, failure.Message)
				}
				return outcome, err
			})
		}
	}
	for _, id := range now.Rounds() {
		if r.takesPartIn(id, now) {
			add(id, func(from driver.Reader) (driver.Outcome, error) { return r.engine.StepRound(ctx, from, id) })
		}
	}
	return steps, ids, tracks
}

// takesPartIn is true of the round of a group that this run moves, and of one that has no member left.
func (r *run) takesPartIn(round fission.ID, now *driver.Snapshot) bool {
	return !now.HasMembers(round) || slices.ContainsFunc(r.tracks, func(t *track) bool {
		return !t.isFollowed && t.Namespace == round.Namespace && t.Ledger != nil &&
			slices.Contains(t.Ledger.Rounds(), round.Name)
	})
}
