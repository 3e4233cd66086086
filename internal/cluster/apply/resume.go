package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/driver"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// This file runs the engine for a command that has no project, or follows the controller for it. It takes no turn,
// since a way back must not wait for a run of `apply`. Both go by the same ledger, and so do the same.

// ErrOvertaken ends Resume once another release is wanted, or none.
var ErrOvertaken = errors.New("a newer release has been pushed in the meantime, which ends what you have asked for")

// Resumed is a function that a command has asked something of.
type Resumed struct {
	fission.ID
	// Wanted is the ledger.Wanted.Digest that the request was about.
	Wanted string
	// IsFollowed means that the controller runs it. With LeavesObserving, that is left to watch its traffic alone.
	IsFollowed, LeavesObserving bool
}

// Resume returns once some functions of one namespace are as their ledgers ask, or have failed to get there.
func Resume(ctx context.Context, c *kubeapi.Client, functions []Resumed, opts Options) error {
	opts.Prune = false
	r, err := newRun(ctx, c, nil, opts)
	if err != nil {
		return err
	}
	defer r.engine.Close()
	r.scope.Namespaces, r.scope.RecallsWanted = []string{functions[0].Namespace}, true
	for _, f := range functions {
		r.tracks = append(r.tracks, &track{FissionRollout: api.New(f.ID), isFollowed: f.IsFollowed, resumed: &f})
	}
	err = r.runEngine(ctx, releasing)
	r.tracks = slices.DeleteFunc(r.tracks, func(t *track) bool { return t.hasFailedAs(api.ReasonRolledBack) })
	return errors.Join(r.failures(), err)
}

func (t *track) resume(ctx context.Context, engine *driver.Driver, from driver.Reader) (driver.Outcome, error) {
	stored, err := from.Get(ctx, ledger.IDOf(t.ID()))
	if err == nil && stored == nil {
		err = fmt.Errorf("the ledger of %s has been deleted: %w", t.Name, rollout.ErrNeedsProject)
	}
	if err != nil {
		return driver.Outcome{}, err
	}
	l, err := ledger.DataOf(stored.Object).Ledger()
	switch {
	case err != nil:
		return driver.Outcome{}, fmt.Errorf("%s: %w", stored.ID(), err)
	case l.Wanted.Digest != t.resumed.Wanted, !l.RemovedAt.IsZero():
		return driver.Outcome{}, ErrOvertaken
	case !t.isFollowed:
		return engine.Resume(ctx, from, t.FissionRollout)
	}
	if t.Ledger, err = l, t.follow(ctx, from); t.Status.LastHandledRequest != l.Request.ID {
		t.Status = api.Status{}
	}
	t.Log = l.WantedLog()
	return driver.Outcome{}, err
}

func (t *track) hasFailedAs(reason string) bool {
	return t.Status.Phase == api.Failed && t.Status.Failure.Reason == reason
}

func (r *run) isDone(t *track) bool { return t.isOver() && !r.echoesThePast(t) }

// echoesThePast is true of a status that blames its group for what no member says any longer. The next will not.
func (r *run) echoesThePast(t *track) bool {
	if t.resumed == nil || !t.isFollowed || !t.hasFailedAs(api.ReasonGroupFailed) && t.Status.Phase != api.Waiting {
		return false
	}
	return !slices.ContainsFunc(r.tracks, func(member *track) bool {
		if member.Ledger == nil || member.Ledger.Candidate == 0 {
			return false
		}
		candidate := member.Ledger.Revision(member.Ledger.Candidate)
		return candidate.Failure != nil || candidate.State == ledger.Waiting
	})
}
