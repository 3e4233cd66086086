package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fission-krm/fission-krm/pkg/fission"
)

type renderFlags struct {
	projectFlags
	stage fission.Stage
}

func (a *app) renderCommand() *cobra.Command {
	var f renderFlags
	cmd := &cobra.Command{
		Use:   "render [PATH]",
		Short: "Print a project's manifests",
		Long: `Print a project's manifests.

PATH is a config file, or a directory with a kustomization, a fission.yaml or
specs/. A kustomization is built in process: it needs no kustomize, flags or
Docker, and no plugin but this one runs.`,
		Example: `  fission-krm render
  fission-krm render fission.yaml --overlay prod
  fission-krm render overlays/prod --deployer flux -o deploy/prod --check`,
		RunE: a.run(func(ctx context.Context, args []string) error { return a.runRender(ctx, args, f) }),
	}
	f.register(cmd)
	addChoice(cmd, &f.stage, "stage", "print only this stage", string(fission.Build), string(fission.Serve))
	addChoice(cmd, &f.Deployer, "deployer", "add the annotations that this deployer needs", f.Deployer.Values()...)
	return cmd
}

func (a *app) runRender(ctx context.Context, args []string, f renderFlags) error {
	result, err := a.render(ctx, args, f.projectFlags)
	if err != nil {
		return err
	}
	objects := result.Objects
	if f.stage != "" {
		objects = result.Stage(f.stage)
	}
	out, err := result.YAML(objects)
	if err != nil {
		return err
	}
	return a.print(out)
}
