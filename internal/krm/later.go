package krm

import (
	"context"
	"slices"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/config"
	"github.com/fission-krm/fission-krm/internal/diag"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/kustomize"
	"github.com/fission-krm/fission-krm/internal/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/pipeline"
	"github.com/fission-krm/fission-krm/internal/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/source"
)

func listsRolloutTransformer(root *source.Root) bool {
	return slices.ContainsFunc(kustomization.Entries(root, root.Base(), "transformers"), func(entry string) bool {
		return kustomization.RolloutTransformer(root, root.Base(), entry) != nil
	})
}

// hintAtRollouts is for a generator whose config counts on checks. It cannot see a kustomization above its own.
func hintAtRollouts(g *pipeline.Generator) (hints diag.List) {
	rollout := g.Rollout()
	if !rollout.IsOff() && (rollout.Check != nil || g.Deployer() != "") && !listsRolloutTransformer(g.Root.Fork()) {
		hints.Warnf(diag.Position{}, "nothing checks these releases, unless the kustomization that you build "+
			"lists a %s "+
			"last under `transformers:`", config.RolloutTransformerKind)
	}
	return hints
}

// checkLaterChanges fails if the kustomization that runs a generator goes on to change an Environment or a Package,
// and no transformer of ours follows that change. It finds out by building the kustomization in process. What builds
// on this kustomization is out of a generator's sight.
func checkLaterChanges(ctx context.Context, root *source.Root, doc *yaml.Node) error {
	root = root.Fork()
	if !kustomization.ChangesObjects(kustomization.Read(root, root.Base())) || !isLastGenerator(root, doc) {
		return nil
	}
	if listsRolloutTransformer(root) {
		return nil
	}
	finisher := &pipeline.Finisher{}
	objects, err := kustomize.Build(ctx, kustomize.Options{
		Root: root, OnRolloutTransformer: func() {},
		RunConfig: func(dir string, doc *yaml.Node, items []fission.Object) ([]fission.Object, error) {
			g, err := OpenInKustomization(root.Fork(), dir, doc)
			if err != nil {
				return nil, err
			}
			g.Finisher = finisher
			result, err := Kustomize(ctx, g, fission.RNodes(items))
			if err != nil {
				return nil, err
			}
			return fission.View(result.Objects), nil
		},
	})
	if err != nil { // It needs another plugin, or a part that a container lacks. kustomize reports its own faults.
		return ctx.Err()
	}
	var problems diag.List
	reported := map[*model.Object]bool{}
	for _, o := range finisher.Outdated(objects) {
		if reported[o.Changed] {
			continue
		}
		reported[o.Changed] = true
		effect := "would run without that change"
		if o.Object.Kind() == fission.Package {
			effect = "would not be built again"
		}
		problems.Errorf(diag.Position{File: root.Display(kustomization.Find(root, root.Base()))},
			"this changes %s after the generator has run, and %s %s; make the change in the config, list a %s "+
				"last under `transformers:`, or build with `fission-krm render`",
			o.Changed, o.Object, effect, config.RolloutTransformerKind)
	}
	return problems.Err()
}

// isLastGenerator reports whether the kustomization lists no config of ours after doc, so that only one of them checks.
func isLastGenerator(root *source.Root, doc *yaml.Node) bool {
	last := doc
	for _, entry := range kustomization.Entries(root, root.Base(), "generators") {
		for _, listed := range kustomization.Configs(root, root.Base(), entry) {
			if config.Is(listed) {
				last = listed
			}
		}
	}
	return sameConfig(last, doc)
}
