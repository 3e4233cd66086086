package pack_test

import (
	"testing"

	"github.com/fission-krm/fission-krm/internal/render/pipeline/expand"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/pack"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/steptest"
)

func TestSteps(t *testing.T) {
	for name, steps := range map[string]func(steptest.Setup) model.Steps{
		"archives": func(s steptest.Setup) model.Steps {
			return model.Steps{
				expand.Shorthand{Spec: s.Config.Spec, Root: s.Root},
				pack.Archives{Root: s.Root, Deliveries: pack.Deliveries{Config: s.Config.Spec.Delivery}},
			}
		},
		"scan": func(s steptest.Setup) model.Steps {
			return model.Steps{expand.Shorthand{Spec: s.Config.Spec, Root: s.Root}, pack.Scan{Root: s.Root}}
		},
	} {
		t.Run(name, func(t *testing.T) { steptest.Run(t, name, steps) })
	}
}
