package cli

import (
	"context"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/fission-krm/fission-krm/internal/project/scaffold"
	"github.com/fission-krm/fission-krm/internal/render/config"
)

func (a *app) initCommand() *cobra.Command {
	var project scaffold.Project
	cmd := &cobra.Command{
		Use:   "init [DIR]",
		Short: "Start a project, or write a config for the specs/ that is there",
		Long: `Start a project, or write a config for the specs/ that is there.

A new project has one function, and dev and prod overlays. No file is ever overwritten.
Where there is a fission.yaml, --deployer flux or argocd adds only that deployer's file.`,
		Example: "  fission-krm init\n  fission-krm init shop --language node --deployer flux",
		Args:    cobra.MaximumNArgs(1),
		RunE: a.run(func(ctx context.Context, args []string) error {
			project.Dir = pathArg(args)
			written, kept, err := project.Write(ctx)
			for _, name := range written {
				a.logf("wrote %s", filepath.Join(project.Dir, name))
			}
			for _, k := range kept {
				a.logf("kept  %s; %s", filepath.Join(project.Dir, k.Name), k.Advice)
			}
			if err == nil {
				a.logf("\n%s", scaffold.NextSteps(project.Dir, project.Deployer, written))
			}
			return err
		}),
	}
	addChoice(cmd, &project.Language, "language", "the language of the first function; the default is python",
		scaffold.Languages()...)
	addChoice(cmd, &project.Deployer, "deployer", "write the objects for this deployer, in place of kustomizations",
		scaffold.Deployers()...)
	cmd.Flags().Var(nameFlag{&project.Name}, "name", "the generator's name; the default is the directory's")
	return cmd
}

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print the config's JSON Schema, for editors",
		Example: "  fission-krm schema > fission.schema.json",
		Args:    cobra.NoArgs,
		RunE:    a.run(func(context.Context, []string) error { return a.print([]byte(config.Schema())) }),
	}
}
