package transform

import (
	"context"
	"fmt"
	"slices"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/builderstamp"
	"github.com/fission-krm/fission-krm/internal/fission/envcopy"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Variants deals with a lock that holds an Environment twice, as it does when only some of its functions have been
// promoted. The first keeps its name. Each other becomes a copy with a hashed name, unless the overlay has made
// it equal.
type Variants struct{}

func isVariant(env *model.Object) bool {
	return env.Variant != "" || env.Annotation(model.AnnotationVariant) != ""
}

// Apply implements model.Step.
func (Variants) Apply(_ context.Context, s *model.Set) error {
	for _, env := range s.OfKind(fission.Environment) {
		if !isVariant(env) {
			continue
		}
		users := slices.DeleteFunc(s.OfKind(fission.Package, fission.Function), func(o *model.Object) bool {
			used, _ := s.Follow(o, fission.Environment)
			return used != env
		})
		declared := s.Find(env, fission.Environment, "", env.Logical)
		if declared != nil && !env.IsInput() {
			users = slices.DeleteFunc(users, func(user *model.Object) bool {
				return suffices(declared, env, user) && moveTo(user, declared)
			})
		}
		env.Dropped = len(users) == 0
		if env.Dropped {
			continue
		}
		nameVariant(s, env, slices.ContainsFunc(users, isSourcePackage))
		for _, user := range users {
			moveTo(user, env)
			if user.Kind() == fission.Function && user.Naming == config.Stable && user.Executor() == fission.Newdeploy {
				s.Problems.Errorf(user.At, "%s needs another release of %s than the other functions, and a stable "+
					"newdeploy Function cannot change Environment; %s", user, env, adviceOnVariant(env, declared))
			}
		}
	}
	return nil
}

func adviceOnVariant(variant, declared *model.Object) string {
	ranOn := func(env *model.Object) string { return env.Annotation(model.AnnotationRanOn) }
	if declared == nil || ranOn(variant) == "" || ranOn(declared) == "" || ranOn(variant) == ranOn(declared) {
		return "promote all the functions on it together"
	}
	return fmt.Sprintf("it was verified on %s and they on %s, so `retry` the older where they are promoted from, and "+
		"promote all the functions on it together", ranOn(variant), ranOn(declared))
}

func isSourcePackage(o *model.Object) bool {
	return o.Kind() == fission.Package && o.Role() == fission.Source
}

// suffices reports whether the declared Environment does for a user all that its variant would.
func suffices(declared, variant, user *model.Object) bool {
	needed := func(env *model.Object) string {
		spec := node.Clone(env.Spec())
		if user.Kind() == fission.Package {
			return node.Canonical(node.Get(spec, "builder"))
		}
		node.Delete(spec, "builder")
		return node.Canonical(node.List(spec, labelsOf(env)))
	}
	return user.Kind() == fission.Package && !isSourcePackage(user) || needed(declared) == needed(variant)
}

func moveTo(user, env *model.Object) bool {
	link, ok := user.Link(fission.Environment)
	if ok {
		link.Rename(env.Name())
	}
	return ok
}

func nameVariant(s *model.Set, env *model.Object, builds bool) {
	if builds {
		env.SetAnnotation(fission.AnnotationStage, string(fission.Build))
	}
	envcopy.Make(env.Object, envcopy.Use{Builds: builds}, namesOf(env), func() {
		unstamped := env.Clone()
		builderstamp.Remove(unstamped)
		env.SetHash(model.Hash("environment variant", node.String(env.Logical), unstamped.Spec(), labelsOf(env)))
	})
	env.SetAnnotation(model.AnnotationVariant, "true")
	s.Alias(env, env.Name())
}
