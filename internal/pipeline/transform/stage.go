package transform

import (
	"context"

	"github.com/fission-krm/fission-krm/internal/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/fission/builderstamp"
	"github.com/fission-krm/fission-krm/internal/deployer"
	"github.com/fission-krm/fission-krm/internal/config"
)

// Stage adds what makes a rollout safe: the deployer's annotations, and the stamp that keeps a builder alive.
type Stage struct{ Deployer config.Deployer }

// Apply implements model.Step.
func (stage Stage) Apply(_ context.Context, s *model.Set) error {
	objects := s.Output()
	deployer.Annotate(objects, stage.Deployer)
	for _, o := range objects {
		// A hand-written Environment is left as it is, unless this generator or an earlier one has annotated it.
		if o.Generator() != "" || stage.Deployer != "" || builderstamp.Get(o) != "" {
			builderstamp.Update(o)
		}
	}
	return nil
}
