package kustomize

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// level is one kustomization of a build.
type level struct {
	dir           string
	kustomization *types.Kustomization
	// below holds its bases and components, and files the other entries under resources.
	below                      []*level
	files                      []string
	isLoaded, isBeingRewritten bool
}

// load reads the kustomization in the real directory dir, and those that it includes.
func (b *build) load(dir string) (*level, error) {
	path := kustomization.Find(b.Root, dir)
	switch l := b.levels[dir]; {
	case l != nil && l.isLoaded:
		return l, nil
	case l != nil:
		return nil, b.cycleError(dir)
	case path == "":
		return nil, fmt.Errorf("%s has no kustomization.yaml", b.Root.Display(dir))
	}
	k, err := b.readKustomization(path)
	if err == nil {
		k, err = b.skipToMidway(dir, k)
	}
	if err != nil {
		return nil, err
	}
	if err := b.keepLocal(dir, k); err != nil {
		return nil, err
	}
	if slices.Contains(k.BuildMetadata, types.ManagedByLabelOption) {
		return nil, fmt.Errorf("%s: managedByLabel changes with each version of kustomize, "+
			"and a changed label freezes a running Function; set the label under `labels:`", b.Root.Display(dir))
	}
	l := &level{dir: dir, kustomization: k}
	b.levels[dir], b.hasSchema = l, b.hasSchema || len(k.OpenAPI) > 0
	for _, entry := range slices.Concat(k.Resources, k.Components) {
		switch target, info, err := b.Root.Resolve(filepath.Join(dir, entry)); {
		case err != nil: // kustomize reports it
		case !info.IsDir():
			l.files = append(l.files, target)
		case kustomization.Find(b.Root, target) != "":
			below, err := b.load(target)
			if err != nil {
				return nil, err
			}
			l.below = append(l.below, below)
		}
	}
	l.isLoaded = true
	return l, nil
}

func (b *build) cycleError(dir string) error {
	return fmt.Errorf("%s includes itself; remove the entry that leads back to it",
		b.Root.Display(kustomization.Find(b.Root, dir)))
}

func (b *build) readKustomization(path string) (*types.Kustomization, error) {
	data, err := b.view.readYAML(path)
	if err != nil {
		return nil, err
	}
	k := &types.Kustomization{}
	data, err = text.Decode(data)
	if err == nil {
		err = cmp.Or(kustomization.CheckKustomization(data), k.Unmarshal(data))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", b.Root.Display(path), err)
	}
	k.FixKustomization()
	return k, nil
}

func dataGenerators(k *types.Kustomization) (all []types.GeneratorArgs) {
	for _, g := range k.ConfigMapGenerator {
		all = append(all, g.GeneratorArgs)
	}
	for _, g := range k.SecretGenerator {
		all = append(all, g.GeneratorArgs)
	}
	return all
}
