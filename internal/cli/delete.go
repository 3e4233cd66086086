package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fission-krm/fission-krm/internal/cluster/apply"
	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
)

func (a *app) deleteCommand() *cobra.Command {
	var f projectFlags
	var target kubeapi.Target
	var opts apply.Options
	cmd := &cobra.Command{
		Use:   "delete [PATH]",
		Short: "Remove a project or a preview from the cluster",
		Long: `Remove a project or a preview from the cluster.

Triggers go first, and Functions once their requests have had time to end. Older
releases go too. What another project or a preview still uses stays, as do Secrets,
ConfigMaps and all else that is not Fission's and was not generated. If Flux or Argo CD
still declares the project, it refuses.`,
		Example: "  fission-krm delete --preview pr-12\n  fission-krm delete --overlay staging --dry-run",
		RunE: a.run(func(ctx context.Context, args []string) error {
			client, result, err := a.connectAndRender(ctx, target, args, f)
			if err != nil {
				return err
			}
			board, hasFound := a.newBoard(opts.DryRun), false
			opts.Progress, opts.Report = board.show, func(e kubeapi.Event) {
				hasFound = true
				board.report(e)
			}
			opts.Routers = routers()
			err = apply.Delete(ctx, client, result.Objects, opts)
			if err == nil && !hasFound {
				a.logf("nothing of it is deployed")
			}
			return err
		}),
	}
	f.register(cmd)
	addTarget(cmd, &target)
	cmd.Flags().BoolVar(&opts.DryRun, "dry-run", false, "only say what would be deleted")
	addCare(cmd, &opts.Engine.Care, rollout.Unawaited, "no-wait-for-pods", "do not wait for requests to end")
	return cmd
}
