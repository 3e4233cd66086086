package stack_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
)

// TestTurningTheCheckOnAndOff follows docs/rollout.md.
func TestTurningTheCheckOnAndOff(t *testing.T) {
	needCluster(t)
	chosen := []scenario{checkedScenarios[1], checkedScenarios[5]}
	if *everyScenario {
		chosen = checkedScenarios
	}
	for _, s := range chosen {
		t.Run(s.String(), func(t *testing.T) {
			p, release := s.install(t, readyToRun)
			isFlux := s.deployer.name == byFluxGit.name
			printKustomizations := func() { apply(t, p.fluxObjects(t, "--source=GitRepository/shop", "--path=deploy")) }
			p.losesNothing(t, "on", []string{p.answer()}, func() {
				if p.edit(t, checked); isFlux {
					serving := p.specs(t, fission.Function, fission.HTTPTrigger)
					p.Run(t, "fission-krm", "render", "--deployer=flux", "-o", "deploy")
					require.NoError(t, p.waitForFlux(t, gitRepository, p.push(t), "shop-build"))
					eventually(t, func() string {
						ready := condition(get(t, kustomization, p.Namespace, "shop-serve"), "Ready")
						return unless(ready.Reason == "ArtifactFailed", "shop-serve says: %s", ready.Message)
					})
					assert.Equal(t, serving, p.specs(t, fission.Function, fission.HTTPTrigger),
						"two Kustomizations change nothing")
					printKustomizations()
				}
				require.NoError(t, release(t))
				assert.NotEmpty(t, p.function(t).Annotation("fission-krm.dev/checked"))
				p.settles(t)
			})
			p.losesNothing(t, "off", []string{p.answer()}, func() {
				if p.edit(t, func(s *shop) { s.IsChecked = false }); s.deployer.name != byApply.name {
					p.Run(t, "fission-krm", "check", "--create")
				}
				if isFlux {
					printKustomizations()
				}
				require.NoError(t, release(t))
				assert.Empty(t, p.function(t).Annotation("fission-krm.dev/checked"))
				if isFlux {
					p.Run(t, "kubectl", "delete", "kustomization", "shop-check")
					p.Run(t, "kubectl", "delete", "functions,environments,pods,jobs,rolebindings,roles,serviceaccounts",
						"--wait=false", "-l", "kustomize.toolkit.fluxcd.io/name=shop-check")
				}
				p.serves(t)
			})
		})
	}
}
