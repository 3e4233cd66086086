package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/spf13/cobra"

	"github.com/fission-krm/fission-krm/internal/feature/flux"
	"github.com/fission-krm/fission-krm/internal/leaf/node"
	"github.com/fission-krm/fission-krm/pkg/cluster"
	"github.com/fission-krm/fission-krm/pkg/fission"
	"github.com/fission-krm/fission-krm/pkg/publish"
)

func (a *app) fluxCommand() *cobra.Command {
	layout := flux.Layout{Name: "fission", Namespace: "flux-system"}
	var url, source string
	var interval, timeout time.Duration
	cmd := &cobra.Command{
		Use:   "flux",
		Short: "Print the two Flux Kustomizations that roll the stages out in order",
		Example: `  fission-krm flux --name shop --url oci://registry.example.com/shop/manifests:main
  fission-krm flux --name shop --source GitRepository/flux-system --path deploy/prod`,
		Args: cobra.NoArgs,
		RunE: a.run(func(context.Context, []string) error {
			if err := setFluxSource(&layout, url, source); err != nil {
				return usageError{err}
			}
			if layout.ServeName = cmp.Or(layout.ServeName, layout.Name+"-serve"); layout.ServeName == layout.Name+"-build" {
				return usagef("--serve-name is the name of the build Kustomization; choose another --name")
			}
			if interval <= 0 || timeout <= 0 {
				return usagef("--interval and --timeout must be above zero")
			}
			layout.Interval, layout.Timeout = interval.String(), timeout.String()
			out, err := node.Encode(layout.Objects()...)
			if err != nil {
				return err
			}
			return a.print(out)
		}),
	}
	flags := cmd.Flags()
	flags.Var(nameFlag{&layout.Name}, "name", "the start of the objects' names")
	flags.VarP(nameFlag{&layout.Namespace}, "namespace", "n", "the namespace of the Flux objects")
	flags.Var(nameFlag{&layout.TargetNamespace}, "target-namespace", "move everything that is applied to this namespace")
	flags.Var(nameFlag{&layout.ServeName}, "serve-name", "take over this existing Kustomization as the serve stage")
	flags.StringVar(&url, "url", "", "add an OCIRepository for the artifact at oci://REPO:TAG")
	flags.Var(nameFlag{&layout.SecretName}, "secret-ref", "the Secret that the OCIRepository pulls with")
	flags.BoolVar(&layout.Insecure, "insecure", false, "let the OCIRepository use plain HTTP")
	flags.StringVar(&source, "source", "", "use an existing source, as KIND/NAME")
	flags.StringVar(&layout.Path, "path", "", "the directory in the source that holds build/ and serve/")
	flags.DurationVar(&interval, "interval", 10*time.Minute, "how often Flux corrects drift")
	flags.DurationVar(&timeout, "timeout", cluster.DefaultTimeout, "how long Flux waits for builds")
	exclusive(cmd, "source", "url", "secret-ref", "insecure")
	return cmd
}

func setFluxSource(layout *flux.Layout, url, source string) error {
	layout.Path = strings.ReplaceAll(layout.Path, `\`, "/")
	if slices.Contains(strings.Split(layout.Path, "/"), "..") {
		return usagef("--path must be inside the source")
	}
	if url != "" {
		ref, err := publish.ParseArtifact(url)
		if err != nil && !strings.Contains(url, "@") { // Flux's default tag
			ref, err = publish.ParseArtifact(url + ":latest")
		}
		if err != nil {
			return err
		}
		layout.Repository, layout.Tag = ref.Context().Name(), ref.Identifier()
		if _, isDigest := ref.(name.Digest); isDigest {
			layout.Tag, layout.Digest = "", ref.Identifier()
		}
		return nil
	}
	kinds := []string{"GitRepository", "OCIRepository", "Bucket", "ExternalArtifact"}
	kind, sourceName, _ := strings.Cut(source, "/")
	i := slices.IndexFunc(kinds, func(k string) bool { return strings.EqualFold(k, kind) })
	switch {
	case source == "":
		return usagef("say where the stages are, with --url oci://REPO:TAG or --source KIND/NAME")
	case i < 0 || !fission.IsSubdomain(sourceName):
		return usagef("--source must be KIND/NAME, where KIND is one of %s", strings.Join(kinds, ", "))
	case i == 0 && layout.Path == "":
		return usagef("--source needs --path: the directory that `render -o` writes, from the top of the repository")
	}
	layout.SourceKind, layout.SourceName = kinds[i], sourceName
	return nil
}
