package kustomize

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// takeRolloutTransformers takes those that are listed by themselves out of the build, so that they do not slow it.
func (b *build) takeRolloutTransformers() (err error) {
	if b.Midway != nil {
		return nil
	}
	for _, l := range b.levels {
		l.kustomization.Transformers = slices.DeleteFunc(l.kustomization.Transformers, func(entry string) bool {
			doc := kustomization.RolloutTransformer(b.Root, l.dir, entry)
			if doc != nil {
				b.OnRolloutTransformer()
				err = cmp.Or(err, config.CheckRolloutTransformer(doc))
			}
			return doc != nil
		})
	}
	return err
}

func (b *build) rewriteTransformers(dir string, k *types.Kustomization) (*types.Kustomization, error) {
	transformers, err := b.plugins(dir, k.Transformers)
	if err != nil {
		return nil, err
	}
	validators := k.Validators
	k.Transformers, k.Validators = nil, nil
	for _, plugin := range transformers {
		if plugin.builtin != "" {
			k.Transformers = append(k.Transformers, plugin.builtin)
			continue
		}
		if k.Kind == types.ComponentKind {
			return nil, fmt.Errorf("%s: `render` cannot run a %s as a Component's transformer; "+
				"list it in the kustomization that uses the Component", b.Root.Display(dir), config.Kind)
		}
		input, err := b.buildForTransformer(dir, *k)
		if err != nil {
			return nil, err
		}
		if b.hasVars {
			return nil, fmt.Errorf("%s: `render` cannot run a %s as a transformer over `vars`; "+
				"`kustomize edit fix --vars` turns them into replacements", b.Root.Display(dir), config.Kind)
		}
		place := make(map[fission.ID]int, len(input))
		for i, o := range input {
			place[o.ID()] = i - len(input)
		}
		objects, err := b.RunConfig(dir, plugin.ours, input)
		if err != nil {
			return nil, err
		}
		// kustomize puts what a transformer has renamed at the end, with what is new.
		slices.SortStableFunc(objects, func(x, y fission.Object) int { return place[x.ID()] - place[y.ID()] })
		file := b.view.add(dir, nil)
		if err := b.show(filepath.Join(dir, file), objects); err != nil {
			return nil, err
		}
		k = &types.Kustomization{TypeMeta: k.TypeMeta, Resources: []string{file}, SortOptions: k.SortOptions,
			BuildMetadata: k.BuildMetadata, OpenAPI: k.OpenAPI, Crds: k.Crds}
		for _, data := range append(slices.Clone(b.configurations), b.ourConfiguration()) {
			k.Configurations = append(k.Configurations, b.view.add(dir, data))
		}
	}
	k.Validators = validators
	return k, nil
}

// savedMetadata is where buildForTransformer keeps each object's metadata while the build ends.
const savedMetadata = "fissionKrmSavedMetadata"

// buildForTransformer builds k in dir, and returns the objects as a transformer at its
// end would get them. The library offers only a whole build, which goes on to
// hash names, fix references and drop its notes. So the last transformers save
// the notes, and replace them with some that make those steps do nothing.
func (b *build) buildForTransformer(dir string, k types.Kustomization) ([]fission.Object, error) {
	const builtin = "apiVersion: builtin\nmetadata: {name: fission-krm-%s}\nkind: %s\n"
	k.SortOptions = nil
	k.Transformers = append(slices.Clone(k.Transformers),
		fmt.Sprintf(builtin+"target: {name: '.*'}\npatch: '[{\"op\": \"copy\", \"from\": \"/metadata\", "+
			"\"path\": \"/%s\"}]'\n", "save", "PatchTransformer", savedMetadata),
		fmt.Sprintf(builtin+"fieldSpecs: [{path: metadata/annotations, create: true}]\nannotations: {%s: '-', "+
			"%s: '-', %s: '-', %s: '-', %s: 'false'}\n", "mask", "AnnotationsTransformer",
			kustomization.PreviousNames, kustomization.PreviousNamespaces, kustomization.PreviousKinds,
			kustomization.NeedsHash, kustomization.LocalConfig))
	defer func(shown *types.Kustomization) { b.view.kustomizations[dir] = shown }(b.view.kustomizations[dir])
	b.view.kustomizations[dir] = &k
	objects, err := b.run(dir, krusty.ReorderOptionNone)
	for _, o := range objects {
		node.Set(o.Node, node.Get(o.Node, savedMetadata), "metadata")
		node.Delete(o.Node, savedMetadata)
	}
	return objects, err
}
