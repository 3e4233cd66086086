package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/fission-krm/fission-krm/internal/cluster"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/publish"
	"github.com/fission-krm/fission-krm/internal/render"
	"github.com/fission-krm/fission-krm/internal/text"
)

func addTarget(cmd *cobra.Command, t *cluster.Target) {
	cmd.Flags().StringVar(&t.Kubeconfig, "kubeconfig", "", "the kubeconfig file, in place of KUBECONFIG")
	cmd.Flags().StringVar(&t.Context, "context", "", "the kube context, in place of the current one")
}

// renderFor renders a project for a cluster, and fails if its overlay is for another.
func (a *app) renderFor(
	ctx context.Context, client *cluster.Client, args []string, f projectFlags,
) (*render.Result, error) {
	f.HostNamespace, f.IsForCluster = client.Namespace, true
	result, err := a.render(ctx, args, f)
	if err != nil {
		return nil, err
	}
	required, err := result.Context()
	if err != nil {
		return nil, err
	}
	return result, client.Require(required)
}

func (a *app) connectAndRender(
	ctx context.Context, target cluster.Target, args []string, f projectFlags,
) (*cluster.Client, *render.Result, error) {
	client, err := cluster.Connect(target)
	if err != nil {
		return nil, nil, err
	}
	result, err := a.renderFor(ctx, client, args, f)
	return client, result, err
}

func (a *app) applyCommand() *cobra.Command {
	var f renderFlags
	var target cluster.Target
	var opts cluster.ApplyOptions
	var noCheck bool
	cmd := &cobra.Command{
		Use:   "apply [PATH]",
		Short: "Publish, then apply in stages, waiting for builds and checks",
		Long: `Publish, then apply in stages, waiting for builds and checks.

Environments and Packages go first. Functions follow once every Package is built,
and triggers once the new code has loaded and passed its check. A failure prints
its log and leaves the old code serving.
It is safe to run again after any failure or kill.`,
		Example: "  fission-krm apply --overlay prod --context prod-cluster --prune",
		RunE: a.run(func(ctx context.Context, args []string) error {
			if opts.Timeout <= 0 {
				return usagef("--timeout must be above zero")
			}
			client, result, err := a.connectAndRender(ctx, target, args, f.projectFlags)
			if err == nil && !opts.DryRun {
				publishing := publish.Options{ReachStore: throughCluster(target, result.Context)}
				err = a.publishFirst(ctx, result, publishing, f)
			}
			if err != nil {
				return err
			}
			opts.CheckMode, opts.Router = checkMode(result.Rollout(), noCheck), routerOf(result.Rollout())
			defer a.showProgress(&opts)()
			return client.Apply(ctx, result.Objects, opts)
		}),
	}
	f.register(cmd)
	addTarget(cmd, &target)
	f.addPublishedFlags(cmd)
	cmd.Flags().BoolVar(&noCheck, "no-check", false, "move traffic without loading and checking new code first")
	cmd.Flags().BoolVar(&opts.Prune, "prune", false, "delete what this generator made earlier, and no longer makes")
	cmd.Flags().BoolVar(&opts.DryRun, "dry-run", false,
		"have the server check everything, and upload and change nothing")
	cmd.Flags().BoolVar(&opts.ForceConflicts, "force-conflicts", false, "take over fields that another tool has set")
	cmd.Flags().BoolVar(&opts.SkipPods, "no-wait-for-pods", false,
		"do not wait for new pods, for their images, or for requests to old ones")
	cmd.Flags().DurationVar(&opts.Timeout, "timeout", cluster.DefaultTimeout,
		"how long to wait for builds, and again for pods")
	return cmd
}

// showProgress has a rollout's events and waits printed, and returns what to call at its end.
func (a *app) showProgress(opts *cluster.ApplyOptions) (done func()) {
	status := a.newStatusLine()
	opts.Report = func(e cluster.Event) {
		status.clear()
		line := fmt.Sprintf("%s %s", e.ID, e.Action)
		if e.Reason != "" {
			line += ": " + e.Reason
		}
		if opts.DryRun {
			line += " (dry run)"
		}
		a.logf("%s", line)
	}
	opts.Warn = func(message string) {
		status.clear()
		a.logf("warning: %s", message)
	}
	opts.Waiting = func(what string, pending []fission.ID) {
		names := make([]string, len(pending))
		for i, id := range pending {
			names[i] = id.Name
		}
		status.show("waiting for %s, %d to go: %s", what, len(pending), text.List(names))
	}
	return status.clear
}
