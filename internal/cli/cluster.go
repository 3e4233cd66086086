package cli

import (
	"context"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/fission-krm/fission-krm/internal/cluster/apply"
	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/cluster/operate"
	"github.com/fission-krm/fission-krm/internal/cluster/status"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render"
)

func addTarget(cmd *cobra.Command, t *kubeapi.Target) {
	cmd.Flags().StringVar(&t.Kubeconfig, "kubeconfig", "", "the kubeconfig file, in place of KUBECONFIG")
	cmd.Flags().StringVar(&t.Context, "context", "", "the kube context, in place of the current one")
}

// addCare adds a flag that has the engine take less care. Of two such flags, the one that leaves out more counts.
func addCare(cmd *cobra.Command, care *rollout.Care, less rollout.Care, name, usage string) {
	cmd.Flags().BoolFunc(name, usage, func(value string) error {
		isSet, err := strconv.ParseBool(value)
		if isSet {
			*care = max(*care, less)
		}
		return err
	})
}

// renderFor renders a project for a cluster, and fails if its overlay is for another.
func (a *app) renderFor(
	ctx context.Context, client *kubeapi.Client, args []string, f projectFlags,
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
	ctx context.Context, target kubeapi.Target, args []string, f projectFlags,
) (*kubeapi.Client, *render.Result, error) {
	client, err := kubeapi.Connect(target)
	if err != nil {
		return nil, nil, err
	}
	result, err := a.renderFor(ctx, client, args, f)
	return client, result, err
}

// routers takes the two variables that Fission's CLI does.
func routers() apply.Routers {
	return apply.NewRouters(os.Getenv("FISSION_ROUTER_URL"), os.Getenv("FISSION_AUTH_TOKEN"))
}

// openCluster renders a project, to look at what a cluster has of it.
func (a *app) openCluster(
	ctx context.Context, target kubeapi.Target, args []string, f projectFlags,
) (cluster status.Cluster, result *render.Result, err error) {
	cluster.Routers = routers()
	cluster.Client, result, err = a.connectAndRender(ctx, target, args, f)
	if err == nil {
		cluster.Project, err = apply.NewProject(result.Objects, cluster.Client.Namespace, result.Rollout())
	}
	return cluster, result, err
}

func (a *app) logEvent(e kubeapi.Event) { a.logf("%s", e) }

// conclude has a command end with what serves of some functions. It does not if that cannot be read.
func (a *app) conclude(ctx context.Context, client *kubeapi.Client, target kubeapi.Target, ids ...fission.ID) {
	a.conclusion = operate.Conclusion(operate.ReadEach(ctx, client, ids), targetFlags(target))
}
