package krm

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/builderstamp"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/fold"
	"github.com/fission-krm/fission-krm/internal/render/kustomize"
	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/expand"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// This file is the FissionRolloutTransformer under the kustomize binary.

// folded is what the transformer makes of some objects.
type folded struct {
	// objects are for the cluster. originals are those that have gone into its rollouts.
	objects, originals []fission.Object
	notes              diag.List
}

// withOriginals leaves those in the build as local config, so that the patches and references of an overlay find them.
func (f folded) withOriginals() []fission.Object {
	for _, o := range f.originals {
		o.SetAnnotation(kustomization.LocalConfig, "true")
	}
	return slices.Concat(f.objects, f.originals)
}

// fold runs the transformer doc. How it does so depends on what comes after it.
func (l level) fold(ctx context.Context, doc *node.Node, items []fission.Object) (folded, error) {
	if err := cmp.Or(config.CheckRolloutTransformer(doc), l.checkBeforeFolding(items)); err != nil {
		return folded{}, err
	}
	if l.isFoldedLater() {
		return folded{objects: items}, nil
	}
	later, isListed := kustomization.TransformersAfterFolding(l.build, l.dir)
	isChangedLater := len(later) > 0 || slices.ContainsFunc(l.above(), func(dir string) bool {
		return !kustomization.OnlyGathers(l.build, dir)
	})
	if isListed && isChangedLater {
		return l.foldForOverlays(ctx, doc, items)
	}
	result, err := l.foldHere(ctx, doc, items)
	if err != nil || l.isInSight && isListed {
		return result, err
	}
	standIns, err := fold.StandIns(result.objects)
	result.objects = append(result.objects, standIns...)
	return result, err
}

// checkBeforeFolding refuses what kustomize would do only to plain objects, or only to rollouts.
func (l level) checkBeforeFolding(items []fission.Object) error {
	if slices.ContainsFunc(items, func(o fission.Object) bool { return config.IsRolloutTransformer(o.Node) }) {
		return fmt.Errorf("a %s generates nothing; list it last under `transformers:`", config.RolloutTransformerKind)
	}
	for _, dir := range kustomization.Levels(l.build, l.build.Base()) {
		for _, variable := range node.Items(kustomization.Read(l.build, dir), "vars") {
			use := "$(" + node.Text(variable, "name") + ")"
			if i := slices.IndexFunc(items, func(o fission.Object) bool {
				return o.IsFission() && strings.Contains(node.Canonical(o.Node), use)
			}); i >= 0 {
				return fmt.Errorf("%s uses %s, and kustomize fills in `vars` only after the functions have gone into "+
					"FissionRollouts; `kustomize edit fix --vars` turns them into replacements", items[i], use)
			}
		}
	}
	return kustomization.CheckPatchesOnRollouts(l.build, l.build.Base())
}

// foldHere folds as if the build ended here. kustomize follows references only at its end, when they are in the
// rollouts, so that is done first.
func (l level) foldHere(ctx context.Context, doc *node.Node, items []fission.Object) (folded, error) {
	linked, err := kustomize.Linked(ctx, l.build, kustomize.Midway{Dir: l.dir, Objects: items})
	if err != nil {
		return folded{}, err
	}
	hashedNames := map[fission.Object]string{}
	for i, o := range items {
		if name := linked[i].Name(); name != o.Name() {
			// If an overlay changes its data, kustomize leads a reference from this hash to the next.
			kustomization.AddPreviousID(o, o.Name(), o.Namespace())
			kustomization.AddPreviousID(o, name, o.Namespace())
			hashedNames[o] = name
		}
		if o.IsFission() && node.IsMap(o.Spec()) {
			node.Set(o.Node, linked[i].Spec(), "spec")
			for key, value := range node.Entries(content(linked[i]).Node, "metadata", "annotations") {
				node.Set(o.Node, value, "metadata", "annotations", key.Value)
			}
		}
	}
	return l.foldFinal(ctx, doc, items, hashedNames)
}

// foldFinal follows the kustomizations' changes as a config with `spec: {}` would, and then folds. hashedNames has
// those that objects are yet to get.
func (l level) foldFinal(
	ctx context.Context, doc *node.Node, items []fission.Object, hashedNames map[fission.Object]string,
) (folded, error) {
	c, err := config.Decode(l.build, node.Map(node.S("apiVersion", fission.OurAPIVersion), node.S("kind", config.Kind),
		node.F("metadata", node.Map(node.S("name", fission.Object{Node: doc}.Name()))), node.F("spec", node.Map()),
	), config.Origin{Dir: l.dir})
	if err != nil {
		return folded{}, err
	}
	g := &pipeline.Generator{Config: c, Root: l.build.Fork(), KeepsNames: true}
	followed, err := Kustomize(ctx, g, fission.RNodes(items))
	if err != nil {
		return folded{}, err
	}
	objects := fission.View(followed.Objects)
	for _, o := range objects {
		o.SetAnnotation(model.AnnotationOriginalNames, "") // which is for a later run, and none follows
	}
	resolve, err := resolver(ctx, objects, hashedNames)
	if err != nil {
		return folded{}, err
	}
	result := fold.Fold(objects, fold.Options{Resolve: resolve})
	objects, err = result.Objects()
	for _, o := range objects { // folding has not changed an Environment, but the kustomization may have
		if builderstamp.Get(o) != "" {
			builderstamp.Update(o)
		}
	}
	notes := slices.DeleteFunc(followed.Diagnostics, func(d diag.Diagnostic) bool { return d.Kind == diag.NoTrigger })
	return folded{objects, result.Folded, notes}, cmp.Or(problemsOf(result), err)
}

// resolver returns a fold.Options.Resolve that finds an object by any name that it has had, or is yet to get.
func resolver(
	ctx context.Context, objects []fission.Object, hashedNames map[fission.Object]string,
) (func(fission.Object, fission.Link) (fission.Object, string), error) {
	s := &model.Set{}
	if err := (expand.Input{Items: objects}).Apply(ctx, s); err != nil {
		return nil, err
	}
	members := map[fission.Object]*model.Object{}
	for _, member := range s.All {
		members[member.Object] = member
	}
	return func(from fission.Object, link fission.Link) (fission.Object, string) {
		if members[from] != nil {
			if target := s.Find(members[from], link.To, "", link.Name()); target != nil {
				return target.Object, cmp.Or(hashedNames[target.Object], target.Name())
			}
		}
		return fission.Object{}, link.Name()
	}, nil
}

func problemsOf(folded fold.Result) error {
	var problems diag.List
	for _, problem := range folded.Problems {
		problems.Errorf(diag.Position{File: filepath.ToSlash(pathOf(problem.Object))}, "%s", problem.Message)
	}
	return problems.Err()
}
