package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/cluster/operate"
	"github.com/fission-krm/fission-krm/internal/cluster/status"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// This file finds the function that a command names: by a project, or in a namespace.

// functionFlags say where to look.
type functionFlags struct {
	projectFlags
	target kubeapi.Target
	path   string
}

func (f *functionFlags) register(a *app, cmd *cobra.Command, maxArgs int) {
	f.projectFlags.register(cmd)
	addTarget(cmd, &f.target)
	cmd.Args = cobra.RangeArgs(1, maxArgs)
	cmd.Flags().StringVarP(&f.path, "project", "C", ".", "the project's config or directory")
	cmd.Flags().Lookup("namespace").Usage = "the function's namespace, in place of the project's"
	cmd.ValidArgsFunction = a.complete(f, func(n *operate.Namespace, args []string) []string {
		if len(args) > 0 {
			return nil
		}
		return n.Names()
	})
}

// namesProject reports whether the flags ask for one, rather than leave it to the directory.
func (f *functionFlags) namesProject() bool {
	return f.Overlay != "" || f.Preview != "" || f.path != "."
}

func (f *functionFlags) namesOnlyNamespace() bool {
	return f.Namespace != "" && !f.namesProject()
}

// locate returns the identity of the function that args name, or with none only a namespace. A namespace by itself
// leaves any project unread, since that may be what is broken.
func (a *app) locate(ctx context.Context, f functionFlags, args []string) (*kubeapi.Client, fission.ID, error) {
	id := fission.ID{Kind: fission.Rollout, Namespace: f.Namespace}
	if len(args) > 0 {
		id.Name = args[0]
	}
	if f.namesOnlyNamespace() {
		client, err := kubeapi.Connect(f.target)
		return client, id, err
	}
	cluster, _, err := a.openCluster(ctx, f.target, []string{f.path}, f.projectFlags)
	switch {
	case errors.Is(err, render.ErrNoProject) && !f.namesProject():
		id.Namespace = cluster.Client.Namespace
		return cluster.Client, id, nil
	case err != nil && cluster.Client != nil:
		return nil, id, errors.Join(err, errors.New("to go by the cluster alone, pass only -n NAMESPACE"))
	case err != nil:
		return nil, id, err
	case id.Name != "":
		found, err := cluster.Project.Find(id.Name)
		if err != nil {
			return nil, id, err
		}
		return cluster.Client, found.ID(), nil
	case len(cluster.Project.Namespaces) > 1:
		return nil, id, fmt.Errorf("the project is in the namespaces %s; choose one with -n",
			text.List(cluster.Project.Namespaces))
	}
	id.Namespace = append(cluster.Project.Namespaces, cluster.Client.Namespace)[0]
	return cluster.Client, id, nil
}

// findFunction returns one of the project's. The cluster says what it is outside any project, and if only a namespace
// is named and the project does not have it, as under an overlay's prefix.
func (a *app) findFunction(
	ctx context.Context, f functionFlags, name string,
) (cluster status.Cluster, found *api.FissionRollout, err error) {
	if cluster, _, err = a.openCluster(ctx, f.target, []string{f.path}, f.projectFlags); err == nil {
		found, err = cluster.Project.Find(name)
	}
	switch {
	case err == nil || cluster.Client == nil:
	case errors.Is(err, render.ErrNoProject) && !f.namesProject():
		return findDeployed(ctx, cluster.Client, f, name)
	case f.namesOnlyNamespace():
		if cluster, found, err := findDeployed(ctx, cluster.Client, f, name); err == nil {
			return cluster, found, nil
		}
	}
	return cluster, found, err
}

// findForCandidate is findFunction, but as in locate, a namespace by itself leaves any project unread.
func (a *app) findForCandidate(
	ctx context.Context, f functionFlags, name string,
) (status.Cluster, *api.FissionRollout, error) {
	if !f.namesOnlyNamespace() {
		return a.findFunction(ctx, f, name)
	}
	client, err := kubeapi.Connect(f.target)
	if err != nil {
		return status.Cluster{}, nil, err
	}
	return findDeployed(ctx, client, f, name)
}

// findDeployed returns a function as the cluster has it.
func findDeployed(
	ctx context.Context, client *kubeapi.Client, f functionFlags, name string,
) (status.Cluster, *api.FissionRollout, error) {
	project, err := operate.Project(ctx, client, cmp.Or(f.Namespace, client.Namespace), name)
	if err != nil {
		return status.Cluster{}, nil, err
	}
	return status.Cluster{Client: client, Project: project, Routers: routers()}, project.Rollouts[0], nil
}

// complete offers what the ledgers have. A shell must not hang, and shows no error.
func (a *app) complete(f *functionFlags, offer func(*operate.Namespace, []string) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		const directive = cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
		ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second)
		defer cancel()
		quiet := *a
		quiet.stderr = io.Discard
		client, id, err := quiet.locate(ctx, *f, nil)
		if err != nil {
			return nil, directive
		}
		n, err := operate.Read(ctx, client, id.Namespace)
		if err != nil {
			return nil, directive
		}
		return offer(n, args), directive
	}
}

// targetFlags returns those that a command of advice needs to reach the same cluster.
func targetFlags(t kubeapi.Target) (flags string) {
	if t.Kubeconfig != "" {
		flags += " --kubeconfig " + shellWord(t.Kubeconfig)
	}
	if t.Context != "" {
		flags += " --context " + shellWord(t.Context)
	}
	return flags
}

// shellWord quotes a text that a shell would otherwise take apart.
func shellWord(s string) string {
	if regexp.MustCompile(`^[\w@%+=:,./-]+$`).MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
