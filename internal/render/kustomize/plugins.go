package kustomize

import (
	"errors"
	"fmt"
	"path/filepath"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// plugin is an entry under generators, transformers or validators: one of kustomize's own, inline, or ours.
type plugin struct {
	builtin string
	ours    *yaml.Node
}

func (b *build) plugins(dir string, entries []string) (plugins []plugin, err error) {
	for _, entry := range kustomization.InRunningOrder(entries) {
		docs, err := b.pluginConfigs(dir, entry)
		if err != nil {
			return nil, err
		}
		for _, doc := range docs {
			o := (fission.Object{Node: doc})
			switch {
			case config.Is(doc), config.IsRolloutTransformer(doc) && b.Midway != nil:
				plugins = append(plugins, plugin{ours: doc})
			case config.IsRolloutTransformer(doc):
				return nil, fmt.Errorf("%s: list %s last under `transformers:`, inline or in a file of its own",
					b.Root.Display(kustomization.Find(b.Root, dir)), o)
			case downloads(doc) && !b.EnableRemote:
				return nil, b.allowRemote(dir)
			case o.APIVersion() == konfig.BuiltinPluginApiVersion:
				var args types.GeneratorArgs // of a ConfigMapGenerator or SecretGenerator. Any other has neither field
				for _, file := range node.Items(doc, "files") {
					args.FileSources = append(args.FileSources, file.Value)
				}
				for _, file := range node.Items(doc, "envs") {
					args.EnvSources = append(args.EnvSources, file.Value)
				}
				if err := b.view.protectData(dir, []types.GeneratorArgs{args}); err != nil {
					return nil, err
				}
				inline, err := node.Encode(doc)
				if err != nil {
					return nil, err
				}
				plugins = append(plugins, plugin{builtin: string(inline)})
			default:
				return nil, fmt.Errorf("%s lists the plugin %s (%s), and `render` runs no plugin but %s; "+
					"build with kustomize itself, or list that plugin's output under resources",
					b.Root.Display(kustomization.Find(b.Root, dir)), o, o.APIVersion(), config.Kind)
			}
		}
	}
	return plugins, nil
}

func isInline(entry string) bool { return kustomization.InlineConfigs(entry) != nil }

// pluginConfigs reads an entry, which is YAML, a file, or a directory that builds configs.
func (b *build) pluginConfigs(dir, entry string) (docs []*yaml.Node, err error) {
	if docs := kustomization.InlineConfigs(entry); docs != nil {
		return docs, nil
	}
	p := filepath.Join(dir, entry)
	target, info, err := b.Root.Resolve(p)
	if err != nil && (isRepository(entry) || isDownload(entry)) {
		err = errors.New("`render` takes no generator, transformer or validator from a URL; copy it into the " +
			"repository")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", b.Root.Display(kustomization.Find(b.Root, dir)), err)
	}
	if info.IsDir() {
		l, err := b.load(target)
		if err == nil {
			err = b.rewrite(l)
		}
		if err != nil {
			return nil, err
		}
		objects, err := b.buildForTransformer(target, *b.view.kustomizations[target])
		for _, o := range objects {
			docs = append(docs, o.Node)
		}
		return docs, err
	}
	data, err := b.view.readYAML(p)
	if err != nil {
		return nil, err
	}
	docs, err = node.Parse(data)
	if err == nil && len(docs) == 0 {
		err = errors.New("the file is empty, and a deployer would prune all that it generated; " +
			"restore it, or take it off the list")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", b.Root.Display(p), err)
	}
	return docs, nil
}
