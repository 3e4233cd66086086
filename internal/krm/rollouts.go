package krm

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"sigs.k8s.io/kustomize/api/hasher"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/config"
	"github.com/fission-krm/fission-krm/internal/diag"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/builderstamp"
	"github.com/fission-krm/fission-krm/internal/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/pipeline"
	"github.com/fission-krm/fission-krm/internal/pipeline/expand"
	"github.com/fission-krm/fission-krm/internal/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/rollout/fold"
	"github.com/fission-krm/fission-krm/internal/source"
)

// This file is the FissionRolloutTransformer, for hosts that have nothing of ours after them.

// annotationFolded is on what a kpt package holds only as the source of a rollout, and on that rollout.
const annotationFolded = "fission-krm.dev/folded"

// foldInKustomize follows the kustomization's changes as a config with `spec: {}` would, and then folds.
func foldInKustomize(
	ctx context.Context, root *source.Root, doc *yaml.Node, items []*yaml.RNode,
) (*pipeline.Result, error) {
	if err := config.CheckRolloutTransformer(doc); err != nil {
		return nil, err
	}
	isOwnConfig := func(item *yaml.RNode) bool { return config.IsRolloutTransformer(item.YNode()) }
	if slices.ContainsFunc(items, isOwnConfig) {
		return nil, fmt.Errorf("a %s generates nothing; list it last under `transformers:`",
			config.RolloutTransformerKind)
	}
	c, err := config.Decode(root, node.Map(node.S("apiVersion", config.APIVersion), node.S("kind", config.Kind),
		node.F("metadata", node.Map(node.S("name", fission.Object{Node: doc}.Name()))), node.F("spec", node.Map()),
	), config.Origin{Dir: root.Base()})
	if err != nil {
		return nil, err
	}
	result, err := Kustomize(ctx, &pipeline.Generator{Config: c, Root: root, KeepsNames: true}, items)
	if err != nil {
		return nil, err
	}
	objects := fission.View(result.Objects)
	for _, o := range objects {
		o.SetAnnotation(model.AnnotationOriginalNames, "") // which is for a later run, and none follows
	}
	resolve, err := finalNames(ctx, objects)
	if err != nil {
		return nil, err
	}
	folded := fold.Fold(objects, fold.Options{Resolve: resolve})
	objects, err = folded.Objects()
	for _, o := range objects { // folding has not changed an Environment, but the kustomization may have
		if builderstamp.Get(o) != "" {
			builderstamp.Update(o)
		}
	}
	result.Objects = fission.RNodes(objects)
	result.Diagnostics = slices.DeleteFunc(result.Diagnostics, func(d diag.Diagnostic) bool {
		return d.Kind == diag.NoTrigger
	})
	return result, cmp.Or(problemsOf(folded), err)
}

// finalNames does for a rollout what kustomize does last for plain objects: it follows a reference to the name that
// its object has by now, with the hash that this is yet to get.
func finalNames(
	ctx context.Context, objects []fission.Object,
) (func(fission.Object, fission.Link) (fission.Object, string), error) {
	s := &model.Set{}
	copies := make([]fission.Object, len(objects))
	for i, o := range objects {
		copies[i] = o.Clone()
	}
	if err := (expand.Input{Items: copies}).Apply(ctx, s); err != nil {
		return nil, err
	}
	originals, names := map[*model.Object]fission.Object{}, map[*model.Object]string{}
	members := map[fission.Object]*model.Object{}
	for _, member := range s.All {
		o := objects[slices.Index(copies, member.Object)]
		originals[member], members[o], names[member] = o, member, o.Name()
		if o.Annotation(kustomization.NeedsHash) != "" {
			hash, err := new(hasher.Hasher).Hash(yaml.NewRNode(o.Node))
			if err != nil {
				return nil, fmt.Errorf("%s: %w", o, err)
			}
			names[member] += "-" + hash
		}
	}
	return func(from fission.Object, link fission.Link) (fission.Object, string) {
		if members[from] == nil {
			return fission.Object{}, link.Name()
		}
		target := s.Find(members[from], link.To, "", link.Name())
		return originals[target], cmp.Or(names[target], link.Name())
	}, nil
}

func problemsOf(folded fold.Result) error {
	var problems diag.List
	for _, problem := range folded.Problems {
		problems.Errorf(diag.Position{File: filepath.ToSlash(pathOf(problem.Object))}, "%s", problem.Message)
	}
	return problems.Err()
}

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
