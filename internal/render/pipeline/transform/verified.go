package transform

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/settings"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// AsVerified holds a release to what `promote --verify` saw. An image gets the digest that ran. Another image is an
// error, and so is another builder or command for a promoted build.
type AsVerified struct{}

// Apply implements model.Step.
func (AsVerified) Apply(_ context.Context, s *model.Set) error {
	checked := map[[3]string]string{} // so that the copies of an Environment make no errors of their own
	for _, env := range s.OfKind(fission.Environment) {
		ran := env.Annotation(model.AnnotationRanOn)
		if ran == "" {
			continue
		}
		key := [3]string{env.Logical, ran, model.ImageOf(env.Object)}
		if _, isChecked := checked[key]; !isChecked {
			checked[key] = checkImage(s, env, env)
		}
		if pinned := checked[key]; pinned != "" {
			settings.SetImage(env.Object, pinned)
		}
	}
	for _, fn := range s.OfKind(fission.Function) {
		if fn.Annotation(model.AnnotationRanOn) == "" && fn.Verification.Of == "" {
			continue
		}
		switch env, _ := s.Follow(fn, fission.Environment); {
		case fn.Executor() == fission.Container:
			if pinned := checkImage(s, fn, fn); pinned != "" {
				settings.SetContainerImage(fn.Object, pinned)
			}
		case env == nil:
		case fn.Annotation(model.AnnotationRanOn) != "":
			checkImage(s, fn, env)
		case env.External && env.HasOtherImage:
			reportOther(s, fn, "was verified on the image of %s, and this overlay would run it on %q", env,
				model.ImageOf(env.Object))
		}
	}
	for _, pkg := range s.OfKind(fission.Package) {
		checkRecipe(s, pkg)
	}
	return nil
}

// checkImage holds the image of holder against the one that o ran on. It returns that, if holder is to get it.
func checkImage(s *model.Set, o, holder *model.Object) (pinned string) {
	ran, image := o.Annotation(model.AnnotationRanOn), model.ImageOf(holder.Object)
	_, digest, hasDigest := strings.Cut(image, "@")
	switch {
	case ran == "", hasDigest && strings.HasSuffix(ran, "@"+digest): // which may be in a mirror
	case model.IsPinOf(ran, image):
		return ran
	default:
		reportOther(s, o, "was verified on the image %q, and this overlay would run it on %q", ran, image)
	}
	return ""
}

// checkRecipe leaves out an external Environment, which its owner may change at any time.
func checkRecipe(s *model.Set, pkg *model.Object) {
	was := model.RecipeOn(pkg.Object)
	if was == (model.Recipe{}) {
		return
	}
	var buildsOn fission.Object
	if env, _ := s.Follow(pkg, fission.Environment); env != nil && !env.External {
		buildsOn = env.Object
	}
	here := model.NewRecipe(pkg.Object, buildsOn)
	for _, part := range []struct{ how, was, here string }{
		{"by the builder", was.Builder, here.Builder},
		{"with the command", was.Command, here.Command},
	} {
		if part.was != "" && part.here != "" && part.was != part.here {
			reportOther(s, pkg, "was built %s %q, and this overlay would build it %[1]s %[3]q", part.how, part.was,
				part.here)
		}
	}
}

func reportOther(s *model.Set, o *model.Object, format string, args ...any) {
	s.Problems.Add(diag.Diagnostic{Severity: diag.Error, Kind: diag.NotAsVerified, Position: o.At,
		Message: fmt.Sprintf("%s %s; give both overlays the same in the config, and promote again. To do without what "+
			"was verified, promote from the source with --no-verify --force", o, fmt.Sprintf(format, args...))})
}

// DropIdleBuilders takes the builder from each Environment that has promoted builds and no source.
type DropIdleBuilders struct{ IsOff bool }

// Apply implements model.Step.
func (d DropIdleBuilders) Apply(_ context.Context, s *model.Set) error {
	packages := s.OfKind(fission.Package)
	isBuild := func(pkg *model.Object) bool { return pkg.Annotation(fission.AnnotationBuild) != "" }
	if d.IsOff || !slices.ContainsFunc(packages, isBuild) {
		return nil
	}
	hasBuild, hasSource := map[*model.Object]bool{}, map[fission.ID]bool{}
	for _, pkg := range packages {
		switch env, _ := s.Follow(pkg, fission.Environment); {
		case env == nil:
		case pkg.Role() == fission.Source:
			hasSource[env.ID()] = true // its variants too, which have no names of their own yet
		case isBuild(pkg):
			hasBuild[env] = true
		}
	}
	for env := range hasBuild {
		if !hasSource[env.ID()] && !env.KeepsBuilder && env.Origin == model.FromLock {
			node.Delete(env.Spec(), "builder")
		}
	}
	return nil
}
