package transform

import (
	"context"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/settings"
)

// RolloutDefaults hands a config's `rollout` to its Functions, since whoever folds them may not see the config.
type RolloutDefaults struct{ Rollout config.Rollout }

// Apply implements model.Step.
func (d RolloutDefaults) Apply(_ context.Context, s *model.Set) error {
	for _, fn := range s.OfKind(fission.Function) {
		if !d.Rollout.IsOff() && fn.Generator() != "" {
			api.AddSettings(fn.Object, api.AnnotationDefaults, settings.OfRollout(d.Rollout))
		}
	}
	return nil
}
