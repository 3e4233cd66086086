package render

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/git"
	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/render/specs"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// This file refuses a render that leaves out a part of the project, since a deployer would prune that part.

// checkAllIsUsed fails for a config or a spec directory that lies beside what was rendered, and that nothing names.
func (r *Result) checkAllIsUsed(p project) {
	if p.file == "" {
		return
	}
	probe, dirs := p.root.Fork(), []string{p.root.Base()}
	if p.isKustomization {
		dirs = kustomization.Levels(probe, p.root.Base())
	}
	for _, dir := range dirs {
		if p.isKustomization || !p.isNamed {
			r.checkConfigsAreUsed(probe, dir, p)
		}
		if p.isKustomization || slices.Contains(config.FileNames(), filepath.Base(p.file)) {
			r.checkSpecsAreUsed(probe, dir, dirs)
		}
	}
}

func (r *Result) checkConfigsAreUsed(root *source.Root, dir string, p project) {
	for _, name := range config.FileNames() {
		path := filepath.Join(dir, name)
		if !root.Has(dir, name) || r.hasRun(root, path) {
			continue
		}
		fix := fmt.Sprintf("only %s is read; put both configs in that file, or remove this one", root.Display(p.file))
		if p.isKustomization {
			fix = fmt.Sprintf("add `generators: [%s]` to %s, or move the config away", name,
				root.Display(kustomization.Find(root, dir)))
		}
		r.Diagnostics.Errorf(diag.Position{File: root.Display(path)},
			"this config is not used, and a deployer would prune all that it generated; %s", fix)
	}
}

// hasRun reports whether the result has what a file's configs generate. That is true of a file that is no config.
func (r *Result) hasRun(root *source.Root, path string) bool {
	if slices.ContainsFunc(r.Generators, func(g *pipeline.Generator) bool {
		return g.Config.Position().File == root.Display(path) ||
			slices.ContainsFunc(g.Config.Bases(), func(base config.Base) bool { return base.Path == path })
	}) || !namesKind(root, path) {
		return true
	}
	data, _ := root.ReadFile(path)
	docs, _ := node.Parse(data)
	// A kustomization may have patched the config, or list its rendered output.
	return slices.ContainsFunc(docs, func(doc *node.Node) bool {
		name := fission.Object{Node: doc}.Name()
		return slices.ContainsFunc(r.Objects, func(o fission.Object) bool {
			return name != "" && (o.Generator() == name || config.Is(o.Node)) // checkWhole reports that
		})
	})
}

func (r *Result) checkSpecsAreUsed(root *source.Root, dir string, levels []string) {
	name := specs.Beside(dir)
	if name == "" {
		return
	}
	specsDir := filepath.Join(dir, name)
	var named []string
	for _, g := range r.Generators {
		all := []*config.Specs{g.Config.Spec.Specs}
		for _, overlay := range g.Config.Spec.Overlays {
			all = append(all, overlay.Specs)
		}
		for _, s := range slices.DeleteFunc(all, func(s *config.Specs) bool { return s == nil }) {
			named = append(named, s.Dir.Abs(g.Root))
		}
	}
	for _, level := range levels {
		for _, entry := range kustomization.Entries(root, level, "resources", "bases") {
			named = append(named, filepath.Join(level, entry))
		}
	}
	isRenderedOutput := len(r.Generators) == 0 &&
		slices.ContainsFunc(r.Objects, func(o fission.Object) bool { return o.Generator() != "" })
	isNamed := slices.ContainsFunc(named, func(path string) bool { return git.Within(specsDir, path) })
	if isRenderedOutput || isNamed {
		return
	}
	r.Diagnostics.Errorf(diag.Position{}, "the spec directory %s is not used, and a deployer would prune all that it "+
		"declares; write `specs: {dir: %s}` in a config beside it, as `fission-krm init` does, or remove the directory",
		root.Display(specsDir), name)
}

// checkOverlayDirectory fails if overlays/NAME gives other objects than --overlay NAME has, since one of them
// would undo the other.
func (r *Result) checkOverlayDirectory(ctx context.Context, p project, path string) error {
	dir := p.overlayDirectory(r.opts.Overlay)
	if dir == "" {
		return nil
	}
	plain := r.opts
	plain.Unfolded = true
	if r.IsFolded() { // only plain objects can be compared
		_, err := Path(ctx, path, plain)
		return err
	}
	other, err := Path(ctx, dir, plain)
	if err == nil && maps.Equal(digests(other.Objects), digests(r.Objects)) {
		return nil
	}
	shown := filepath.ToSlash(filepath.Join(path, "overlays", r.opts.Overlay))
	return cmp.Or(ctx.Err(), fmt.Errorf("%s is a kustomization that gives other objects than the overlay %s alone; "+
		"use the path %[1]s in place of the overlay's name, or to do without it, the path %[3]s", shown, r.opts.Overlay,
		filepath.ToSlash(filepath.Join(path, filepath.Base(p.file)))))
}

// overlayDirectory returns the kustomization that is named for an overlay, if it may give more than the overlay alone.
func (p project) overlayDirectory(overlay string) string {
	root, dir := p.root.Fork(), filepath.Join(p.root.Base(), "overlays", overlay)
	if overlay == "" || p.isNamed || kustomization.Find(root, dir) == "" || onlyChoosesOverlay(root, dir) ||
		!kustomizationUses(root, dir, false, map[string]bool{}) {
		return ""
	}
	return dir
}

func digests(objects []fission.Object) map[string]bool {
	all := make(map[string]bool, len(objects))
	for _, o := range objects {
		all[model.Hash("object", o.Node)] = true
	}
	return all
}

// onlyChoosesOverlay reports whether a directory is as `init` writes it, which spares a second render.
func onlyChoosesOverlay(root *source.Root, dir string) bool {
	hasOnly := func(n *node.Node, keys ...string) bool {
		for key := range node.Entries(n) {
			if !slices.Contains(keys, key.Value) {
				return false
			}
		}
		return true
	}
	k := kustomization.Read(root, dir)
	generators := node.Items(k, "generators")
	if len(generators) != 1 || !hasOnly(k, "apiVersion", "kind", "generators", "components", "patches",
		"transformers") {
		return false
	}
	docs := kustomization.Configs(root, dir, generators[0].Value)
	return len(docs) == 1 && hasOnly(node.Get(docs[0], "spec"), "from", "overlay") &&
		!slices.ContainsFunc(node.Items(k, "transformers"), func(entry *node.Node) bool {
			return kustomization.RolloutTransformer(root, dir, entry.Value) == nil
		}) &&
		!slices.ContainsFunc(node.Items(k, "patches"), func(patch *node.Node) bool {
			return !kustomization.IsGuard(node.Text(patch, "patch"))
		}) &&
		!slices.ContainsFunc(node.Items(k, "components"), func(entry *node.Node) bool {
			component := kustomization.Read(root, filepath.Join(dir, entry.Value))
			return !hasOnly(component, "apiVersion", "kind", "configurations")
		})
}
