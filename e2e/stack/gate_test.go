package stack_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/e2e/stack"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// These releases could get past the check, or be held back by it for no reason.

// withSettings makes the code load only if a ConfigMap of kustomize's says so.
func (p *project) withSettings(t *testing.T, mode string) {
	t.Helper()
	testkit.Write(t, p.Dir, files{
		"rollout.yaml": testkit.RolloutTransformer,
		"kustomization.yaml": fmt.Sprintf("namespace: %s\ngenerators: [fission.yaml]\ntransformers: [rollout.yaml]\n"+
			"configMapGenerator: [{name: settings, literals: [mode=%s]}]", p.Namespace, mode),
		"orders/version.py": "import glob\n\nCODE = open(glob.glob('/configs/*/*/mode')[0]).read()\n" +
			"assert CODE != 'bad', 'no such mode'\n",
	})
}

func TestAConfigMapThatKustomizeRenamesIsChecked(t *testing.T) {
	needCluster(t)
	for _, s := range spread(1, byDefault(byKubectl), byDefault(byFluxGit),
		scenario{byApply, fission.Newdeploy, config.Hashed}, scenario{byArgoCD, fission.Newdeploy, config.Hashed}) {
		t.Run(s.String(), func(t *testing.T) {
			p := newProject(t, readyToRun, func(shop *shop) {
				shop.Executor, shop.Timeout, shop.MoreFunction = s.executor, 2, "configMaps: [settings]"
			})
			release := s.deployer.setUp(t, p)
			p.withSettings(t, "one")
			require.NoError(t, release(t))
			p.answers(t, "orders", "one hello")
			p.losesNothing(t, "a bad value", []string{"one hello"}, func() {
				p.withSettings(t, "bad")
				require.Error(t, release(t))
			})
			get(t, fission.ConfigMap, p.Namespace, field(p.function(t), "spec.configmaps.name"))
			p.losesNothing(t, "a good value", []string{"one hello", "two hello"}, func() {
				p.withSettings(t, "two")
				require.NoError(t, release(t))
				p.answers(t, "orders", "two hello")
			})
			eventually(t, func() string { // each good value stays, to go back to
				var left []string
				for _, o := range list(t, p.Namespace, fission.ConfigMap) {
					if strings.HasPrefix(o.Name(), "settings") {
						left = append(left, o.Name())
					}
				}
				wanted := 2
				if s.deployer.name == byApply.name || s.deployer.name == byKubectl.name {
					wanted = 3 // nothing says that the bad one is no longer declared
				}
				return unless(len(left) == wanted, "these are left: %v", left)
			})
		})
	}
}

func TestACheckPassesOnceItsSecretExists(t *testing.T) {
	p := newProject(t, readyToRun, poolmgr, faults[2].edit)
	require.ErrorContains(t, byKubectl.setUp(t, p)(t), "absent")
	p.Run(t, "kubectl", "create", "secret", "generic", "absent")
	in{Dir: t.TempDir(), Env: p.Env}.Run(t, "fission-krm", "retry", "orders")
	require.NoError(t, p.awaitRollouts(t, api.Status.IsReady))
	p.serves(t)
}

func TestAFunctionWithNoTriggerOutlivesAFailedCheck(t *testing.T) {
	p := newProject(t, readyToRun, func(s *shop) { s.Timeout, s.HasNoTrigger = 1, true })
	release := byFluxGit.setUp(t, p)
	require.NoError(t, release(t))
	serving := list(t, p.Namespace, fission.Function).Names()
	p.edit(t, code(doesNotLoad))
	require.Error(t, release(t))
	p.Run(t, collectAll...)
	assert.Subset(t, list(t, p.Namespace, fission.Function).Names(), serving)

	p.edit(t, code("v2"))
	require.NoError(t, release(t))
	eventually(t, func() string { return unless(len(list(t, p.Namespace, fission.Function)) == 1, "the old one is left") })
	assert.NotEqual(t, serving, list(t, p.Namespace, fission.Function).Names())
}

// The route would take the requests of other tests' checks too.
func TestACatchAllRouteDoesNotAnswerTheCheck(t *testing.T) {
	needClusterAlone(t)
	p := anotherProject(t, readyToRun, poolmgr, func(s *shop) {
		s.Trigger = fmt.Sprintf("{http: {path: /%s/orders}}, {name: rest, http: {path: '/{a}/{b}/{rest:.*}'}}",
			s.Namespace)
		s.MoreFunction = "check: [{contains: hello}, {contains: v, timeout: 1s}]"
	})
	p.apply(t)
	p.answers(t, "any/thing", p.answer())
	p.edit(t, code("wrong"))
	assert.Contains(t, p.fails(t, "apply", "--timeout=30s"), `still gives 200 "wrong`)
	p.edit(t, code("v2"))
	p.apply(t, "--timeout=30s")
	p.serves(t)
}

func TestAContainerMustAnswer(t *testing.T) {
	p := newProject(t)
	withPort := func(port int) {
		testkit.Write(t, p.Dir, files{"fission.yaml": testkit.Config(fmt.Sprintf("\n  functions: [{name: web, "+
			"executor: container, image: %s, port: %d, triggers: [{http: {path: %s}}]}]",
			stack.RuntimeImage, port, p.path("web")))})
	}
	withPort(8888)
	assert.Regexp(t, `Function \S+ checked`, p.apply(t))
	serving := p.specs(t, fission.HTTPTrigger)
	withPort(9999)
	assert.Contains(t, p.fails(t, "apply"), "failed its check")
	assert.Equal(t, serving, p.specs(t, fission.HTTPTrigger))
}
