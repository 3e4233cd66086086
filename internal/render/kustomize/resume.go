package kustomize

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/render/source"
)

// This file lets a transformer that the kustomize binary runs find out what the rest of that build is going to do.

// Midway is a build as the FissionRolloutTransformer of one of its kustomizations leaves it.
type Midway struct {
	// Dir holds that kustomization.
	Dir     string
	Objects []fission.Object
}

// Linked returns copies of the objects, in their order, as the end of a build would leave them: with hashes in their
// names, and with each reference following its target. That includes those of the project's own `configurations`.
func Linked(ctx context.Context, root *source.Root, m Midway) ([]fission.Object, error) {
	b := newBuild(ctx, Options{Root: root})
	objects := make([]fission.Object, len(m.Objects))
	for i, o := range m.Objects {
		objects[i] = o.Clone()
		if o.Annotation(kustomization.LocalConfig) != "" {
			objects[i].SetAnnotation(kustomization.LocalConfig, "false")
		}
	}
	k := &types.Kustomization{Configurations: []string{b.view.add(m.Dir, fission.KustomizeConfigWithoutRollouts())}}
	if err := b.startWith(m.Dir, k, objects); err != nil {
		return nil, err
	}
	b.view.kustomizations[m.Dir] = k
	linked, err := b.run(m.Dir, krusty.ReorderOptionNone)
	if err == nil && len(linked) != len(objects) {
		err = fmt.Errorf("kustomize has made %d objects of %d; check the resources", len(linked), len(objects))
	}
	return b.withLiterals(linked), err
}

// startWith has k in dir start with some objects, and with all that the levels which gave them know of references.
func (b *build) startWith(dir string, k *types.Kustomization, objects []fission.Object) error {
	levels := kustomization.Levels(b.Root, dir)
	copiesOf := func(list string) (names []string) {
		for _, level := range levels {
			for _, name := range kustomization.Entries(b.Root, level, list) {
				if data, err := b.Root.ReadFile(filepath.Join(level, name)); err == nil { // a container may lack it
					names = append(names, b.view.add(dir, data))
				}
			}
		}
		return names
	}
	file := b.view.add(dir, nil)
	k.Resources, k.Crds = []string{file}, copiesOf("crds")
	k.Configurations = append(k.Configurations, copiesOf("configurations")...)
	return b.show(filepath.Join(dir, file), objects)
}

// skipToMidway takes out of the kustomization in dir all that has run by Options.Midway.
func (b *build) skipToMidway(dir string, k *types.Kustomization) (*types.Kustomization, error) {
	m := b.Midway
	if m == nil {
		return k, nil
	}
	if dir == m.Dir {
		rest := &types.Kustomization{TypeMeta: k.TypeMeta, OpenAPI: k.OpenAPI}
		rest.Transformers, _ = kustomization.TransformersAfterFolding(b.Root, dir)
		if k.Kind == types.ComponentKind { // it has been handed the objects of the kustomization that uses it
			return rest, nil
		}
		return rest, b.startWith(dir, rest, m.Objects)
	}
	i := slices.IndexFunc(k.Components, func(entry string) bool {
		target, _, _ := b.Root.Resolve(filepath.Join(dir, entry))
		return target == m.Dir
	})
	if i < 0 {
		return k, nil
	}
	k.Components, k.Configurations = k.Components[i:], nil
	k.Generators, k.SecretGenerator, k.ConfigMapGenerator, k.HelmCharts = nil, nil, nil, nil
	return k, b.startWith(dir, k, m.Objects)
}
