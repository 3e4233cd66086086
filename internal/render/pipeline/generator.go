// Package pipeline turns a config and its source files into Fission objects.
//
// Everything becomes a plain Fission object first, whether it comes from the
// config's shorthand, a `fission spec` directory, a lock or the input. The same
// steps, which steps.go lists, then run over all of them.
//
// A run reads files below its root and nothing else, and writes nothing.
package pipeline

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"slices"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/deployer"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/budget"
	"github.com/fission-krm/fission-krm/internal/support/diag"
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
	Deployer deployer.Tool
	// Limits bound the whole render.
	Limits budget.Limits
	// TrialLocks stand in for the lock files at some absolute paths.
	TrialLocks map[string][]byte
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
	// KeepsNames hashes the input's names again only where a change would otherwise have no effect.
	KeepsNames bool
	// Locate, if set, says where an input object is written.
	Locate func(fission.Object) diag.Position
	// Finisher, if set, finishes the objects later, with all the others of a render.
	Finisher *Finisher
}

// Result is the outcome of a run.
type Result struct {
	// Objects holds the input, changed in place, and then what was generated.
	Objects []*yaml.RNode
	// Packages describes the archives that were built.
	Packages []model.Package
	// Diagnostics holds warnings and hints.
	Diagnostics diag.List
	// InHostNamespace holds the new objects that got no namespace from the config or the options.
	InHostNamespace []fission.Object
	// FromEnvFiles names the variables whose values are from env files, and may be secret.
	FromEnvFiles []string
	// EnvFiles holds the env files that gave a value.
	EnvFiles []config.Path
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
	result := &Result{Objects: fission.RNodes(s.Output()), Packages: s.Packages, Diagnostics: s.Problems.List()}
	result.FromEnvFiles, result.EnvFiles = slices.Sorted(maps.Keys(s.FromEnvFiles)), s.EnvFiles
	for _, o := range s.All {
		if o.InHostNamespace && !o.External {
			result.InHostNamespace = append(result.InHostNamespace, o.Object)
		}
	}
	return result, nil
}

// WithOverlay returns a generator of the same config for another overlay, with no other options.
func (g *Generator) WithOverlay(name string) *Generator {
	return &Generator{Config: g.Config, Root: g.Root, Options: Options{Overlay: name, Limits: g.Limits}}
}

// EmptyRelease returns a set with no objects. It fails if the options do not suit the config.
func (g *Generator) EmptyRelease() (*model.Set, error) { return g.newSet(forLock) }

// Release returns the objects as they are before the overlay, which is how a lock holds them.
func (g *Generator) Release(ctx context.Context) (*model.Set, error) {
	s, err := g.run(ctx, forLock, nil)
	if err == nil {
		err = s.Problems.Err()
	}
	if err != nil {
		return nil, err
	}
	for _, o := range s.All {
		if o.Namespace() == "" && o.Origin != model.FromLock { // the host's is left open
			o.SetNamespace(cmp.Or(g.Config.Spec.Namespace, g.Config.Metadata.Namespace), nil)
		}
	}
	return s, nil
}

// Overlay returns the overlay in effect, which is the zero Overlay if there is none.
func (g *Generator) Overlay() config.Overlay {
	overlay, _ := g.writtenOverlay().ForPreview(g.Preview()) // a run reports the error
	return overlay
}

func (g *Generator) trialLock() []byte {
	if len(g.TrialLocks) == 0 || g.Overlay().Lock.Text == "" {
		return nil
	}
	return g.TrialLocks[g.Overlay().Lock.Abs(g.Root)]
}

func (g *Generator) writtenOverlay() config.Overlay { return g.Config.Spec.Overlays[g.OverlayName()] }

// Preview returns the name of the preview in effect, if any.
func (g *Generator) Preview() string { return cmp.Or(g.Options.Preview, g.Config.Spec.Preview) }

// OverlayName returns the name of the overlay in effect, if any.
func (g *Generator) OverlayName() string { return cmp.Or(g.Options.Overlay, g.Config.Spec.Overlay) }

// Deployer returns the deployer in effect, if any.
func (g *Generator) Deployer() deployer.Tool {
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
