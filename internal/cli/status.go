package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/cluster/status"
	"github.com/fission-krm/fission-krm/internal/delivery/publish"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/git"
)

func (a *app) statusCommand() *cobra.Command {
	var f projectFlags
	var target kubeapi.Target
	var all bool
	output := "text"
	cmd := &cobra.Command{
		Use:   "status [PATH]",
		Short: "Show whether the cluster runs this project, and what stalls it",
		Long: `Show whether the cluster runs this project, and what stalls it.

For each function it shows the phase of its last release, the share of requests that
fail, restarts and triggers, and each problem with its fix. It changes nothing.
The exit code is 1 unless all is deployed and healthy.

It needs list on Fission's kinds. To see everything it also needs list on pods, and on
Deployments and HTTPTriggers in all namespaces, and a port-forward to the router and
the store. It prints what it could not check.

JSON has healthy, unchecked[], problems[] (reason, message, fix, log), and functions[]:
name, namespace, object, state, phase, build, weight, restarts, traffic (requests,
failed), triggers[] and problems[].`,
		Example: "  fission-krm status --overlay prod\n  fission-krm status --preview pr-12 --output json",
		RunE: a.run(func(ctx context.Context, args []string) error {
			cluster, result, err := a.openCluster(ctx, target, args, f)
			if err != nil {
				return err
			}
			opts := publish.Options{Timeout: 10 * time.Second, ReachStore: throughCluster(ctx, target, result.Context)}
			found, err := cluster.Status(ctx, status.Options{
				NeedsController: result.NeedsController(), IsPushed: git.Around(pathArg(args)).IsPushed(ctx),
				TargetFlags: targetFlags(target),
				ProbeArchive: func(ctx context.Context, archive fission.Remote) (bool, error) {
					return publish.Probe(ctx, archive, opts)
				},
			})
			switch {
			case err != nil:
			case output == "json":
				err = printJSON(a, found)
			default:
				err = a.print([]byte(status.Text(found, all)))
			}
			if err == nil && !found.Healthy {
				return errDiffers
			}
			return err
		}),
	}
	f.register(cmd)
	addTarget(cmd, &target)
	cmd.Flags().BoolVar(&all, "all", false, "list every function and whole logs, however long that gets")
	addChoice(cmd, &output, "output", "the format", "text", "json")
	return cmd
}
