package finish

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/transform"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// FollowChanges carries what kustomize has done to an Environment or a Package on to all that was made from it: to
// the copies that run the code, and to the names that make Fission build and load it. All else keeps its name.
type FollowChanges struct {
	// Naming holds the steps that make those copies and names.
	Naming model.Step
}

// Apply implements model.Step.
func (f FollowChanges) Apply(ctx context.Context, s *model.Set) error {
	outdated := FindOutdated(s)
	if len(outdated) == 0 {
		return nil
	}
	for _, o := range s.All {
		o.IsSettled = o.Kind() == fission.Package || o.Kind() == fission.Function
	}
	for _, o := range outdated {
		o.Object.IsSettled = false
	}
	return f.Naming.Apply(ctx, s)
}

// Outdated is a Package or Function that was made from something which has changed since.
type Outdated struct {
	Object, Changed *model.Object
}

// FindOutdated returns the Packages that would not be rebuilt, and then the Functions that would miss a change.
func FindOutdated(s *model.Set) (outdated []Outdated) {
	packages := map[*model.Object]*model.Object{}
	for _, pkg := range s.OfKind(fission.Package) {
		packages[pkg] = changeToBuild(s, pkg)
		if packages[pkg] != nil {
			outdated = append(outdated, Outdated{pkg, packages[pkg]})
		}
	}
	for _, fn := range s.OfKind(fission.Function) {
		pkg, _ := s.Follow(fn, fission.Package)
		changed := cmp.Or(packages[pkg], changeToRuntime(s, fn))
		if changed != nil {
			outdated = append(outdated, Outdated{fn, changed})
		}
	}
	return outdated
}

// changeToBuild returns the Package or its Environment, if a change to that one needs a new build.
func changeToBuild(s *model.Set, pkg *model.Object) *model.Object {
	if pkg.AsGenerated == nil || !pkg.IsHashed() {
		return nil
	}
	if node.Text(pkg.Spec(), "buildcmd") != node.Text(pkg.AsGenerated.Spec(), "buildcmd") {
		return pkg
	}
	env, _ := s.Follow(pkg, fission.Environment)
	if env == nil || env.AsGenerated == nil || pkg.Role() != fission.Source {
		return nil
	}
	image, command := env.Builder()
	oldImage, oldCommand := env.AsGenerated.Builder()
	if image == oldImage && command == oldCommand {
		return nil
	}
	return env
}

// changeToRuntime returns the declared Environment of a Function, if a change to it does not reach the Function's pods.
func changeToRuntime(s *model.Set, fn *model.Object) *model.Object {
	env, _ := s.Follow(fn, fission.Environment)
	if env == nil || env.AsGenerated == nil || fn.AsGenerated == nil {
		return nil
	}
	image := func(o *model.Object) string { return node.Text(o.Spec(), "runtime", "image") }
	if env.Annotation(model.AnnotationRanOn) != "" && image(env) != image(env.AsGenerated) {
		return env
	}
	original := fn.Annotation(model.AnnotationEnvironment)
	if original == "" {
		// newdeploy does not roll for its Environment's variables.
		variables := func(o fission.Object) string { return node.Canonical(transform.RuntimeVariables(o)) }
		if fn.Executor() == fission.Newdeploy && variables(unrenamed(env)) != variables(env.AsGenerated.Object) {
			return env
		}
		return nil
	}
	declared := s.Find(fn, fission.Environment, "", original)
	if declared == nil || declared.AsGenerated == nil || transform.IsCopyOf(env, declared, fn) {
		return nil
	}
	if hasChanged(env) && !hasChanged(declared) { // a patch is meant for the copy itself
		return nil
	}
	return declared
}

// hasChanged reports whether kustomize has done more to an object's spec than to rename what that refers to.
func hasChanged(o *model.Object) bool {
	return node.Canonical(unrenamed(o).Spec()) != node.Canonical(o.AsGenerated.Spec())
}

// unrenamed returns a copy of an object, whose references lack the prefixes, suffixes and hashes of kustomize.
func unrenamed(o *model.Object) fission.Object {
	copied := fission.Object{Node: node.Clone(o.Node)}
	generated := o.AsGenerated.Links()
	for _, link := range copied.Links() {
		i := slices.IndexFunc(generated, func(old fission.Link) bool {
			return old.Field == link.Field && strings.Contains(link.Name(), old.Name())
		})
		if i >= 0 {
			link.Rename(generated[i].Name())
			generated = slices.Delete(generated, i, i+1)
		}
	}
	return copied
}
