// Package kustomize builds a kustomization in process. No other code touches kustomize's build, or its global state.
//
// kustomize's library can run a function only by starting a program, and then would start any. So plugins
// stay off, and kustomize is shown kustomizations that need none: our generator's output is listed as a
// resource, and where our transformer is listed, the build up to that point is run and transformed first.
package kustomize

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Options say what to build.
type Options struct {
	// Root is where to read. Its base holds the kustomization.
	Root *source.Root
	// Namespace, if set, replaces that of the kustomization. HostNamespace is for objects that end up with none.
	Namespace, HostNamespace string
	// NeedsNamespaces, if set, is asked once the generators have run. If so, objects that end up with no namespace get
	// that of the generated ones, since Flux has no default and would apply nothing.
	NeedsNamespaces func() bool
	// EnableHelm and EnableRemote are as in render.Options.
	EnableHelm, EnableRemote bool
	// OnRolloutTransformer is called if one is listed. It is not run, since folding must come after the whole build.
	OnRolloutTransformer func()
	// Midway, if set, is where the build starts. As under the binary, RunConfig then runs the other such transformers.
	Midway *Midway
	// NeedsComponent leaves it to the kustomizations to say where Fission's references are, as the binary does.
	NeedsComponent bool
	// RunConfig runs a config of ours that the kustomization in dir lists: with no items, as a generator.
	RunConfig func(dir string, config *node.Node, items []fission.Object) ([]fission.Object, error)
}

type build struct {
	Options
	ctx    context.Context
	view   *view
	levels map[string]*level // by directory
	reach  reach
	// configurations holds every such file met so far, since a level that we replace hides those below it.
	configurations [][]byte
	hasVars        bool
	hasSchema      bool
	// hasRemote means that the build has parts which only kustomize will see.
	hasRemote bool
	// outputs are those of the generators whose objects need not all go through one build.
	outputs []*output
	// literals holds archives by the digests that stand for them, since kustomize encodes each object many times.
	literals map[string]string
}

func newBuild(ctx context.Context, opts Options) *build {
	b := &build{Options: opts, ctx: ctx, view: newView(ctx, opts.Root), levels: map[string]*level{},
		literals: map[string]string{}}
	b.view.showsClones = opts.EnableRemote
	b.reach.copiesValues = opts.Midway != nil // its objects are shown before the survey
	return b
}

// Build returns the objects that kustomize would print.
func Build(ctx context.Context, opts Options) ([]fission.Object, error) {
	b := newBuild(ctx, opts)
	top, err := b.load(b.Root.Base())
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(kustomization.CheckPatchesOnRollouts(b.Root, top.dir), b.takeRolloutTransformers()); err != nil {
		return nil, err
	}
	b.survey()
	if err := b.rewrite(top); err != nil {
		return nil, err
	}
	b.defaultNamespaceTo(b.HostNamespace)
	objects, err := b.runTop()
	if err != nil || b.NeedsNamespaces == nil || !b.NeedsNamespaces() {
		return objects, err
	}
	namespace, err := b.missingNamespace(objects)
	if namespace == "" {
		return objects, err
	}
	b.defaultNamespaceTo(namespace)
	return b.runTop()
}

func (b *build) runTop() ([]fission.Object, error) {
	if len(b.outputs) > 0 {
		if objects, ok := b.runInBatches(); ok {
			return b.withLiterals(objects), nil
		}
	}
	// Only kustomize can word its errors, or choose among objects of one name.
	if err := cmp.Or(b.ctx.Err(), b.bypassNothing()); err != nil {
		return nil, err
	}
	objects, err := b.run(b.Root.Base(), krusty.ReorderOptionUnspecified)
	return b.withLiterals(objects), err
}

// rewrite hands the view a kustomization that needs no plugin, in place of the level's own and of those below it.
func (b *build) rewrite(l *level) error {
	if b.view.kustomizations[l.dir] != nil {
		return nil
	} else if l.isBeingRewritten {
		return b.cycleError(l.dir)
	}
	l.isBeingRewritten = true
	dir, k, isTop := l.dir, l.kustomization, l.dir == b.Root.Base()
	if isTop && b.Namespace != "" {
		k.Namespace = b.Namespace
	}
	if err := b.view.protectData(dir, dataGenerators(k)); err != nil {
		return err
	}
	b.hasVars = b.hasVars || len(k.Vars) > 0 //nolint:staticcheck // Deprecated, but still in use.
	for _, name := range k.Configurations {
		if data, err := b.view.ReadFile(filepath.Join(dir, name)); err == nil { // else kustomize reports it
			b.configurations = append(b.configurations, data)
		}
	}
	k.Configurations = append(k.Configurations, b.view.add(dir, b.ourConfiguration()))
	if err := b.rewriteGenerators(dir, k); err != nil {
		return err
	}
	if _, err := b.plugins(dir, k.Validators); err != nil {
		return err
	}
	for _, below := range l.below {
		if err := b.rewrite(below); err != nil {
			return err
		}
	}
	k, err := b.rewriteTransformers(dir, k)
	if err != nil {
		return err
	}
	b.view.kustomizations[dir] = k
	return nil
}

// ourConfiguration returns what each kustomization is told of Fission's references.
func (b *build) ourConfiguration() []byte {
	switch {
	case b.NeedsComponent:
		return nil
	case b.reach.hasRollouts:
		return fission.KustomizeConfig()
	}
	return fission.KustomizeConfigWithoutRollouts()
}

// rewriteGenerators lists the output of our configs as resources.
func (b *build) rewriteGenerators(dir string, k *types.Kustomization) error {
	generators, err := b.plugins(dir, k.Generators)
	if err != nil {
		return err
	}
	k.Generators = nil
	ownComponents := len(k.Components)
	for _, plugin := range generators {
		if plugin.builtin != "" {
			k.Generators = append(k.Generators, plugin.builtin)
			continue
		}
		objects, err := b.RunConfig(dir, plugin.ours, nil)
		if err != nil {
			return err
		}
		var path string
		if b.levels[b.Root.Base()].kustomization.SortOptions == nil {
			name := b.view.add(dir, nil)
			path, k.Resources = filepath.Join(dir, name), append(k.Resources, name)
		} else {
			// The order may show, and a generator's objects come after ConfigMaps and Secrets, as a Component's do.
			var name string
			name, path = b.view.addComponent(dir)
			k.Components = slices.Insert(k.Components, len(k.Components)-ownComponents, name)
		}
		if b.reach.everything {
			err = b.show(path, objects)
		} else {
			links := b.view.add(dir, linksConfiguration(nil))
			k.Configurations, b.view.added[path] = append(k.Configurations, links), nil
			b.outputs = append(b.outputs, &output{
				path: path, linksPath: filepath.Join(dir, links), objects: objects, batches: b.batches(objects),
			})
		}
		if err != nil {
			return err
		}
		// It would pass, and a strategic merge makes kustomize parse Kubernetes' whole schema.
		k.Patches = slices.DeleteFunc(k.Patches, func(p types.Patch) bool { return isGuardOf(plugin.ours, p) })
	}
	return nil
}

// isGuardOf reports whether a patch does nothing but make sure that a config has run.
func isGuardOf(doc *node.Node, p types.Patch) bool {
	guard := node.Map(node.S("apiVersion", fission.OurAPIVersion), node.S("kind", kustomization.MarkerKind),
		node.F("metadata", node.Map(node.S("name", fission.Object{Node: doc}.Name()))))
	docs, _ := node.Parse([]byte(p.Patch))
	return p.Target == nil && p.Path == "" && len(docs) == 1 && node.Canonical(docs[0]) == node.Canonical(guard)
}

// show makes objects the content of a file that was added to the view.
func (b *build) show(path string, objects []fission.Object) (err error) {
	docs := make([]*node.Node, len(objects))
	for i, o := range objects {
		docs[i] = node.Clone(o.Node)
		const long = 1024
		literal := literalOf(docs[i])
		if len(node.Text(literal)) > long && !b.reach.copiesValues {
			digest := fmt.Sprintf("sha256/%x", sha256.Sum256([]byte(literal.Value)))
			b.literals[digest], literal.Value = literal.Value, digest
		}
	}
	b.view.added[path], err = node.Encode(docs...)
	return err
}

func literalOf(doc *node.Node) *node.Node {
	o := fission.Object{Node: doc}
	return node.Get(o.Archive(o.Role()), "literal")
}

// withLiterals looks everywhere, since a JSON patch may have moved one.
func (b *build) withLiterals(objects []fission.Object) []fission.Object {
	var refill func(*node.Node)
	refill = func(n *node.Node) {
		if literal, ok := b.literals[n.Value]; ok {
			n.Value = literal
		}
		for _, child := range n.Content {
			refill(child)
		}
	}
	for i := 0; i < len(objects) && len(b.literals) > 0; i++ {
		refill(objects[i].Node)
	}
	return objects
}
