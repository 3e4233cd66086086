package apply

import (
	"context"
	"fmt"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/preview"
)

// Delete removes a project or a preview: all that its generators have made, in any release, and its hand-written
// Fission objects. What another object still refers to stays, and so do Secrets and the other kinds that may hold data.
func Delete(ctx context.Context, c *kubeapi.Client, objects []fission.Object, opts Options) error {
	opts.Prune = true
	r, err := newRun(ctx, c, objects, opts)
	if err != nil {
		return err
	}
	defer r.engine.Close()
	l := r.newLeftovers()
	for _, o := range r.Objects {
		l.isAlsoOurs[o.ID()] = o.IsFission()
		if !o.IsFission() && preview.Owner(o) == "" {
			r.report(kubeapi.Event{
				ID: o.ID(), Action: kubeapi.Kept,
				Reason: "it is not one of Fission's kinds; `kubectl delete` removes it",
			})
		}
	}
	for _, wanted := range r.Rollouts {
		l.isAlsoOurs[wanted.ID()] = true
		l.isAlsoOurs[rollout.NewRelease(wanted, wanted.Spec.Release).Copy.ID()] = true
	}
	if err := l.checkNoneIsDeclared(ctx); err != nil {
		return err
	}
	return r.inTurn(ctx, l.prune)
}

func (l leftovers) checkNoneIsDeclared(ctx context.Context) error {
	all, err := l.read(ctx)
	if err != nil {
		return err
	}
	deployers, err := l.client.ReadDeployers(ctx)
	if kubeapi.IgnoreForbidden(err) != nil {
		return err
	}
	for _, o := range all {
		switch {
		case !l.has(o):
		case deployers == nil && o.IsFromGit():
			l.report(kubeapi.Event{ID: o.ID(), Action: kubeapi.Kept,
				Reason: o.Deployer() + " has applied it, and will create it again if it still declares it; you " +
					"lack the right to see whether it does"})
			return nil
		case deployers != nil && deployers.Holders[o.ID()] != "":
			return fmt.Errorf("%s is declared by %s, which would create it again; delete that first, "+
				"and then run this again for what it leaves behind", o.ID(), deployers.Holders[o.ID()])
		}
	}
	return nil
}
