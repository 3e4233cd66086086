package stack_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// These tests follow CHANGELOG.md, from the release that had no engine.

func withOldCheck(s *shop) { s.MoreSpec = "rollout: {check: true, image: " + earlier + "}" }

// upgradeSteps returns the changelog's commands for a deployer.
func (p *project) upgradeSteps(t *testing.T, mark string) string {
	t.Helper()
	blocks := testkit.CodeBlocks(t, "CHANGELOG.md", "sh")
	i := slices.IndexFunc(blocks, func(block string) bool { return strings.Contains(block, mark) })
	require.GreaterOrEqual(t, i, 0, mark)
	return strings.NewReplacer("-n flux-system", "-n "+p.Namespace, "-n shop", "-n "+p.Namespace).Replace(blocks[i])
}

// upgrades does some work under traffic, goes back to what the old release had deployed, and then has the new release
// deploy new code.
func (p *project) upgrades(t *testing.T, release release, work func()) {
	t.Helper()
	p.serves(t)
	routes, packages := p.uids(t), p.specs(t, fission.Package)
	p.losesNothing(t, "the upgrade", []string{p.answer()}, func() {
		work()
		require.NoError(t, release(t))
	})
	assert.NotEmpty(t, p.function(t).Annotation(api.AnnotationRollout))
	for _, r := range list(t, p.Namespace, fission.Rollout) {
		assert.EqualValues(t, api.Ready, field(r, "status.phase"), "a deployer may prune the way back by now")
	}
	assert.Equal(t, routes, p.uids(t), "no route is made anew")
	assert.Equal(t, packages, p.specs(t, fission.Package), "nothing is built again")
	p.losesNothing(t, "a rollback", []string{p.answer()}, func() { p.operates(t, "rollback", "orders") })
	assert.Empty(t, p.function(t).Annotation(api.AnnotationRelease), "the old release serves")
	p.releases(t, "new code", release, code("v2"))
	p.settles(t)
}

func TestTheUpgradeUnderFlux(t *testing.T) {
	needCluster(t)
	for _, stages := range spread(1, []string{"shop-build", "shop-check", "shop-serve"}, []string{"shop-build", "shop-serve"}) {
		t.Run(fmt.Sprint(len(stages), " stages"), func(t *testing.T) {
			p := newProject(t, readyToRun, poolmgr)
			if len(stages) == 3 {
				p.edit(t, withOldCheck)
			}
			p.addGitRepository(t)
			where := []string{"--source=GitRepository/shop", "--path=deploy"}
			apply(t, p.Run(t, append([]string{
				earlier, "flux", "--name=shop", "-n", p.Namespace, fmt.Sprint("--check=", len(stages) == 3),
			}, where...)...))
			require.NoError(t, p.releaseThroughGit(t, earlier))
			for _, name := range stages { // or each would wait half a minute for the one before
				p.notifyFlux(t, kustomization, name)
				require.NoError(t, p.waitForStages(t, "", name))
			}
			release := func(t testing.TB) error { return p.releaseThroughGit(t, "fission-krm", "shop-serve") }
			p.upgrades(t, release, func() {
				serving := p.specs(t, fission.Function, fission.HTTPTrigger)
				require.NoError(t, p.releaseThroughGit(t, "fission-krm"))
				eventually(t, func() string {
					ready := condition(get(t, kustomization, p.Namespace, "shop-build"), "Ready")
					return unless(ready.Reason == "ArtifactFailed", "shop-build says: %s", ready.Message)
				})
				assert.Equal(t, serving, p.specs(t, fission.Function, fission.HTTPTrigger),
					"without the steps, nothing changes")
				testkit.Write(t, p.Dir, files{"flux.yaml": p.fluxObjects(t, where...)})
				p.Run(t, "bash", "-eo", "pipefail", "-c", p.upgradeSteps(t, "inventory"))
			})
			assert.Empty(t, list(t, p.Namespace, job))
		})
	}
}

func TestTheUpgradeUnderArgoCD(t *testing.T) {
	needCluster(t)
	for _, hasHooks := range spread(1, true, false) {
		t.Run(fmt.Sprint("hooks=", hasHooks), func(t *testing.T) {
			p := newProject(t, readyToRun, poolmgr)
			if hasHooks {
				p.edit(t, withOldCheck)
			}
			// All apps share the plugin, so the old one's output is committed.
			deployWith := func(binary string) release {
				return func(t testing.TB) error {
					testkit.Write(t, p.Dir, files{"deploy/all.yaml": p.Run(t, binary, "render", "--deployer=argocd")})
					return p.syncArgoCD(t, "path: deploy")
				}
			}
			p.addToArgoCD(t)
			require.NoError(t, deployWith(earlier)(t))
			p.upgrades(t, deployWith("fission-krm"), func() {})
		})
	}
}

func TestTheUpgradeUnderApply(t *testing.T) {
	needCluster(t)
	for _, s := range spread(1, scenario{byApply, fission.Poolmgr, config.Stable}, scenario{byApply, fission.Newdeploy, config.Hashed}) {
		t.Run(s.String(), func(t *testing.T) {
			p := newProject(t, func(shop *shop) { shop.Executor, shop.Naming = s.executor, s.naming })
			p.applyWith(t, earlier)
			p.upgrades(t, byApply.setUp(t, p), func() {})
		})
	}
}
