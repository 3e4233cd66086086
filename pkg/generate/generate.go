// Package generate turns a config and its source files into Fission objects.
// It is the entry point for Go programs.
//
// Everything becomes a plain Fission object first, whether it comes from the
// config's shorthand, a `fission spec` directory, a lock or the input. The same
// steps, which steps.go lists, then run over all of them.
//
// A run reads files below its root and nothing else, and writes nothing.
package generate

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"slices"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/deployer"
	"github.com/fission-krm/fission-krm/internal/pipeline/settings"
	"github.com/fission-krm/fission-krm/internal/archive"
	"github.com/fission-krm/fission-krm/internal/config"
	"github.com/fission-krm/fission-krm/pkg/diag"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/source"
)

// Options are what a command line or a host adds to a config. They outrank it.
type Options struct {
	// Overlay replaces spec.overlay.
	Overlay string
	// Preview replaces spec.preview.
	Preview string
	// Namespace moves every object.
	Namespace string
	// HostNamespace is for objects that get no namespace from the config. The default is "default".
	HostNamespace string
	// Images maps the names of Environments, or else of container functions, to images. Any other name is skipped.
	Images map[string]string
	// Deployer replaces spec.deployer.
	Deployer config.Deployer
	// Limits bound the whole render.
	Limits Limits
}

// Limits bound a render. Past one, it fails with a diagnostic of the kind diag.OverLimit. Zero means the default.
type Limits struct {
	// Objects is how many may be generated. The default is 20,000.
	Objects int
	// Bytes is how much source may be read. The default is 64 GiB.
	Bytes int64
	// Memory is in bytes, and is estimated from the YAML, files and inline archives. The default is 1 GiB.
	Memory int64
}

// Generator runs one config.
type Generator struct {
	Config *config.Config
	// Root is the root that Config was loaded with. It remembers what it has read, so use it for one render.
	Root *source.Root
	Options
	// ReuseInput generates nothing if the input already holds what this config,
	// or one that it is `from`, generated. The overlay then needs no source. It is for a kustomize build: an
	// overlay may leave input out, and a preview marks what it only refers to as local config.
	ReuseInput bool
	// Locate, if set, says where an input object is written.
	Locate func(fission.Object) diag.Position

	// lock, if set, stands in for the overlay's lock file.
	lock *config.Lock
}

// Result is the outcome of a run.
type Result struct {
	// Objects holds the input, changed in place, and then what was generated.
	Objects []*yaml.RNode
	// Packages describes the archives that were built.
	Packages []Package
	// Diagnostics holds warnings and hints.
	Diagnostics diag.List
	// InHostNamespace holds the new objects that got no namespace from the config or the options.
	InHostNamespace []fission.Object
	// FromEnvFiles names the variables whose values are from env files, and may be secret.
	FromEnvFiles []string
	// EnvFiles holds the env files that gave a value.
	EnvFiles []config.Path
}

// Package is an archive that a run built, and how it reaches the cluster.
type Package struct {
	// Name is the logical name.
	Name, Namespace string
	Role            fission.Role
	*archive.Archive
	// Delivery is literal, url, store or oci.
	Delivery config.Mode
	// Reference is the URL, or the image as repository@digest.
	Reference string
	// Upload is where a URL archive is to be put, if the config says: a URL, or an absolute directory.
	Upload string
}

// Blobs returns the remote archives among some packages, by their URL or image.
func Blobs(packages []Package) map[string]*archive.Blob {
	blobs := map[string]*archive.Blob{}
	for _, p := range packages {
		if p.Reference != "" {
			blobs[p.Reference] = p.Blob
		}
	}
	return blobs
}

// Open returns a generator for each config in a file.
func Open(path string) ([]*Generator, error) {
	root, err := source.NewRoot(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	configs, err := config.Load(root, filepath.Join(root.Base(), filepath.Base(path)))
	generators := make([]*Generator, len(configs))
	for i, c := range configs {
		generators[i] = &Generator{Config: c, Root: root.Fork()}
	}
	return generators, err
}

// Filter implements kio.Filter. It is Run without the warnings.
func (g *Generator) Filter(input []*yaml.RNode) ([]*yaml.RNode, error) {
	result, err := g.Run(context.Background(), input)
	if err != nil {
		return nil, err
	}
	return result.Objects, nil
}

// Run generates the config's objects, and applies its overlay to them and to
// the Fission objects in input, which may be empty. If the config or its files
// are at fault, the error is a diag.List of every problem.
func (g *Generator) Run(ctx context.Context, input []*yaml.RNode) (*Result, error) {
	s, err := g.run(ctx, forRender, fission.View(input))
	if err == nil {
		err = s.Problems.Err()
	}
	if err != nil {
		return nil, err
	}
	result := &Result{Objects: fission.RNodes(s.Output()), Packages: packagesOf(s), Diagnostics: s.Problems.List()}
	result.FromEnvFiles, result.EnvFiles = slices.Sorted(maps.Keys(s.FromEnvFiles)), s.EnvFiles
	for _, o := range s.All {
		if o.InHostNamespace && !o.External {
			result.InHostNamespace = append(result.InHostNamespace, o.Object)
		}
	}
	return result, nil
}

func packagesOf(s *model.Set) (packages []Package) {
	for _, p := range s.Packages {
		packages = append(packages, Package(p))
	}
	return packages
}

// Overlay returns the overlay in effect, which is the zero Overlay if there is none.
func (g *Generator) Overlay() config.Overlay {
	overlay, _ := g.writtenOverlay().ForPreview(g.Preview()) // a run reports the error
	return overlay
}

func (g *Generator) writtenOverlay() config.Overlay { return g.Config.Spec.Overlays[g.overlayName()] }

// Preview returns the name of the preview in effect, if any.
func (g *Generator) Preview() string { return cmp.Or(g.Options.Preview, g.Config.Spec.Preview) }

func (g *Generator) overlayName() string { return cmp.Or(g.Options.Overlay, g.Config.Spec.Overlay) }

// Deployer returns the deployer in effect, if any.
func (g *Generator) Deployer() config.Deployer {
	return cmp.Or(g.Options.Deployer, g.Config.Spec.Deployer)
}

// Rollout returns the config's settings for a checked rollout, with those of the overlay.
func (g *Generator) Rollout() config.Rollout {
	return g.Config.Spec.Rollout.Override(g.Overlay().Rollout)
}

// Namespace returns the namespace of objects that do not name their own.
func (g *Generator) Namespace() string {
	return cmp.Or(g.forcedNamespace(), g.Config.Spec.Namespace, g.Config.Metadata.Namespace, g.HostNamespace, "default")
}

func (g *Generator) forcedNamespace() string {
	return cmp.Or(g.Options.Namespace, g.Overlay().Namespace)
}

// Annotate adds what a deployer needs to roll Fission's objects out in order. What the user has set stays.
func Annotate(objects []fission.Object, d config.Deployer) { deployer.Annotate(objects, d) }

// SetImage sets the runtime image of an Environment, wherever the Environment holds it.
func SetImage(env fission.Object, image string) { settings.SetImage(env, image) }
