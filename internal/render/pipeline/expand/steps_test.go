package expand_test

import (
	"testing"

	"github.com/fission-krm/fission-krm/internal/render/pipeline/expand"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/steptest"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/transform"
)

func TestSteps(t *testing.T) {
	for name, steps := range map[string]func(steptest.Setup) model.Steps{
		"input": func(s steptest.Setup) model.Steps {
			return model.Steps{expand.Input{Items: s.Input}, expand.RequireObjects{}}
		},
		"reuse": func(s steptest.Setup) model.Steps {
			return model.Steps{expand.Input{Items: s.Input}, expand.Reuse{Config: s.Config, Overlay: s.Overlay()}}
		},
		"shorthand": func(s steptest.Setup) model.Steps {
			return model.Steps{expand.Shorthand{Spec: s.Config.Spec, Root: s.Root}}
		},
		"external": func(s steptest.Setup) model.Steps {
			return model.Steps{
				expand.Shorthand{Spec: s.Config.Spec, Root: s.Root},
				expand.External{Environments: s.Config.Spec.Environments, Root: s.Root}, transform.Variables{},
			}
		},
		"specs": func(s steptest.Setup) model.Steps {
			return model.Steps{expand.Specs{From: s.Config.Spec.Specs, Root: s.Root}, expand.SkipUnusedSpecs{}}
		},
		"lock": func(s steptest.Setup) model.Steps {
			return model.Steps{
				expand.Lock{Overlay: s.Overlay(), OverlayName: "prod", Root: s.Root, Generators: []string{"shop"}},
			}
		},
	} {
		t.Run(name, func(t *testing.T) { steptest.Run(t, name, steps) })
	}
}
