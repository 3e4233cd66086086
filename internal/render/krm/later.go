package krm

import (
	"context"
	"fmt"
	"slices"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/support/diag"
)

// hintAtRollouts is for a generator whose config counts on checks.
func (l level) hintAtRollouts(g *pipeline.Generator) (hints diag.List) {
	rollout := g.Rollout()
	if !rollout.IsOff() && (rollout.Check != nil || g.Deployer() != "") && !l.isFolded() {
		hints.Warnf(diag.Position{}, "nothing checks these releases, unless the kustomization that you build "+
			"lists a %s last under `transformers:`", config.RolloutTransformerKind)
	}
	return hints
}

// checkIsFolded fails for a generator whose functions would pass by the FissionRolloutTransformer of a build.
func (l level) checkIsFolded(g *pipeline.Generator) error {
	folds := func(dir string) bool { return kustomization.ListsRolloutTransformer(l.build, dir) }
	isMeantToBe := !g.Rollout().IsOff() && slices.ContainsFunc(kustomization.Levels(l.build, l.build.Base()), folds)
	if !isMeantToBe || l.isFolded() {
		return nil
	}
	return l.cannotFollow(fmt.Errorf("the config %s would be deployed with no check", g.Config.Metadata.Name))
}

// checkLaterChanges fails if the build goes on to change an Environment or a Package of a generator, and no
// transformer of ours follows that change. It finds out by doing the build in process.
func (l level) checkLaterChanges(ctx context.Context, doc *yaml.Node) error {
	changes := func(dir string) bool { return kustomization.ChangesObjects(kustomization.Read(l.build, dir)) }
	if !slices.ContainsFunc(append(l.above(), l.dir), changes) || !l.isLastGenerator(doc) || l.isFolded() {
		return nil
	}
	finisher := &pipeline.Finisher{}
	objects, err := l.buildPlain(ctx, finisher)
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
		problems.Errorf(diag.Position{File: l.top()},
			"this changes %s after the generator has run, and %s %s; make the change in the config, list a %s "+
				"last under `transformers:`, or build with `fission-krm render`",
			o.Changed, o.Object, effect, config.RolloutTransformerKind)
	}
	return problems.Err()
}

// isLastGenerator reports whether the kustomization lists no config of ours after doc, so that only one of them checks.
func (l level) isLastGenerator(doc *yaml.Node) bool {
	last := doc
	for _, entry := range kustomization.Entries(l.build, l.dir, "generators") {
		for _, listed := range kustomization.Configs(l.build, l.dir, entry) {
			if config.Is(listed) {
				last = listed
			}
		}
	}
	return sameConfig(last, doc)
}
