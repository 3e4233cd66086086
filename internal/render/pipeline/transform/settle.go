package transform

import (
	"context"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
)

// Settle lets generated input keep its name, unless kustomize has changed what it is built from or runs on.
// A render does the same in finish.FollowChanges, where it still has the objects as they were generated.
type Settle struct{ IsOn bool }

// Apply implements model.Step.
func (t Settle) Apply(_ context.Context, s *model.Set) error {
	if !t.IsOn {
		return nil
	}
	for _, pkg := range s.OfKind(fission.Package) {
		pkg.IsSettled = pkg.IsHashed() && packageHash(s, pkg) == pkg.Annotation(fission.AnnotationHash)
	}
	for _, fn := range s.OfKind(fission.Function) {
		pkg, _ := s.Follow(fn, fission.Package)
		isBuiltAgain := pkg != nil && pkg.IsHashed() && !pkg.IsSettled
		fn.IsSettled = fn.Generator() != "" && !isBuiltAgain && hasCurrentEnvironment(s, fn)
	}
	return nil
}

func hasCurrentEnvironment(s *model.Set, fn *model.Object) bool {
	env, _ := s.Follow(fn, fission.Environment)
	declared := s.Find(fn, fission.Environment, "", fn.Annotation(model.AnnotationEnvironment))
	return env == nil || declared == nil || IsCopyOf(env, declared, fn)
}
