package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fission-krm/fission-krm/internal/cluster/apply"
	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/delivery/publish"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render"
	"github.com/fission-krm/fission-krm/internal/render/git"
)

type applyFlags struct {
	renderFlags
	apply.Options
	watch bool
	// path is that of the project.
	path string
}

func (a *app) applyCommand() *cobra.Command {
	var f applyFlags
	cmd := &cobra.Command{
		Use:   "apply [PATH]",
		Short: "Publish, then roll each function out",
		Long: `Publish, then roll each function out.

A function's new release is built, loaded, checked and warmed before it gets any
traffic, and loses that again if it fails requests. A failure prints its cause and
leaves the old code serving. It needs nothing of ours in the cluster, and is safe to
run again after any failure or kill.`,
		Example: "  fission-krm apply --overlay prod --context prod-cluster --prune\n  fission-krm apply --watch",
		RunE: a.run(func(ctx context.Context, args []string) error {
			if f.Timeout <= 0 {
				return usagef("--timeout must be above zero")
			}
			client, err := kubeapi.Connect(f.target)
			if err != nil {
				return err
			}
			f.Routers, f.path = routers(), pathArg(args)
			if f.watch {
				return a.watch(ctx, client, args, f)
			}
			result, err := a.renderFor(ctx, client, args, f.projectFlags)
			if err != nil {
				return err
			}
			return a.apply(ctx, client, result, f)
		}),
	}
	f.register(cmd)
	addTarget(cmd, &f.target)
	f.addPublishedFlags(cmd)
	flags := cmd.Flags()
	addCare(cmd, &f.Engine.Care, rollout.Unchecked, "no-check",
		"move traffic without checking new code, and do not judge it")
	flags.BoolVar(&f.Prune, "prune", false, "delete what this generator made earlier, and no longer makes")
	flags.BoolVar(&f.DryRun, "dry-run", false, "have the server check everything, and upload and change nothing")
	flags.BoolVar(&f.ForceConflicts, "force-conflicts", false, "take over what another tool has set")
	addCare(cmd, &f.Engine.Care, rollout.Unawaited, "no-wait-for-pods",
		"as --no-check, and do not wait for new pods or for requests to old ones")
	flags.BoolVar(&f.watch, "watch", false, "deploy each save, and show the logs, until Ctrl-C")
	flags.DurationVar(&f.Timeout, "timeout", apply.DefaultTimeout, "how long to wait while nothing happens")
	exclusive(cmd, "watch", "dry-run")
	return cmd
}

func (a *app) apply(ctx context.Context, client *kubeapi.Client, result *render.Result, f applyFlags) error {
	if !f.DryRun {
		publishing := publish.Options{ReachStore: throughCluster(ctx, f.target, result.Context)}
		if err := a.publishFirst(ctx, result, publishing, f.renderFlags); err != nil {
			return err
		}
	}
	opts := f.Options
	opts.Rollout, opts.Commit = result.Rollout(), git.Around(f.path).Commit(ctx, nil)
	opts.Conclude = func(ids []fission.ID) { a.conclude(ctx, client, f.target, ids...) }
	if opts.Rollout.IsOff() {
		opts.Engine.Care = max(opts.Engine.Care, rollout.Unchecked)
	}
	board := a.newBoard(opts.DryRun)
	opts.Report, opts.Progress = board.report, board.show
	if f.watch {
		opts.Report = func(e kubeapi.Event) {
			if e.Action != kubeapi.Unchanged {
				board.report(e)
			}
		}
	}
	return apply.Run(ctx, client, result.Objects, opts)
}
