package pipeline

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/deployer"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/finish"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/parallel"
)

// Finisher finishes the objects of all the generators of one render, once nothing else will change them.
type Finisher struct {
	Options
	// Unfolded keeps Functions and triggers plain, for a caller that does not hand the result to a deployer.
	Unfolded bool
	// HasRolloutTransformer means that a kustomization asks for FissionRollouts.
	HasRolloutTransformer bool
	// MatchesKustomize is for a result that must have the bytes of the kustomize binary's. The deployer's annotations
	// and the builder stamp then come before kustomize, as they do there, and not after it.
	MatchesKustomize bool

	// Generators are those that have run, and Packages what they have built.
	Generators []*Generator
	Packages   []model.Package

	sets []*model.Set
	// generated holds each of Fission's objects as a generator has left it.
	generated []*model.Object
}

// annotationGenerated is an index into Finisher.generated. It is on an object only until that is finished.
const annotationGenerated = "fission-krm.dev/generated"

// take notes what a generator has made, or changed.
func (f *Finisher) take(ctx context.Context, g *Generator, s *model.Set) error {
	for _, o := range s.All {
		if earlier := f.asGenerated(o.Object); earlier != nil {
			o.At, o.Enabled = cmp.Or(o.At, earlier.At), cmp.Or(o.Enabled, earlier.Enabled)
			o.SetAnnotation(annotationGenerated, "")
		}
	}
	if f.MatchesKustomize {
		if err := deliverySteps(g.Deployer(), false).Apply(ctx, s); err != nil {
			return err
		}
	}
	f.Generators, f.Packages, f.sets = append(f.Generators, g), append(f.Packages, s.Packages...), append(f.sets, s)
	for _, o := range s.All {
		if !o.IsFission() || o.Dropped || o.External {
			continue
		}
		o.SetAnnotation(annotationGenerated, strconv.Itoa(len(f.generated)))
		f.generated = append(f.generated, o)
	}
	return nil
}

func (f *Finisher) asGenerated(o fission.Object) *model.Object {
	i, err := strconv.Atoi(o.Annotation(annotationGenerated))
	if err != nil || i < 0 || i >= len(f.generated) {
		return nil
	}
	return f.generated[i]
}

// Finish applies the steps that must see the final objects. It returns those, with any warnings.
func (f *Finisher) Finish(ctx context.Context, objects []fission.Object) ([]fission.Object, diag.List, error) {
	s := f.newSet(objects)
	if rollout := f.Rollout(); f.HasRolloutTransformer && rollout.IsOff() {
		s.Problems.Errorf(rollout.Field("check").Position(),
			"this turns rollouts off, and a kustomization lists a %s; remove one of the two",
			config.RolloutTransformerKind)
	}
	err := parallel.Protect(func() error { return finishSteps(f.settings()).Apply(ctx, s) })
	return s.OutputBesideItsKind(), s.Problems.List(), err
}

// Outdated returns what Finish would have to name again, since kustomize has changed what it was made from.
func (f *Finisher) Outdated(objects []fission.Object) []finish.Outdated {
	return finish.FindOutdated(f.newSet(objects))
}

// Validate returns what is wrong with the generators' own objects. It is for a build that has failed on them.
func (f *Finisher) Validate(ctx context.Context) (problems diag.List) {
	for _, s := range f.sets {
		problems.AddError(diag.Position{}, cmp.Or(finish.Validate{}.Apply(ctx, s), s.Problems.Err()))
	}
	return problems
}

func (f *Finisher) newSet(objects []fission.Object) *model.Set {
	s := &model.Set{}
	for _, generated := range f.sets {
		s.Generator, s.Version = cmp.Or(s.Generator, generated.Generator), cmp.Or(generated.Version, s.Version)
		if slices.ContainsFunc(generated.All, (*model.Object).IsInput) { // a transformer owns what is hand-written
			s.Generator = generated.Generator
		}
	}
	for _, view := range objects {
		o := &model.Object{Object: view, Origin: model.FromManifest, AsGenerated: f.asGenerated(view)}
		o.SetAnnotation(annotationGenerated, "")
		o.Logical, o.Naming = o.LogicalName(), config.Stable
		if o.AsGenerated != nil {
			o.Logical, o.At, o.Enabled = o.AsGenerated.Logical, o.AsGenerated.At, o.AsGenerated.Enabled
		}
		if o.IsHashed() {
			o.Naming = config.Hashed
		}
		o.Base = fission.HashedName(o.Logical, o.Annotation(fission.AnnotationHash))
		o.Prefix, o.Suffix = o.Affixes()
		s.Add(o, o.Base)
		if !o.IsEnvironmentCopy() { // a copy shares its logical name with its original
			s.Alias(o, o.Logical)
		}
	}
	f.addExternalEnvironments(s)
	return s
}

// externalEnvironments returns those that the configs only refer to, by name.
func (f *Finisher) externalEnvironments() map[string]*model.Object {
	external := map[string]*model.Object{}
	for _, generated := range f.sets {
		for _, env := range generated.OfKind(fission.Environment) {
			if env.External {
				external[env.Name()] = env
			}
		}
	}
	return external
}

// addExternalEnvironments puts each in the namespaces where it is used, unless the build has the real one there.
func (f *Finisher) addExternalEnvironments(s *model.Set) {
	external := f.externalEnvironments()
	for _, user := range s.OfKind(fission.Package, fission.Function) {
		found, name := s.Follow(user, fission.Environment)
		if found != nil || external[name] == nil {
			continue
		}
		env := *external[name]
		env.Node = node.Clone(env.Node)
		env.Move(user.Namespace())
		s.Add(&env)
	}
}

func (f *Finisher) settings() finishSettings {
	all := finishSettings{
		Options: f.Options, isWholeRender: true, isDelivered: f.MatchesKustomize, packages: f.Packages,
		respell:              f.Deployer != "",
		externalEnvironments: slices.Collect(maps.Keys(f.externalEnvironments())),
	}
	all.Preview, all.Deployer, all.rollout = f.PreviewName(), f.ChosenDeployer(), f.Rollout()
	all.folds, all.isForEngine = f.Folds(), f.Folds() || f.Unfolded && !all.rollout.IsOff()
	return all
}

// Folds reports whether the result has FissionRollouts in place of Functions and triggers.
func (f *Finisher) Folds() bool { return !f.Unfolded && f.NeedsController() }

// NeedsController is Folds for a caller that hands the result to a deployer.
func (f *Finisher) NeedsController() bool {
	return !f.Rollout().IsOff() && (f.HasRolloutTransformer || f.ChosenDeployer() != "")
}

// PreviewName returns the name of the preview that is rendered, if it is one.
func (f *Finisher) PreviewName() string {
	name := f.Preview
	for _, g := range f.Generators {
		name = cmp.Or(name, g.Preview())
	}
	return name
}

// ChosenDeployer returns the deployer that the options or the last config name, if any.
func (f *Finisher) ChosenDeployer() deployer.Tool {
	chosen := f.Deployer
	for _, g := range f.Generators {
		chosen = cmp.Or(g.Deployer(), chosen)
	}
	return chosen
}

// Rollout returns the settings that are in effect. A later generator's outrank an earlier one's.
func (f *Finisher) Rollout() (rollout config.Rollout) {
	for _, g := range f.Generators {
		rollout = rollout.Override(g.Rollout())
	}
	return rollout
}
