package transform

import (
	"context"
	"fmt"

	"github.com/fission-krm/fission-krm/internal/diag"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/pipeline/settings"
)

// AsVerified holds a release to what `promote --verify` saw. An image gets the digest that ran, unless the overlay has
// chosen another. For a promoted build that is an error, as is another builder or command.
type AsVerified struct {
	// IsPromoting means that the lock is a new one, which is being tried.
	IsPromoting bool
}

// Apply implements model.Step.
func (v AsVerified) Apply(_ context.Context, s *model.Set) error {
	for _, o := range s.OfKind(fission.Environment, fission.Function) {
		switch ran := o.Annotation(model.AnnotationRanOn); {
		case ran == "":
		case !model.IsPinOf(ran, model.ImageOf(o.Object)):
			if v.IsPromoting {
				s.Problems.Warnf(o.At, "%s gets the image %s here, and it is %s that has run", o,
					model.ImageOf(o.Object), ran)
			}
		case o.Kind() == fission.Environment:
			settings.SetImage(o.Object, ran)
		default:
			settings.SetContainerImage(o.Object, ran)
		}
	}
	for _, fn := range s.OfKind(fission.Function) {
		if pkg, _ := s.Follow(fn, fission.Package); pkg != nil && pkg.Annotation(fission.AnnotationBuild) != "" {
			checkRecipe(s, pkg, fn)
		}
	}
	return nil
}

func checkRecipe(s *model.Set, pkg, fn *model.Object) {
	environmentOf := func(o *model.Object) (found fission.Object) {
		if env, _ := s.Follow(o, fission.Environment); env != nil {
			return env.Object
		}
		return found
	}
	runsOn := environmentOf(fn)
	was, here := model.RecipeOn(pkg.Object), model.NewRecipe(pkg.Object, environmentOf(pkg), runsOn)
	if here.Runtime == runsOn.Annotation(model.AnnotationRanOn) && model.IsPinOf(here.Runtime, was.Runtime) {
		here.Runtime = was.Runtime
	}
	for _, part := range []struct{ what, was, here string }{
		{"by the builder", was.Builder, here.Builder},
		{"with the command", was.Command, here.Command},
		{"for the image", was.Runtime, here.Runtime},
	} {
		if part.was != "" && part.here != "" && part.was != part.here {
			s.Problems.Add(diag.Diagnostic{Severity: diag.Error, Kind: diag.OtherBuild, Position: pkg.At,
				Message: fmt.Sprintf("%s was built %s %q, and this overlay would build it %[2]s %[4]q; give both "+
					"overlays the same, in the config, and promote again. To build it here, promote with --no-verify",
					pkg, part.what, part.was, part.here)})
		}
	}
}

// DropIdleBuilders takes the builder from each Environment that has promoted builds and no source.
type DropIdleBuilders struct{ IsOff bool }

// Apply implements model.Step.
func (d DropIdleBuilders) Apply(_ context.Context, s *model.Set) error {
	hasBuild, hasSource := map[*model.Object]bool{}, map[fission.ID]bool{}
	for _, pkg := range s.OfKind(fission.Package) {
		switch env, _ := s.Follow(pkg, fission.Environment); {
		case env == nil:
		case pkg.Role() == fission.Source:
			hasSource[env.ID()] = true // its variants too, which have no names of their own yet
		case pkg.Annotation(fission.AnnotationBuild) != "":
			hasBuild[env] = true
		}
	}
	for env := range hasBuild {
		if !d.IsOff && !hasSource[env.ID()] && !env.KeepsBuilder && env.Origin == model.FromLock {
			node.Delete(env.Spec(), "builder")
		}
	}
	return nil
}
