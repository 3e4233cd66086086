// Package generate turns a config and its source files into Fission objects.
// It is the entry point for Go programs.
//
// Everything becomes a plain Fission object first, whether it comes from the
// config's shorthand, a `fission spec` directory, a lock or the input. The same
// steps then run over all of them:
//
//	overlay    scale, variables, images and namespace
//	variables  give a Function with variables its own copy of its Environment
//	pack       read sources, and fill in literals or references
//	name       put hashes into the names of Packages and Functions
//	relink     point every reference at the final names
//	validate   check what Fission would refuse or ignore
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

	"github.com/fission-krm/fission-krm/internal/leaf/text"
	"github.com/fission-krm/fission-krm/internal/rules/builderstamp"
	"github.com/fission-krm/fission-krm/pkg/config"
	"github.com/fission-krm/fission-krm/pkg/diag"
	"github.com/fission-krm/fission-krm/pkg/fission"
	"github.com/fission-krm/fission-krm/pkg/source"
)

// Options are what a command line or a host adds to a config. They outrank it.
type Options struct {
	// Overlay replaces spec.overlay.
	Overlay string
	// Namespace moves every object.
	Namespace string
	// HostNamespace is for objects that get no namespace from the config. The default is "default".
	HostNamespace string
	// Images maps the names of Environments to runtime images. A name that is not in sight is skipped.
	Images map[string]string
	// Deployer replaces spec.deployer.
	Deployer config.Deployer
}

// Generator runs one config.
type Generator struct {
	Config *config.Config
	// Root is the root that Config was loaded with. It remembers what it has read, so use it for one render.
	Root *source.Root
	Options
	// ReuseInput generates nothing if the input already holds what this config,
	// or one that it is `from`, generated. The overlay then needs no source.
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
	r, err := g.start()
	if err != nil {
		return nil, err
	}
	r.adopt(input)
	if r.declare(); r.incomplete {
		return nil, r.problems.Err()
	}
	r.placeInNamespaces()
	r.restore()
	r.applyOverlay()
	r.copyEnvironments()
	packages := r.pack(ctx)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	r.name()
	r.relink()
	objects := r.output()
	Annotate(objects, r.Deployer())
	for _, o := range objects {
		// A hand-written Environment is left as it is, unless this run or an earlier one has annotated it.
		if o.Generator() != "" || r.Deployer() != "" || builderstamp.Get(o) != "" {
			builderstamp.Update(o)
		}
	}
	r.validate(objects)
	if err := r.problems.Err(); err != nil {
		return nil, err
	}
	return &Result{Objects: fission.RNodes(objects), Packages: packages, Diagnostics: r.problems}, nil
}

// Overlay returns the overlay in effect, which is the zero Overlay if there is none.
func (g *Generator) Overlay() config.Overlay {
	return g.Config.Spec.Overlays[g.overlayName()]
}

func (g *Generator) overlayName() string { return cmp.Or(g.Options.Overlay, g.Config.Spec.Overlay) }

// Deployer returns the deployer in effect, if any.
func (g *Generator) Deployer() config.Deployer {
	return cmp.Or(g.Options.Deployer, g.Config.Spec.Deployer)
}

// Namespace returns the namespace of objects that do not name their own.
func (g *Generator) Namespace() string {
	return cmp.Or(g.forcedNamespace(), g.Config.Spec.Namespace, g.Config.Metadata.Namespace, g.HostNamespace, "default")
}

func (g *Generator) forcedNamespace() string {
	return cmp.Or(g.Options.Namespace, g.Overlay().Namespace)
}

// run is the state of one Run. A step reports problems and carries on, so that all are found at once.
type run struct {
	*Generator
	objects
	overlay  config.Overlay
	version  fission.Version
	problems diag.List
	// envFiles says where those are named that have been read.
	envFiles []diag.Position
	// incomplete means that some objects could not be read, so every further step would only miss them.
	incomplete bool
}

func (g *Generator) start() (*run, error) {
	r := &run{Generator: g, overlay: g.Overlay()}
	spec := g.Config.Spec
	if _, ok := spec.Overlays[g.Options.Overlay]; g.Options.Overlay != "" && !ok {
		r.problems.Errorf(spec.Field("overlays").Position(), "unknown overlay %q; %s", g.Options.Overlay, text.Suggest(g.Options.Overlay, slices.Collect(maps.Keys(spec.Overlays))))
	}
	var err error
	r.version, err = fission.ParseVersion(spec.FissionVersion)
	r.problems.AddError(spec.Field("fissionVersion").Position(), err)
	g.Root.Enclose(g.Config.Reach())
	return r, r.problems.Err()
}

// declare adds the objects that the config stands for.
func (r *run) declare() {
	ours := r.family()
	if r.ReuseInput && slices.ContainsFunc(r.all, func(o *object) bool { return slices.Contains(ours, o.Generator()) && o.IsFission() }) {
		r.refuseOnReusedInput()
		return
	}
	if r.overlay.Lock.Text != "" {
		r.unlock()
	} else {
		r.expand()
	}
	if len(r.all) == 0 && r.problems.Err() == nil {
		r.problems.Errorf(r.Config.Spec.Position(), "there is nothing to generate, and a deployer would prune all that was; declare functions, environments or specs")
	}
}

// family returns the names of the configs that this one is `from`, the farthest first, and then its own.
func (g *Generator) family() (names []string) {
	for _, base := range g.Config.Bases() {
		names = append(names, base.Name)
	}
	return append(names, g.Config.Metadata.Name)
}

// refuseOnReusedInput reports the parts of a config that would need the source.
func (r *run) refuseOnReusedInput() {
	const fix = "declare this in a config of its own, under `generators:`, or change the base with an overlay"
	spec := r.Config.Spec
	if !slices.ContainsFunc(r.all, func(o *object) bool { return o.IsFission() && o.Generator() == r.Config.Metadata.Name }) {
		for _, field := range []string{"environments", "packages", "functions", "specs", "defaults", "delivery"} {
			if at := spec.Field(field).Position(); spec.Has(field) && at.File == r.Config.Position().File {
				r.problems.Errorf(at, "a transformer cannot add to what its base has generated; %s", fix)
			}
		}
	} else { // This may be the very config that generated the input, of which a patch has deleted a part.
		for _, fn := range spec.Functions {
			if fn.Each == "" && len(r.named[alias{fission.Function, fn.Name}]) == 0 {
				r.problems.Warnf(fn.Position(), "%s is not among what was generated under this config's name, and a transformer does not add it; unless a patch deletes it, %s", fn.Name, fix)
			}
		}
	}
	for _, field := range []string{"lock", "delivery", "specs"} {
		if r.overlay.Has(field) {
			r.problems.Errorf(r.overlay.Field(field).Position(), "cannot change Packages that a base has already generated; list this config under `generators:` in place of the base")
		}
	}
}

// output returns the input in its order, and then the new objects in the order to apply them.
func (r *run) output() []fission.Object {
	var input, made []fission.Object
	for _, o := range r.all {
		switch {
		case o.dropped:
		case o.isInput:
			input = append(input, o.Object)
		default:
			made = append(made, o.Object)
		}
	}
	return append(input, fission.Sorted(made)...)
}

func (r *run) validate(objects []fission.Object) {
	positions := make(map[fission.Object]diag.Position, len(r.all))
	for _, o := range r.all {
		positions[o.Object] = o.at
	}
	validator := fission.Validator{Version: r.version, Position: func(o fission.Object) diag.Position { return positions[o] }}
	r.problems.Add(validator.Validate(objects)...)
}
