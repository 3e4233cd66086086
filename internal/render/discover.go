package render

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Uses reports whether rendering the directory would run a config of ours. It
// looks only for the kind's name: a broken config still counts, so that a host
// reports its fault and does not fall back to applying the directory as it is.
func Uses(dir string) bool {
	p, err := open(dir, "", true)
	switch {
	case err != nil || p.file == "":
		return false
	case !p.isKustomization:
		return namesKind(p.root, p.file)
	}
	// A config that a kustomization has forgotten counts too, or the host would build without it, and prune.
	hasConfig := func(dir string) bool {
		return slices.ContainsFunc(config.FileNames(), func(name string) bool {
			return namesKind(p.root, filepath.Join(dir, name))
		})
	}
	return kustomizationUses(p.root, p.root.Base(), false, map[string]bool{}) ||
		slices.ContainsFunc(kustomization.Levels(p.root, p.root.Base()), hasConfig)
}

// kustomizationUses follows a kustomization. In one that builds plugin configs, resources count too.
func kustomizationUses(root *source.Root, dir string, buildsPlugins bool, seen map[string]bool) bool {
	if seen[dir] {
		return false
	}
	seen[dir] = true
	plugins := kustomization.Plugins(root, dir)
	entries := slices.Concat(plugins, kustomization.Entries(root, dir, "resources", "bases", "components"))
	for i, entry := range entries {
		isPlugin := buildsPlugins || i < len(plugins)
		target, info, err := root.Resolve(filepath.Join(dir, entry))
		switch {
		case isPlugin && (strings.Contains(entry, config.Kind) ||
			kustomization.RolloutTransformer(root, dir, entry) != nil):
			return true
		case err != nil:
		case info.IsDir() && kustomizationUses(root, target, isPlugin, seen), !info.IsDir() && isPlugin &&
			namesKind(root, target):
			return true
		}
	}
	return false
}

// namesKind reports whether a file holds a config. One that is not YAML counts if the kind's name is anywhere in it.
func namesKind(root *source.Root, path string) bool {
	data, _ := root.ReadFile(path)
	docs, err := node.Parse(data)
	if err != nil {
		return bytes.Contains(text.ToUTF8(data), []byte(config.Kind))
	}
	return slices.ContainsFunc(docs, func(doc *node.Node) bool { return node.Text(doc, "kind") == config.Kind })
}

// CheckBystanders fails if the project in dir is not a kustomization, and has
// manifests beside it. A host that applied the whole directory so far would prune them.
func (r *Result) CheckBystanders(dir string) error {
	p, err := open(dir, "", true)
	if err != nil || p.isKustomization {
		return err
	}
	matches, err := p.root.Glob(p.root.Base(), "*.{yaml,yml,json}")
	var names []string
	for _, m := range matches {
		data, _ := p.root.ReadFile(m.Path)
		if docs, _ := node.Parse(data); slices.ContainsFunc(docs, r.lacks) {
			names = append(names, filepath.Base(m.Path))
		}
	}
	if len(names) > 0 {
		return fmt.Errorf("only the config would be deployed, and not %s; "+
			"add a kustomization that lists the config under `generators:`, and what else to deploy under `resources:`",
			text.List(names))
	}
	return err
}

// lacks reports whether doc is a manifest to deploy that is not in the result.
func (r *Result) lacks(doc *node.Node) bool {
	o := fission.Object{Node: doc}
	group, _, _ := strings.Cut(o.APIVersion(), "/")
	isManifest := o.Name() != "" && !slices.Contains([]string{"", fission.OurGroup, "argoproj.io"}, group) &&
		o.Annotation(kustomization.LocalConfig) == ""
	return isManifest && !slices.ContainsFunc(r.Objects, func(made fission.Object) bool {
		return made.Kind() == o.Kind() && made.LogicalName() == o.LogicalName()
	})
}
