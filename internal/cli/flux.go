package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fission-krm/fission-krm/internal/project/flux"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

func (a *app) fluxCommand() *cobra.Command {
	layout := flux.Layout{Namespace: "flux-system"}
	var url, source string
	cmd := &cobra.Command{
		Use:   "flux",
		Short: "Print the Flux objects that deploy a project",
		Example: `  fission-krm flux --in-cluster --source GitRepository/shop --path overlays/prod
  fission-krm flux --name shop --url oci://registry.example.com/shop/manifests:main
  fission-krm flux --name shop --source GitRepository/flux-system --path deploy/prod`,
		Args: cobra.NoArgs,
		RunE: a.run(func(context.Context, []string) error {
			if err := layout.Complete(url, source); err != nil {
				return usageError{err}
			}
			out, err := node.Encode(layout.Objects()...)
			if err != nil {
				return err
			}
			return a.print(append([]byte(layout.Preface()), out...))
		}),
	}
	flags := cmd.Flags()
	flags.Var(nameFlag{&layout.Name}, "name",
		"the start of the objects' names; the default is fission, or with --in-cluster the source's name")
	flags.BoolVar(&layout.InCluster, "in-cluster", false, "add a FissionArtifact, so that the cluster renders the "+
		"source")
	flags.StringVar(&layout.Overlay, "overlay", "", "with --in-cluster, the overlay to apply")
	flags.Var(nameFlag{&layout.Preview}, "preview", "with --in-cluster, the name of a preview to render")
	flags.Var(imagesFlag{&layout.Images}, "image", "with --in-cluster, the image of an Environment or function")
	flags.VarP(nameFlag{&layout.Namespace}, "namespace", "n", "the namespace of the Flux objects")
	flags.Var(nameFlag{&layout.TargetNamespace}, "target-namespace",
		"move everything that is applied to this namespace")
	flags.Var(nameFlag{&layout.ServeName}, "serve-name", "take over this existing Kustomization")
	flags.Var(nameFlag{&layout.ServiceAccount}, "service-account", "the ServiceAccount that Flux applies as")
	flags.BoolVar(&layout.NoCheck, "no-check", false, "print two stages, for a project with rollout.check: false")
	flags.BoolVar(&layout.Waits, "wait", false,
		"be Ready only once each release serves, as for dependsOn; the next commit then waits too")
	flags.StringVar(&url, "url", "", "add an OCIRepository for the artifact at oci://REPO:TAG")
	flags.Var(nameFlag{&layout.SecretName}, "secret-ref", "the Secret that the OCIRepository pulls with")
	flags.BoolVar(&layout.Insecure, "insecure", false, "let the OCIRepository use plain HTTP")
	flags.StringVar(&source, "source", "", "use an existing source, as KIND/NAME")
	flags.StringVar(&layout.Path, "path", "", "the directory in the source that render -o wrote, or the project")
	flags.DurationVar(&layout.Interval, "interval", flux.DefaultInterval, "how often Flux corrects drift")
	flags.DurationVar(&layout.Timeout, "timeout", flux.DefaultTimeout, "how long Flux waits for objects to be healthy")
	exclusive(cmd, "wait", "no-check")
	exclusive(cmd, "source", "url", "secret-ref", "insecure")
	return cmd
}
