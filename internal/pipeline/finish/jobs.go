package finish

import (
	"context"

	"github.com/fission-krm/fission-krm/internal/checks"
	"github.com/fission-krm/fission-krm/internal/config"
	"github.com/fission-krm/fission-krm/internal/deployer"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/pipeline/model"
)

// Jobs makes sure that all Functions were named for one layout, and adds the Jobs of a checked rollout.
type Jobs struct {
	Rollout config.Rollout
	// Deployer is who runs the Jobs. Without one, none are added.
	Deployer config.Deployer
}

// Apply implements model.Step.
func (j Jobs) Apply(_ context.Context, s *model.Set) error {
	for _, fn := range s.OfKind(fission.Function) {
		if fn.IsHashed() && isChecked(fn) != j.Rollout.IsChecked() {
			s.Problems.Errorf(j.Rollout.Position(), "the configs of one project must agree on rollout.check, "+
				"and that of %s does not; set it in each", fn)
			return nil
		}
	}
	if !j.Rollout.IsChecked() || j.Deployer == "" {
		return nil
	}
	objects := s.Output()
	deployer.Annotate(objects, j.Deployer)
	all, err := checks.Jobs{Deployer: j.Deployer, Rollout: j.Rollout}.Add(objects)
	s.Problems.AddError(j.Rollout.Position(), err)
	for _, o := range all[min(len(objects), len(all)):] {
		s.Add(&model.Object{Object: o, Origin: model.FromManifest})
	}
	return nil
}
