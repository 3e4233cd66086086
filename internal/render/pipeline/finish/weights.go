package finish

import (
	"context"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
)

// RelinkWeights follows a namePrefix or nameSuffix into the keys of a canary's weights, which kustomize cannot do.
type RelinkWeights struct{}

// Apply implements model.Step.
func (RelinkWeights) Apply(_ context.Context, s *model.Set) error {
	for _, trigger := range s.OfKind(fission.HTTPTrigger) {
		trigger.RelinkWeights(func(fn fission.ID) bool { return s.Get(fn) != nil })
	}
	return nil
}
