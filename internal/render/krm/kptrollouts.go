package krm

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/fold"
	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
)

// This file is the FissionRolloutTransformer under kpt.

// annotationFolded is on what a kpt package holds only as the source of a rollout, and on that rollout.
const annotationFolded = "fission-krm.dev/folded"

// foldInKpt keeps each hand-written object in its file, as local config, since kpt deletes what it does not get back.
func foldInKpt(transformer fission.Object, items []fission.Object) (*pipeline.Result, error) {
	if err := config.CheckRolloutTransformer(transformer.Node); err != nil {
		return nil, err
	}
	items = slices.DeleteFunc(items, func(o fission.Object) bool {
		return o.Kind() == fission.Rollout && o.Annotation(annotationFolded) != ""
	})
	held, err := fold.Unfold(slices.DeleteFunc(slices.Clone(items), func(o fission.Object) bool {
		return o.Kind() != fission.Rollout
	}))
	if err != nil {
		return nil, err
	}
	mark := func(o fission.Object, value string) {
		o.SetAnnotation(annotationFolded, value)
		o.SetAnnotation(kustomization.LocalConfig, value)
	}
	for _, o := range items {
		isHeld := func(other fission.Object) bool { return other.ID() == o.ID() }
		if o.Annotation(annotationFolded) != "" && !slices.ContainsFunc(held, isHeld) {
			mark(o, "")
		}
	}
	folded := fold.Fold(items, fold.Options{})
	objects, err := folded.Objects()
	if err := cmp.Or(problemsOf(folded), err); err != nil {
		return nil, err
	}
	dirs := map[string]string{}
	for _, o := range folded.Folded {
		if o.Generator() != "" {
			dirs[o.Generator()] = path.Dir(filepath.ToSlash(pathOf(o)))
		} else {
			mark(o, "true")
			objects = append(objects, o)
		}
	}
	count := map[string]int{}
	for _, r := range objects[len(folded.Plain):][:len(folded.Rollouts)] {
		if r.Generator() == "" {
			r.SetAnnotation(annotationFolded, "true")
		}
		file := path.Join(cmp.Or(dirs[r.Generator()], path.Join("generated", transformer.Name())), FileName(r))
		setFile(r, file, count[file])
		count[file]++
	}
	return &pipeline.Result{Objects: fission.RNodes(objects)}, nil
}
