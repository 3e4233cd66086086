package transform_test

import (
	"testing"

	"github.com/fission-krm/fission-krm/internal/dev/steptest"
	"github.com/fission-krm/fission-krm/internal/expand"
	"github.com/fission-krm/fission-krm/internal/model"
	"github.com/fission-krm/fission-krm/internal/transform"
)

func input(s steptest.Setup) model.Step {
	return expand.Input{Items: s.Input, Naming: s.Config.Spec.Naming}
}

func shorthand(s steptest.Setup) model.Step {
	return expand.Shorthand{Spec: s.Config.Spec, Root: s.Root}
}

func TestSteps(t *testing.T) {
	for name, steps := range map[string]func(steptest.Setup) model.Steps{
		"namespaces": func(s steptest.Setup) model.Steps {
			return model.Steps{
				input(s), shorthand(s), transform.Namespaces{Forced: s.Overlay().Namespace, Default: "home"},
			}
		},
		"restore": func(s steptest.Setup) model.Steps {
			return model.Steps{input(s), transform.Restore{}}
		},
		"overlay": func(s steptest.Setup) model.Steps {
			return model.Steps{input(s), transform.Overlay{Settings: s.Overlay(), Root: s.Root}}
		},
		"envfiles": func(s steptest.Setup) model.Steps {
			return model.Steps{transform.ReadEnvFiles{Settings: s.Overlay(), Root: s.Root}}
		},
		"checked": func(s steptest.Setup) model.Steps {
			return model.Steps{
				input(s), shorthand(s), transform.Checked{Rollout: s.Config.Spec.Rollout}, transform.Variables{},
			}
		},
		"substitution": func(s steptest.Setup) model.Steps {
			return model.Steps{shorthand(s), transform.Substitution{}}
		},
		"variables": func(s steptest.Setup) model.Steps {
			return model.Steps{shorthand(s), transform.Variables{}}
		},
		"name": func(s steptest.Setup) model.Steps {
			return model.Steps{input(s), transform.Name{}}
		},
		"relink": func(s steptest.Setup) model.Steps {
			return model.Steps{input(s), transform.Relink{}}
		},
		"stage": func(s steptest.Setup) model.Steps {
			return model.Steps{input(s), transform.Stage{Deployer: s.Config.Spec.Deployer}}
		},
		"validate": func(s steptest.Setup) model.Steps {
			return model.Steps{input(s), transform.Validate{}}
		},
	} {
		t.Run(name, func(t *testing.T) { steptest.Run(t, name, steps) })
	}
}
