package pipeline

import (
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/deployer"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/fold"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/expand"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/finish"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/pack"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/settings"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/transform"
)

// This file lists all that happens to a project: generate makes a config's objects, and finish sees the final ones.

// purpose says which of the steps of generate a run needs.
type purpose int

const (
	// forRender is also for `ls`, and for a transformer.
	forRender purpose = 1 << iota
	// forLock gives a release as it is before any overlay.
	forLock
	// forSnapshot only reads files.
	forSnapshot
)

// generateSteps makes the objects of one config, and applies its overlay to them and to the input.
func (g *Generator) generateSteps(p purpose, input []fission.Object) (steps model.Steps) {
	spec, overlay := g.Config.Spec, g.Overlay()
	for _, row := range []struct {
		neededFor purpose
		step      model.Step
	}{
		{forRender, expand.Input{Items: input, Locate: g.Locate, Naming: spec.Naming}},
		{forRender | forLock | forSnapshot, g.expansion(input)},
		{forRender | forLock | forSnapshot, expand.External{Environments: spec.Environments, Root: g.Root}},
		{forRender | forLock, expand.RequireObjects{At: spec.Position()}},
		{forRender | forSnapshot, g.namespaces()},
		{forRender, transform.Settle{IsOn: g.KeepsNames}},
		{forRender, transform.Restore{}},
		{forRender, transform.Overlay{
			Settings: overlay, Root: g.Root, Declared: g.declaredNames, Promoting: g.trialLock() != nil,
			Preview: g.Preview(), Written: g.writtenOverlay(),
		}},
		{forSnapshot, transform.ReadEnvFiles{Settings: overlay, Root: g.Root}},
		// Names hash these images, so they cannot wait for finish.
		{forRender, transform.Images{ByName: g.Images, IsPreview: g.Preview() != ""}},
		{forRender, transform.Disable{MayDropInput: g.ReuseInput}},
		{forRender, transform.AsVerified{}},
		{forRender, transform.DropIdleBuilders{IsOff: g.trialLock() != nil}},
		{forRender, transform.State{}},
		{forRender, transform.Suffix{Text: overlay.NameSuffix, Generators: g.Family()}},
		{forRender, transform.Variants{}},
		{forRender, transform.Split{}},
		{forRender, transform.RolloutDefaults{Rollout: g.Rollout()}},
		{forRender | forLock, pack.Archives{Root: g.Root, Config: g.Config, Deliveries: g.Deliveries(overlay)}},
		{forSnapshot, pack.Scan{Root: g.Root, Config: g.Config}},
		{forRender, namingSteps()},
		{forRender, transform.Substitution{}},
	} {
		if row.neededFor&p != 0 {
			steps = append(steps, row.step)
		}
	}
	return steps
}

// namingSteps copies Environments for the Functions that need their own, and hashes the names.
func namingSteps() model.Steps {
	return model.Steps{transform.Variables{}, transform.Name{}, transform.MergeEqualVariants{}, transform.Relink{}}
}

// finishSettings are what finishSteps needs to know.
type finishSettings struct {
	Options
	// isWholeRender is false for a generator that finishes its own objects, since a host has them next.
	isWholeRender bool
	// inKustomize means that this host is kustomize.
	inKustomize bool
	// isDelivered means that the generators have applied deliverySteps. See Finisher.MatchesKustomize.
	isDelivered          bool
	packages             []model.Package
	externalEnvironments []string
	respell              bool
	rollout              config.Rollout
	// folds means that the result has FissionRollouts, and isForEngine that it has, or that `apply` makes them.
	folds, isForEngine bool
}

// finishSteps is all that must see the final objects. A render applies it once, after kustomize.
func finishSteps(f finishSettings) (steps model.Steps) {
	const always = true
	for _, row := range []struct {
		isNeeded bool
		step     model.Step
	}{
		{f.isWholeRender, finish.DefaultNamespace{Namespace: f.HostNamespace}},
		{f.isWholeRender, finish.KeepMountPaths{Packages: f.packages, IsForEngine: f.isForEngine}},
		{f.isWholeRender, finish.RelinkWeights{}},
		// These outrank kustomize's own, and also reach what no generator has seen.
		{f.isWholeRender, transform.Images{ByName: f.Images, IsPreview: f.Preview != ""}},
		{f.isWholeRender, finish.CheckImages{
			Images: f.Images, External: f.externalEnvironments, IsPreview: f.Preview != "",
		}},
		{f.isWholeRender, transform.AsVerified{}},
		{f.isWholeRender, finish.FollowChanges{Naming: model.Steps{transform.Restore{}, namingSteps()}}},
		{always, finish.Preview{Name: f.Preview, InKustomize: f.inKustomize, MayChangeInput: f.isWholeRender}},
		{!f.isDelivered, deliverySteps(f.Deployer, f.respell)},
		{f.isDelivered && f.folds, finish.StampBuilders{}}, // as the FissionRolloutTransformer does, after kustomize
		{always, finish.Validate{}},
		{f.isWholeRender, finish.ValidateRollouts{}},
		{f.folds, finish.Fold{Options: fold.Options{Deployer: f.Deployer, Defaults: settings.OfRollout(f.rollout)}}},
	} {
		if row.isNeeded {
			steps = append(steps, row.step)
		}
	}
	return steps
}

// deliverySteps prepares objects for whoever applies them.
func deliverySteps(tool deployer.Tool, respell bool) model.Steps {
	return model.Steps{
		finish.ForDeployer{Deployer: tool, Respell: respell}, finish.StampBuilders{HandWrittenToo: tool != ""},
	}
}
