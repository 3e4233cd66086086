package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/expand"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/pack"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/transform"
	"github.com/fission-krm/fission-krm/internal/support/budget"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/parallel"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// expansion returns the step that adds the config's objects: from the input, a lock or the working tree.
func (g *Generator) expansion(input []fission.Object) model.Step {
	overlay, family := g.Overlay(), g.Family()
	isOurs := func(o fission.Object) bool { return o.IsFission() && slices.Contains(family, o.Generator()) }
	switch {
	case g.ReuseInput && slices.ContainsFunc(input, isOurs):
		return expand.Reuse{Config: g.Config, Overlay: overlay}
	case overlay.Lock.Text != "":
		return expand.Lock{
			Overlay: overlay, OverlayName: g.OverlayName(), Root: g.Root, Generators: family, Content: g.trialLock(),
			MayHoldEnvFiles: g.Config.HasEnvFileOutsideOverlays(),
		}
	}
	return g.workingTree(overlay)
}

func (g *Generator) workingTree(overlay config.Overlay) model.Step {
	spec := g.Config.Spec
	return model.Steps{
		expand.Specs{From: cmp.Or(overlay.Specs, spec.Specs), Root: g.Root, Naming: spec.Naming},
		expand.Shorthand{Spec: spec, Root: g.Root, Namespace: g.Namespace(), Deliveries: g.Deliveries(overlay)},
		expand.SkipUnusedSpecs{},
	}
}

// Deliveries returns the config's settings for the delivery of archives, with those of an overlay.
func (g *Generator) Deliveries(overlay config.Overlay) pack.Deliveries {
	return pack.Deliveries{Config: g.Config.Spec.Delivery, Overlay: overlay.Delivery}
}

func (g *Generator) namespaces() transform.Namespaces {
	own := cmp.Or(g.Config.Spec.Namespace, g.Config.Metadata.Namespace)
	return transform.Namespaces{Forced: g.forcedNamespace(), Default: g.Namespace(), IsHostDefault: own == ""}
}

// Family returns the names of the configs that this one is `from`, the farthest first, and then its own.
func (g *Generator) Family() (names []string) {
	for _, base := range g.Config.Bases() {
		names = append(names, base.Name)
	}
	return append(names, g.Config.Metadata.Name)
}

// declaredNames returns the names that the working tree gives objects of some kinds, in any overlay. It
// may list source directories.
func (g *Generator) declaredNames(ctx context.Context, kinds ...fission.Kind) (names []string) {
	for name, overlay := range g.Config.Spec.Overlays {
		if overlay.Specs != nil || name == g.OverlayName() {
			s := &model.Set{}
			_ = g.workingTree(overlay).Apply(g.withBudget(ctx), s) // what is wrong there is not wrong with the lock
			names = append(names, s.LogicalNames(kinds...)...)
		}
	}
	return names
}

func (g *Generator) withBudget(ctx context.Context) context.Context {
	return budget.Start(ctx, g.Limits)
}

// newSet fails if the options do not suit the config.
func (g *Generator) newSet(p purpose) (*model.Set, error) {
	s, spec := &model.Set{Generator: g.Config.Metadata.Name}, g.Config.Spec
	_, ok := spec.Overlays[g.Options.Overlay]
	if g.Options.Overlay != "" && !ok {
		s.Problems.Add(diag.Diagnostic{
			Severity: diag.Error, Kind: diag.NoRelease, Position: spec.Field("overlays").Position(),
			Message: fmt.Sprintf("unknown overlay %q; %s", g.Options.Overlay,
				text.Suggest(g.Options.Overlay, slices.Collect(maps.Keys(spec.Overlays)))),
		})
	}
	g.checkPreview(s, p == forRender && g.trialLock() == nil)
	var err error
	s.Version, err = fission.ParseVersion(spec.FissionVersion)
	s.Problems.AddError(spec.Field("fissionVersion").Position(), err)
	return s, s.Problems.Err()
}

// run applies the steps for a purpose. Even if it succeeds, the set may have problems.
func (g *Generator) run(ctx context.Context, p purpose, input []fission.Object) (*model.Set, error) {
	s, err := g.newSet(p)
	if err != nil {
		return nil, err
	}
	if budget.From(ctx) == nil { // else several generators share it
		ctx = g.withBudget(ctx)
	}
	g.Root.Enclose(g.Config.Reach())
	err = budget.From(ctx).SpendValues(g.Config.Size())
	if err == nil {
		err = parallel.Protect(func() error { return g.apply(ctx, p, input, s) })
	}
	if errors.Is(err, budget.ErrExceeded) {
		at := diag.Position{File: g.Config.Position().File}
		err = diag.List{{Severity: diag.Error, Kind: diag.OverLimit, Position: at, Message: err.Error()}}
	}
	return s, err
}

func (g *Generator) apply(ctx context.Context, p purpose, input []fission.Object, s *model.Set) error {
	err := g.generateSteps(p, input).Apply(ctx, s)
	if err != nil || p != forRender {
		return err
	}
	if g.Finisher != nil && s.Problems.Err() == nil { // after an error, finishing finds the others at once
		return g.Finisher.take(ctx, g, s)
	}
	own := Options{Preview: g.Preview(), Deployer: g.Deployer()}
	return finishSteps(finishSettings{Options: own, inKustomize: g.ReuseInput}).Apply(ctx, s)
}
