package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/delivery/publish"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/project/promote"
	"github.com/fission-krm/fission-krm/internal/render"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/git"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

type promoteFlags struct {
	promote.Options
	verifyFlags
	target                          kubeapi.Target
	requirePublished, noPin, dryRun bool
}

func (a *app) promoteCommand() *cobra.Command {
	var f promoteFlags
	var weight int
	cmd := &cobra.Command{
		Use:   "promote [PATH] --from OVERLAY --to OVERLAY",
		Short: "Move a release, or some of its functions, into an overlay's lock",
		Long: `Move a release, or some of its functions, into an overlay's lock.

If the --from overlay has a lock, the release is taken from that, and otherwise from
the working tree. An overlay with a lock reads no source, so it stays as it is until
the next promote. Each change is printed. Commit the lock to deploy it.

With --verify, or promotion.verify in the --to overlay, each function that moves must
serve in the --from overlay's cluster, have passed, and have soaked. The lock then gets
the build that ran and the digest of its image, so nothing is built again.

Archives for the store are published and pinned there. Each overlay's cluster is that
of its context, or else that of --context.`,
		Example: `  fission-krm promote --from staging --to prod --verify --dry-run
  fission-krm promote --from dev --to prod --only orders
  fission-krm promote --from staging --to prod --weight 10`,
		Args: cobra.MaximumNArgs(1),
	}
	cmd.RunE = a.run(func(ctx context.Context, args []string) error {
		f.Weight = &weight
		switch {
		case f.To == "" || f.From == "" && weight != 0:
			return usagef("--from and --to must each name an overlay")
		case weight < 0 || weight > 100:
			return usagef("--weight is a percentage, from 0 to 100")
		case cmd.Flags().Changed("only") && len(f.Only) == 0: // as from a variable that is not set
			return usagef("--only names no function; leave it out to promote all")
		}
		return a.promote(ctx, pathArg(args), f)
	})
	flags := cmd.Flags()
	flags.StringVar(&f.From, "from", "", "the overlay whose release to take")
	flags.StringVar(&f.To, "to", "", "the overlay whose lock to write")
	flags.StringSliceVar(&f.Only, "only", nil, "move only these functions, and leave the others as they are")
	flags.IntVar(&weight, "weight", 100, "the percentage of requests for changed functions; 0 ends a canary")
	flags.BoolVar(&f.Force, "force", false, "also undo what was promoted from elsewhere, such as a hotfix")
	flags.BoolVar(&f.dryRun, "dry-run", false, "print the changes, and write and upload nothing")
	flags.BoolVar(&f.noPin, "no-pin", false, "leave the store alone; gc --store may then remove what is not deployed")
	f.registerVerifyFlags(cmd)
	addRequirePublished(cmd, &f.requirePublished)
	addTarget(cmd, &f.target)
	completeOverlay(cmd, "from")
	completeOverlay(cmd, "to")
	return cmd
}

func (a *app) promote(ctx context.Context, path string, f promoteFlags) error {
	generators, err := render.Generators(path)
	if err != nil {
		return err
	}
	if len(generators) > 1 {
		return fmt.Errorf("the file holds %d configs, and promote takes one; give each a file of its own",
			len(generators))
	}
	g, repository := generators[0], git.Around(path)
	f.Commit = repository.Commit(ctx, promote.Locks(g))
	f.Contains = func(commit, ancestor string) (bool, bool) { return repository.Contains(ctx, commit, ancestor) }
	if err := f.checkAllTakeEffect(g); err != nil {
		return err
	}
	if !f.verifies(g) {
		p, err := promote.Plan(ctx, g, f.Options)
		if err != nil {
			return err
		}
		return a.carryOut(ctx, g, p, f)
	}
	if f.Scratch, err = os.MkdirTemp("", "fission-krm-"); err != nil {
		return err
	}
	defer os.RemoveAll(f.Scratch)
	p, err := a.planVerified(ctx, path, g, f)
	if f.ifSoaked && errors.Is(err, promote.ErrTooEarly) {
		a.logf("%v", err)
		return nil
	} else if err != nil {
		return err
	}
	return a.carryOut(ctx, g, p, f)
}

// carryOut prints a promotion, and unless it is a dry run, places its archives and writes its lock.
func (a *app) carryOut(ctx context.Context, g *pipeline.Generator, p *promote.Promotion, f promoteFlags) error {
	if !f.dryRun {
		storeOf := func(overlay string) storeWay {
			required := func() (string, error) { return "", f.checkContext(g) }
			return throughCluster(ctx, f.clusterOf(g.Config.Spec.Overlays[overlay]), required)
		}
		opts := publish.Options{ReachStore: storeOf(f.To), ReachSourceStore: storeOf(f.From)}
		if err := a.placeArchives(ctx, p, f, opts); err != nil {
			return err
		}
	}
	a.report(p.Diagnostics)
	if err := a.print(changeTable(p.Changes)); err != nil {
		return err
	}
	if len(p.Rebuilt) > 0 {
		a.logf("info: %s will build %s again; --verify takes the build that ran in %s", f.To,
			text.List(p.Rebuilt), f.From)
	}
	if f.dryRun {
		a.logf("%s; %s was not written (dry run)", text.Count(len(p.Changes), "change"), g.Root.Display(p.Path))
		return nil
	}
	if err := a.writeLock(ctx, g, p); err != nil {
		return err
	}
	if !f.requirePublished && slices.ContainsFunc(p.Packages, func(p model.Package) bool {
		return p.Delivery != config.Literal && (f.noPin || p.Delivery != config.Store)
	}) {
		a.logf("info: the lock refers to remote archives; "+
			"run `fission-krm publish --overlay %s` before the source changes, unless that is done", f.From)
	}
	return nil
}

func changeTable(changes []promote.Change) []byte {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, c := range changes {
		fmt.Fprintln(table, strings.TrimSuffix(c.Action+"\t"+c.Subject+"\t"+c.Detail, "\t"))
	}
	_ = table.Flush() // a Builder never fails
	return []byte(text.Visible(out.String()))
}

// placeArchives makes sure of a new lock's archives before the lock is written.
func (a *app) placeArchives(ctx context.Context, p *promote.Promotion, f promoteFlags, opts publish.Options) error {
	if f.noPin { // which leaves the store of another cluster alone too
		p.Copies = slices.DeleteFunc(p.Copies, func(c model.Copy) bool { return c.From.URL == c.To.Reference })
	}
	if f.noPin && slices.ContainsFunc(p.Copies, func(c model.Copy) bool { return c.To.Delivery == config.Store }) {
		return fmt.Errorf("archives must be copied into the store for %s; leave out --no-pin", f.To)
	}
	_, err := a.upload(opts, func(opts publish.Options) ([]publish.Outcome, error) {
		return publish.Copy(ctx, p.Copies, opts)
	})
	if err != nil {
		return errors.Join(err, fmt.Errorf("the lock was not written, as its archives could not be copied to where "+
			"the delivery of %s says", f.To))
	}
	if f.requirePublished {
		err = publish.Require(ctx, fission.View(p.Objects), p.Packages)
	}
	if err != nil || f.noPin {
		return err
	}
	return a.pin(ctx, p, opts)
}

// pin puts a new lock's archives in the store for good.
func (a *app) pin(ctx context.Context, p *promote.Promotion, opts publish.Options) error {
	_, err := a.publish(ctx, forStore(p.Packages), opts)
	if err == nil {
		err = publish.Pin(ctx, fission.View(p.Objects), opts)
	}
	if err != nil {
		return errors.Join(err, errors.New("the lock was not written, as its archives could not be pinned in the "+
			"store; to write it anyway, pass --no-pin"))
	}
	return nil
}

func (a *app) writeLock(ctx context.Context, g *pipeline.Generator, p *promote.Promotion) error {
	changed, err := promote.WriteLock(ctx, g.Root, p)
	switch {
	case err != nil:
		return err
	case changed:
		a.logf("wrote %s", g.Root.Display(p.Path))
	default:
		a.logf("%s is up to date", g.Root.Display(p.Path))
	}
	return nil
}
