package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/fission-krm/fission-krm/internal/render"
	"github.com/fission-krm/fission-krm/internal/render/krm"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
)

func (a *app) embedCommand() *cobra.Command {
	var check bool
	cmd := &cobra.Command{
		Use:   "embed [PATH]",
		Short: "Copy sources into a resource, for kpt's containers",
		Long: `Copy sources into a resource, for kpt's containers.

kpt mounts nothing into a function's container. This writes NAME.embedded.yaml
beside the config, with every file that the config reads. The container then
gives the same names and archives as a run on the files themselves.`,
		Example: "  fission-krm embed && kpt fn render\n  fission-krm embed --check",
		Args:    cobra.MaximumNArgs(1),
		RunE: a.run(func(ctx context.Context, args []string) error {
			generators, err := render.Generators(pathArg(args))
			errs := []error{err}
			for _, g := range generators {
				errs = append(errs, a.embed(ctx, g, check))
			}
			return errors.Join(errs...)
		}),
	}
	cmd.Flags().BoolVar(&check, "check", false, "write nothing, and fail if the copy is stale")
	return cmd
}

func (a *app) embed(ctx context.Context, g *pipeline.Generator, check bool) error {
	if check {
		return krm.RequireEmbedded(ctx, g)
	}
	err := krm.WriteEmbedded(ctx, g)
	if err == nil {
		a.logf("wrote %s", g.Root.Display(krm.EmbeddedPath(g)))
	}
	return err
}
