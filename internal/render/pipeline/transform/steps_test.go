package transform_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/fission-krm/fission-krm/internal/render/pipeline/expand"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/steptest"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/transform"
)

func input(s steptest.Setup) model.Step {
	return expand.Input{Items: s.Input, Naming: s.Config.Spec.Naming}
}

func shorthand(s steptest.Setup) model.Step {
	return expand.Shorthand{Spec: s.Config.Spec, Root: s.Root}
}

// lock reads the file `items` as those of a lock.
func lock(s steptest.Setup) model.Step {
	items, _ := s.Root.ReadFile(filepath.Join(s.Root.Base(), "items"))
	return expand.Lock{Root: s.Root, Content: []byte("apiVersion: fission-krm.dev/v1alpha1\nkind: FissionPackageLock\n" +
		"metadata: {name: l}\nspec: {generator: shop, items: [" +
		strings.ReplaceAll(string(items), "{kind:", "{apiVersion: fission.io/v1, kind:") + "]}")}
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
		"triggers": func(s steptest.Setup) model.Steps {
			return model.Steps{input(s), transform.Overlay{Settings: s.Overlay(), Root: s.Root}}
		},
		"disable": func(s steptest.Setup) model.Steps {
			return model.Steps{
				input(s), shorthand(s), transform.Overlay{Settings: s.Overlay(), Root: s.Root}, transform.Disable{},
			}
		},
		"suffix": func(s steptest.Setup) model.Steps {
			return model.Steps{
				input(s), shorthand(s), transform.Suffix{Text: "-dev",
					Generators: []string{"shop"}}, transform.Relink{},
			}
		},
		"variants": func(s steptest.Setup) model.Steps {
			return model.Steps{lock(s), transform.Variants{}}
		},
		"verified": func(s steptest.Setup) model.Steps {
			return model.Steps{
				lock(s), transform.Overlay{Settings: s.Overlay(), Root: s.Root}, transform.AsVerified{},
				transform.DropIdleBuilders{},
			}
		},
		"canary": func(s steptest.Setup) model.Steps {
			return model.Steps{lock(s), transform.Split{}, transform.Name{}, transform.MergeEqualVariants{}, transform.Relink{}}
		},
		"envfiles": func(s steptest.Setup) model.Steps {
			return model.Steps{transform.ReadEnvFiles{Settings: s.Overlay(), Root: s.Root}}
		},
		"rollout": func(s steptest.Setup) model.Steps {
			return model.Steps{input(s), shorthand(s), transform.RolloutDefaults{Rollout: s.Config.Spec.Rollout}}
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
	} {
		t.Run(name, func(t *testing.T) { steptest.Run(t, name, steps) })
	}
}
