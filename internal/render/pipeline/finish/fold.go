package finish

import (
	"context"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/fold"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
)

// Fold replaces the Functions and their triggers with FissionRollouts.
type Fold struct{ fold.Options }

// Apply implements model.Step.
func (f Fold) Apply(_ context.Context, s *model.Set) error {
	if s.Problems.Err() != nil {
		return nil //nolint:nilerr // The set reports them.
	}
	byView := map[fission.Object]*model.Object{}
	for _, o := range s.All {
		byView[o.Object] = o
		o.SetAnnotation(model.AnnotationOriginalNames, "") // which is for a later run, and none follows
	}
	result := fold.Fold(s.OutputBesideItsKind(), f.Options)
	for _, problem := range result.Problems {
		s.Problems.Errorf(byView[problem.Object].At, "%s", problem.Message)
	}
	for _, o := range result.Folded {
		byView[o].Dropped = true
	}
	for _, r := range result.Rollouts {
		o, err := r.Encode()
		if err != nil {
			return err
		}
		s.Add(&model.Object{Object: o, Origin: model.FromManifest})
	}
	return nil
}
