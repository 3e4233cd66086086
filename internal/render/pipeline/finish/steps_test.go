package finish_test

import (
	"testing"

	"github.com/fission-krm/fission-krm/internal/render/pipeline/expand"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/finish"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/steptest"
)

// The steps that compare objects with what a generator left are tested with kustomize, in test/finish_test.go.
func TestSteps(t *testing.T) {
	input := func(s steptest.Setup) model.Step { return expand.Input{Items: s.Input, Naming: s.Config.Spec.Naming} }
	for name, steps := range map[string]func(steptest.Setup) model.Steps{
		"preview": func(s steptest.Setup) model.Steps {
			return model.Steps{input(s), expand.Shorthand{Spec: s.Config.Spec, Root: s.Root}, finish.Preview{Name: "pr"}}
		},
		"deployer": func(s steptest.Setup) model.Steps {
			chosen := s.Config.Spec.Deployer
			return model.Steps{
				input(s), finish.ForDeployer{Deployer: chosen}, finish.StampBuilders{HandWrittenToo: chosen != ""},
			}
		},
		"validate": func(s steptest.Setup) model.Steps { return model.Steps{input(s), finish.Validate{}} },
	} {
		t.Run(name, func(t *testing.T) { steptest.Run(t, name, steps) })
	}
}
