package transform

import (
	"context"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Substitution passes a function's wish for Flux's variable substitution on to those of its triggers that need it.
type Substitution struct{}

// Apply implements model.Step.
func (Substitution) Apply(_ context.Context, s *model.Set) error {
	for _, o := range s.All {
		if !o.Kind().IsTrigger() || o.Generator() == "" || o.Annotation(fission.AnnotationSubstitute) != "" {
			continue
		}
		fn, _ := s.Follow(o, fission.Function)
		if fn != nil && strings.Contains(node.Canonical(o.Node), "${") {
			o.SetAnnotation(fission.AnnotationSubstitute, fn.Annotation(fission.AnnotationSubstitute))
		}
	}
	return nil
}
