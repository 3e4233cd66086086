package operate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/internal/cluster/apply"
	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/driver"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// This file has what all commands do with their request: try it, write it, and see it carried out.

// Operator runs the commands that change something.
type Operator struct {
	Client    *kubeapi.Client
	Namespace string
	apply.Options
}

// reading is the namespace at one moment, for a command to plan on. The plan edits the ledgers in it.
type reading struct {
	*Namespace
	snapshot *driver.Snapshot
	now      time.Time
}

// plan is what a command asks for.
type plan struct {
	// functions are those that it is about. Of those, edited have a ledger to write, and retried get
	// api.AnnotationRetry.
	functions, edited, retried []*Function
	// isRollback means that they are to end up held, and not to be left to the controller while they are observed.
	isRollback bool
	notes      []kubeapi.Event
}

// carryOut returns the functions as they are afterwards, also with an error, unless they could not be found.
func (o Operator) carryOut(ctx context.Context, makePlan func(*reading) (plan, error)) ([]*Function, error) {
	p, canGoOn, err := o.request(ctx, makePlan)
	if err == nil {
		for _, note := range p.notes {
			o.Report(note)
		}
	}
	switch {
	case err != nil:
	case canGoOn:
		err = o.await(ctx, p)
	case p.isRollback:
		err = fmt.Errorf("the way back has been asked for, but %w", rollout.ErrNeedsProject)
	}
	var ids []fission.ID
	for _, f := range p.functions {
		ids = append(ids, f.ID)
	}
	functions := ReadEach(ctx, o.Client, ids)
	for _, f := range functions {
		if err == nil && isUndone(p.functions[slices.Index(ids, f.ID)], f, p.isRollback) {
			err = errors.New("someone else has rolled it back or retried it since, and the later request holds")
		}
	}
	return functions, err
}

// isUndone reports whether a function's hold is another than a command has left it with.
func isUndone(asked, now *Function, isRollback bool) bool {
	if !isRollback || asked.Hold == nil {
		return now.Hold != nil && !now.Request.IsRetry
	}
	return now.Hold == nil || now.Request.IsRetry ||
		now.Hold.To != 0 && !now.Hold.At.Equal(asked.Hold.At) &&
			!isSame(now.Revision(now.Hold.To), asked.Revision(asked.Hold.To))
}

// request plans anew each time that another writer has come first. canGoOn is false if that needs the project.
func (o Operator) request(
	ctx context.Context, makePlan func(*reading) (plan, error),
) (p plan, canGoOn bool, err error) {
	const attempts = 20
	for range attempts {
		r, readErr := o.read(ctx)
		if readErr != nil {
			return p, false, readErr
		}
		if p, err = makePlan(r); err != nil {
			return p, false, err
		}
		for _, f := range p.edited {
			f.Request.ID = r.now.UTC().Format(time.RFC3339Nano)
		}
		canGoOn, err = o.rehearse(ctx, r, p)
		if err != nil && !kubeapi.IsRace(err) {
			return p, false, unchanged(err)
		}
		if err == nil {
			err = o.write(ctx, r, p)
		}
		if !kubeapi.IsRace(err) {
			break
		}
	}
	return p, canGoOn, err
}

func unchanged(err error) error {
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
		return fmt.Errorf("%w. Nothing was changed. This needs the rights that a deploy has in the namespace: ask "+
			"someone who has them, or push a `git revert`", err)
	}
	return fmt.Errorf("%w. Nothing was changed", err)
}

func (o Operator) read(ctx context.Context) (*reading, error) {
	snapshot, err := (&driver.Scope{Namespaces: []string{o.Namespace}}).Take(ctx, o.Client)
	if err == nil {
		_, err = snapshot.Get(ctx, ledger.IDOf(fission.ID{Namespace: o.Namespace}))
	}
	if err != nil {
		return nil, unchanged(err)
	}
	return &reading{Namespace: namespaceOf(o.Namespace, snapshot.Ledgers), snapshot: snapshot, now: time.Now()}, nil
}

// stateOf returns what the engine would see of a function, with its ledger as it is planned.
func (r *reading) stateOf(ctx context.Context, f *Function) (rollout.State, error) {
	s, err := r.snapshot.StateOf(ctx, f.ID)
	s.Ledger = f.Ledger
	return s, err
}

// rehearse finds what would keep a request from being carried out, while nothing has been changed.
func (o Operator) rehearse(ctx context.Context, r *reading, p plan) (canGoOn bool, _ error) {
	canGoOn = true
	for _, f := range p.functions {
		live := r.snapshot.Object(f.ID)
		switch {
		case !f.RemovedAt.IsZero():
			return false, fmt.Errorf("%s is being removed; to keep it, deploy it again", f.Name)
		case f.isFollowed() && live == nil:
			return false, fmt.Errorf("the controller has run %s, and its FissionRollout is gone, or you may not list "+
				"those; deploy it again, or ask for that right", f.Name)
		case !f.isFollowed() && live != nil:
			return false, fmt.Errorf("%s has a FissionRollout that no controller has picked up; start that with "+
				"`kubectl apply -k deploy/rollout`", f.Name)
		case f.isFollowed():
			continue
		}
		s, err := r.stateOf(ctx, f)
		if s.IsFromLedger = true; err == nil {
			s, err = s.Resolved()
		}
		if errors.Is(err, rollout.ErrNeedsProject) {
			canGoOn, err = false, nil
		} else if err == nil {
			err = o.rehearseEngine(ctx, s)
		}
		if err != nil {
			return false, err
		}
	}
	if len(p.edited) == 1 { // then the write itself is all or nothing
		return canGoOn, nil
	}
	for _, f := range p.edited {
		if err := o.Client.TryReplace(ctx, f.stored, f.Data().Object(f.stored.ID())); err != nil {
			return false, err
		}
	}
	return canGoOn, nil
}

// rehearseEngine has the server try what the engine will write here, with the rights of whoever runs the command.
func (o Operator) rehearseEngine(ctx context.Context, s rollout.State) error {
	if len(s.Triggers) > 0 {
		if err := o.Client.TryReplace(ctx, s.Triggers[0], s.Triggers[0].Object); err != nil && !kubeapi.IsRace(err) {
			return err
		}
	}
	release := s.Wanted[0]
	if slices.ContainsFunc(s.Functions, release.Matches) && !s.Ledger.Request.IsRetry {
		return nil
	}
	if _, err := o.Client.Create(ctx, release.Function, metav1.DryRunAll); err != nil && !kubeapi.IsRace(err) {
		return err
	}
	if !o.Engine.Checks(release.Function) {
		return nil
	}
	if err := o.ProberFor(o.Client).Reach(ctx, s.Rollout); err != nil {
		return fmt.Errorf("%w; or pass --no-check", err)
	}
	return nil
}

func (o Operator) write(ctx context.Context, r *reading, p plan) error {
	for i, f := range p.edited {
		_, err := o.Client.Replace(ctx, f.stored, f.Data().Object(f.stored.ID()))
		switch {
		case err == nil:
		case kubeapi.IsRace(err):
			return err
		case i == 0 && (apierrors.IsForbidden(err) || apierrors.IsInvalid(err)):
			return unchanged(err)
		default:
			return fmt.Errorf("%w; run this again to finish it", err)
		}
	}
	for i, f := range p.retried {
		annotations := map[string]*string{api.AnnotationRetry: new(r.now.UTC().Format(time.RFC3339Nano))}
		_, err := o.Client.Merge(ctx, f.ID, kubeapi.Change{Metadata: kubeapi.ChangedMetadata{Annotations: annotations}})
		if i == 0 && apierrors.IsForbidden(err) {
			return unchanged(err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (o Operator) await(ctx context.Context, p plan) error {
	var resumed []apply.Resumed
	for _, f := range p.functions {
		resumed = append(resumed, apply.Resumed{
			ID: f.ID, Wanted: f.Wanted.Digest, IsFollowed: f.isFollowed(), LeavesObserving: !p.isRollback,
		})
	}
	return apply.Resume(ctx, o.Client, resumed, o.Options)
}

// Project returns a function as a project of its own, for the commands that look at one.
func Project(ctx context.Context, c *kubeapi.Client, namespace, name string) (*apply.Project, error) {
	r, err := Operator{Client: c, Namespace: namespace}.read(ctx)
	if err != nil {
		return nil, err
	}
	f, err := r.Find(name)
	if err != nil {
		return nil, err
	}
	var found *api.FissionRollout
	if live := r.snapshot.Object(f.ID); live != nil {
		found, err = api.Decode(live.Object)
	} else {
		var s rollout.State
		s, err = r.stateOf(ctx, f)
		found = s.RolloutFor(f.releaseOf(cmp.Or(f.Serving(), f.candidate())))
	}
	if err == nil && !node.IsMap(found.Spec.Function.Node) {
		err = fmt.Errorf("%s has no release; deploy one", f.Name)
	}
	return &apply.Project{Rollouts: []*api.FissionRollout{found}, Namespaces: []string{namespace}}, err
}
