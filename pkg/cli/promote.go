package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fission-krm/fission-krm/internal/feature/projectfile"

	"github.com/spf13/cobra"

	"github.com/fission-krm/fission-krm/pkg/cluster"
	"github.com/fission-krm/fission-krm/pkg/config"
	"github.com/fission-krm/fission-krm/pkg/fission"
	"github.com/fission-krm/fission-krm/pkg/generate"
	"github.com/fission-krm/fission-krm/pkg/publish"
	"github.com/fission-krm/fission-krm/pkg/render"
)

func (a *app) promoteCommand() *cobra.Command {
	var from, to string
	var requirePublished, noPin bool
	var target cluster.Target
	cmd := &cobra.Command{
		Use:   "promote [PATH] --from OVERLAY --to OVERLAY",
		Short: "Write an overlay's lock from another overlay's release",
		Long: `Write an overlay's lock from another overlay's release.

The release is the first overlay's own lock if it has one, and otherwise the
working tree. A locked overlay reads no source, so it stays put while the others move.
Archives for the store are published and pinned there, through the kube context.`,
		Example: "  fission-krm promote --from staging --to prod",
		Args:    cobra.MaximumNArgs(1),
		RunE: a.run(func(ctx context.Context, args []string) error {
			if from == "" || to == "" {
				return usagef("--from and --to must each name an overlay")
			}
			generators, err := render.Generators(pathArg(args))
			if err != nil {
				return err
			}
			if len(generators) > 1 {
				return fmt.Errorf("the file holds %d configs, and promote takes one; give each a file of its own",
					len(generators))
			}
			p, err := generators[0].Promote(ctx, from, to)
			if err == nil && requirePublished {
				err = publish.Require(ctx, fission.View(p.Objects), p.Packages)
			}
			if err == nil && !noPin {
				required := func() (string, error) { return generators[0].Config.Spec.Overlays[to].Context, nil }
				err = a.pin(ctx, p, publish.Options{ReachStore: throughCluster(target, required)})
			}
			if err != nil {
				return err
			}
			a.report(p.Diagnostics)
			if err := a.writeLock(generators[0], p); err != nil {
				return err
			}
			if !requirePublished && slices.ContainsFunc(p.Packages, func(p generate.Package) bool {
				return p.Delivery != config.Literal && (noPin || p.Delivery != config.Store)
			}) {
				a.logf("info: the lock refers to remote archives; "+
					"run `fission-krm publish --overlay %s` before the source changes, unless that is done", from)
			}
			return nil
		}),
	}
	cmd.Flags().StringVar(&from, "from", "", "the overlay whose release to take")
	cmd.Flags().StringVar(&to, "to", "", "the overlay whose lock to write")
	addRequirePublished(cmd, &requirePublished)
	addTarget(cmd, &target)
	cmd.Flags().BoolVar(&noPin, "no-pin", false, "leave the store alone; gc --store may then remove what is not "+
		"deployed")
	completeOverlay(cmd, "from")
	completeOverlay(cmd, "to")
	return cmd
}

// pin puts a new lock's archives in the store for good.
func (a *app) pin(ctx context.Context, p *generate.Promotion, opts publish.Options) error {
	_, err := a.publish(ctx, forStore(p.Packages), opts)
	if err == nil {
		err = publish.Pin(ctx, fission.View(p.Objects), opts)
	}
	if err != nil {
		return errors.Join(err, errors.New("the lock was not written, as its archives could not be pinned in the "+
			"store; "+
			"to write it anyway, pass --no-pin"))
	}
	return nil
}

func (a *app) writeLock(g *generate.Generator, p *generate.Promotion) error {
	switch changed, err := projectfile.WriteLock(g.Root, p); {
	case err != nil:
		return err
	case changed:
		a.logf("wrote %s", g.Root.Display(p.Path))
	default:
		a.logf("%s is up to date", g.Root.Display(p.Path))
	}
	return nil
}
