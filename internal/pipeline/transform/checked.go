package transform

import (
	"context"

	"github.com/fission-krm/fission-krm/internal/checks"
	"github.com/fission-krm/fission-krm/internal/config"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/pipeline/model"
)

// Checked marks the hashed Functions of a checked rollout. Each then gets a copy of its Environment, so
// that a new runtime image is checked too, and a new name, since Flux would freeze one that changes stage.
type Checked struct{ Rollout config.Rollout }

// Apply implements model.Step.
func (c Checked) Apply(_ context.Context, s *model.Set) error {
	for _, fn := range s.OfKind(fission.Function) {
		switch {
		case fn.Naming == config.Hashed && c.Rollout.IsChecked():
			fn.SetAnnotation(checks.AnnotationChecked, "true")
		case fn.Naming != config.Hashed || c.Rollout.Check != nil: // else an earlier generator's choice stays
			fn.SetAnnotation(checks.AnnotationChecked, "")
		}
	}
	return nil
}

func isChecked(fn *model.Object) bool { return fn.Annotation(checks.AnnotationChecked) != "" }
