// Package apply deploys a project from the command line. It applies the plain objects itself, and runs the engine for
// each function, unless the cluster has a FissionRollout for that: then it updates the rollout, and follows it.
//
// All that it must remember is in the cluster, so it can be killed at any point and run again.
package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/driver"
	"github.com/fission-krm/fission-krm/internal/engine/probe"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/specs"
)

// DefaultTimeout is how long a run waits while nothing happens.
const DefaultTimeout = 15 * time.Minute

// Options adjust Run and Delete. Report and Progress must be set.
type Options struct {
	// Engine has what is left to the caller of the engine's options.
	Engine rollout.Options
	// Prune deletes what these generators made earlier in these namespaces, and no longer make.
	Prune bool
	// DryRun has the server check every object, and changes nothing.
	DryRun bool
	// ForceConflicts takes over what another tool or generator has set.
	ForceConflicts bool
	// Commit is the one that is deployed, if that is known.
	Commit string
	// Rollout is that of the config.
	Rollout config.Rollout
	// Routers must come from NewRouters, unless there is a Prober.
	Routers Routers
	// Prober, if set, replaces the one that goes through Routers.
	Prober driver.Prober
	// Timeout replaces DefaultTimeout, and SettleTime is as in probe.Prober.
	Timeout, SettleTime time.Duration
	// Report is told of each event, and Progress of all that is still under way.
	Report   func(kubeapi.Event)
	Progress func([]Pending)
	// Conclude, if set, is told of the project's functions at the end of a run that has got as far as changing them.
	Conclude func([]fission.ID)
}

// ProberFor returns the Prober, or else one that goes through the Routers.
func (o Options) ProberFor(c *kubeapi.Client) driver.Prober {
	if o.Prober != nil {
		return o.Prober
	}
	return probe.Cluster{
		Client: c, SendsNoRequest: o.Engine.Care != rollout.Checked, SettleTime: o.SettleTime,
		Timeout: min(cmp.Or(o.Timeout, DefaultTimeout), probe.DefaultTimeout),
		Router: func(ctx context.Context, of *api.FissionRollout) (*probe.Router, string, error) {
			installations, err := c.Installations(ctx)
			if err != nil {
				return nil, "", err
			}
			return o.Routers.Of(ctx, c, installations, of)
		},
	}
}

// Pending is something that is waited for.
type Pending struct{ Name, Phase, Message string }

// run is one call of Run or Delete.
type run struct {
	Options
	*Project
	client        *kubeapi.Client
	installations kubeapi.Installations
	// items are the plain objects, in the order to apply them.
	items   []*item
	desired map[fission.ID]*item
	tracks  []*track
	turn    *kubeapi.Turn
	// hasLostTurn means that another run has taken over.
	hasLostTurn atomic.Bool
	// isAlsoOurs has what is the project's own although no generator has made it.
	isAlsoOurs map[fission.ID]bool
	scope      driver.Scope
	engine     *engine
	telling    sync.Mutex
}

func newRun(ctx context.Context, c *kubeapi.Client, objects []fission.Object, opts Options) (_ *run, err error) {
	opts.Timeout = cmp.Or(opts.Timeout, DefaultTimeout)
	r := &run{Options: opts, client: c, desired: map[fission.ID]*item{}, isAlsoOurs: map[fission.ID]bool{}}
	if r.Project, err = NewProject(objects, c.Namespace, opts.Rollout); err != nil {
		return nil, err
	}
	isUnnamed := func(o fission.Object) bool { return o.Generator() == specs.Unnamed }
	if opts.Prune && slices.ContainsFunc(objects, isUnnamed) {
		return nil, errors.New("these specs have no DeploymentConfig with a uid, so their objects cannot be told " +
			"from another project's, to delete them; `fission-krm init` gives them a name")
	}
	r.Prober = r.ProberFor(c)
	r.installations, err = c.Installations(ctx)
	r.scope = driver.Scope{Namespaces: r.Namespaces, Installations: r.installations}
	r.startEngine()
	return r, err
}

// Run deploys the objects. The server checks every one before any is changed. A function that fails keeps its old
// release, and holds back no other.
func Run(ctx context.Context, c *kubeapi.Client, objects []fission.Object, opts Options) error {
	r, err := newRun(ctx, c, objects, opts)
	if err == nil {
		err = r.installations.CheckWatched(r.Namespaces...)
	}
	if err != nil {
		return err
	}
	return r.inTurn(ctx, func(ctx context.Context) error {
		defer r.engine.Close()
		if err := r.prepare(ctx); err != nil {
			return err
		}
		if err := r.applyItems(ctx, func(it *item) bool { return !it.isLate() }); err != nil {
			return err
		}
		defer r.conclude()
		if err := r.rollOut(ctx); err != nil {
			return err
		}
		if err := r.applyItems(ctx, (*item).isLate); err != nil {
			return err
		}
		return r.prune(ctx)
	})
}

func (r *run) conclude() {
	var ids []fission.ID
	for _, t := range r.tracks {
		ids = append(ids, t.ID())
	}
	if r.Conclude != nil && !r.DryRun {
		r.Conclude(ids)
	}
}

// inTurn does some work while no other run of this project does.
func (r *run) inTurn(ctx context.Context, work func(context.Context) error) error {
	if r.DryRun || len(r.Namespaces) == 0 {
		return work(ctx)
	}
	turn, err := r.client.TakeTurn(ctx, slices.Min(r.Namespaces), r.leaseName(), func(holder string) {
		r.Progress([]Pending{{"apply", "Waiting", "another run has its turn: " + holder}})
	})
	switch {
	case apierrors.IsNotFound(err): // the namespace is yet to be made, so nothing in it serves
		return work(ctx)
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w; two runs take turns by a Lease, so allow get, create, patch and delete on leases", err)
	case err != nil:
		return err
	}
	r.turn = turn
	working, stop := context.WithCancel(ctx)
	defer stop()
	holding, giveUp := context.WithCancel(context.WithoutCancel(ctx)) // a run that is interrupted has work left
	held := make(chan error)
	go func() {
		err := turn.Hold(holding)
		r.hasLostTurn.Store(true)
		stop()
		held <- err
	}()
	err = work(working)
	giveUp()
	return cmp.Or(<-held, err)
}

func (r *run) report(e kubeapi.Event) {
	r.telling.Lock()
	defer r.telling.Unlock()
	r.Report(e)
}
