package cli

import (
	"cmp"
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fission-krm/fission-krm/internal/checks"
	"github.com/fission-krm/fission-krm/internal/cluster"
	"github.com/fission-krm/fission-krm/internal/config"
)

// routerOf takes the two variables that Fission's CLI does.
func routerOf(rollout config.Rollout) cluster.Router {
	return cluster.Router{
		URL: os.Getenv("FISSION_ROUTER_URL"), Service: rollout.Router, Token: os.Getenv("FISSION_AUTH_TOKEN"),
	}
}

func checkMode(rollout config.Rollout, noCheck bool) cluster.CheckMode {
	switch {
	case noCheck || rollout.Check != nil && !*rollout.Check:
		return cluster.CheckSkipped
	case rollout.IsChecked():
		return cluster.CheckRequired
	}
	return cluster.CheckIfPossible
}

func (a *app) logEvent(e cluster.Event) {
	a.logf("%s %s%s", e.ID, e.Action, strings.TrimSuffix(": "+e.Reason, ": "))
}

func (a *app) checkCommand() *cobra.Command {
	var f projectFlags
	var target cluster.Target
	var create bool
	opts := cluster.CheckOptions{Report: a.logEvent}
	cmd := &cobra.Command{
		Use:   "check [PATH]",
		Short: "Load, warm and check the functions that are deployed",
		Long: `Load, warm and check the functions that are deployed.

Each function passes when its code has loaded in a pod, and has answered its own
check if it has one. Requests go to Fission's router through the API server, or to
FISSION_ROUTER_URL, with FISSION_AUTH_TOKEN if that is set.`,
		Example: "  fission-krm check --overlay prod",
		RunE: a.run(func(ctx context.Context, args []string) error {
			if opts.Timeout <= 0 {
				return usagef("--timeout must be above zero")
			}
			client, result, err := a.connectAndRender(ctx, target, args, f)
			if err != nil {
				return err
			}
			opts.Router = routerOf(result.Rollout())
			if create {
				return client.Warm(ctx, result.Objects, opts)
			}
			return client.Check(ctx, result.Objects, opts)
		}),
	}
	f.register(cmd)
	addTarget(cmd, &target)
	cmd.Flags().BoolVar(&create, "create", false,
		"create and warm the hashed poolmgr Functions that a deployer is about to move to")
	cmd.Flags().DurationVar(&opts.Timeout, "timeout", cluster.DefaultLoadTimeout,
		"how long one function may take to load")
	return cmd
}

// jobCommand holds what the Jobs of a checked rollout run.
func (a *app) jobCommand() *cobra.Command {
	opts := cluster.JobOptions{CheckOptions: cluster.CheckOptions{Report: a.logEvent}}
	var router string
	cmd := &cobra.Command{
		Use: "job check|sweep", Short: "The commands of the Jobs that rollout.check adds", Hidden: true,
		Args: cobra.MinimumNArgs(1),
		RunE: a.run(func(ctx context.Context, args []string) error {
			client, err := cluster.Connect(cluster.Target{})
			switch {
			case err != nil:
				return err
			case args[0] == checks.JobSweep:
				return client.RunSweepJob(ctx, opts)
			case args[0] != checks.JobCheck:
				return usagef("unknown job %q", args[0])
			}
			namespace, service, _ := strings.Cut(router, "/")
			opts.Router = routerOf(config.Rollout{})
			opts.Router.URL = cmp.Or(opts.Router.URL, "http://"+service+"."+namespace+".svc")
			return client.RunCheckJob(ctx, opts, args[1:])
		}),
	}
	cmd.Flags().StringVar(&opts.Owner, checks.FlagOwner, "", "the project")
	cmd.Flags().StringVar(&router, checks.FlagRouter, checks.DefaultRouter, "Fission's router, as namespace/Service")
	cmd.Flags().StringArrayVar(&opts.Keep, checks.FlagKeep, nil, "an object of the release, as Kind/name")
	cmd.Flags().BoolVar(&opts.OnlyPods, checks.FlagOnlyPods, false, "leave all but pods for the deployer to prune")
	_ = cmd.MarkFlagRequired(checks.FlagOwner) // it has just been defined
	return cmd
}
