package stack_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/pkg/config"
	"github.com/fission-krm/fission-krm/pkg/fission"
)

// change is one release of a project that is deployed already.
type change struct {
	name string
	edit func(*shop)
	// failsWith is part of the deployer's report, if the release is to be held back.
	failsWith string
	// then checks what the answers do not show.
	then func(*testing.T, *project)
}

// life is what happens to a project after its first install, in this order.
var life = []change{
	{name: "new code", edit: code("v2")},
	{name: "a broken build", edit: code(doesNotBuild), failsWith: "ailed"},
	{name: "its fix", edit: code("v3")},
	{name: "a rollback", edit: code("v2")},
	{name: "maxScale", edit: func(s *shop) { s.MaxScale = 8 }, then: scalesToMaxScale},
	{name: "env", edit: func(s *shop) { s.Greeting = "welcome" }},
	{name: "a removed function", edit: func(s *shop) { s.HasExtra = false }, then: extraIsGone},
}

// scenario is a way to run that life.
type scenario struct {
	deployer deployer
	executor fission.Executor
	naming   config.Naming
}

// scenarios has each deployer, and each executor with each naming. -every-scenario runs all sixteen.
var scenarios = []scenario{
	{byApply, fission.Poolmgr, config.Stable},
	{byFluxGit, fission.Newdeploy, config.Hashed},
	{byFluxOCI, fission.Poolmgr, config.Hashed},
	{byArgoCD, fission.Newdeploy, config.Stable},
}

func chosenScenarios() (chosen []scenario) {
	if !*everyScenario {
		return scenarios
	}
	for _, d := range deployers {
		for _, s := range scenarios {
			chosen = append(chosen, scenario{d, s.executor, s.naming})
		}
	}
	return chosen
}

func (s scenario) String() string {
	return fmt.Sprintf("%s,%s,%s", s.deployer.name, s.executor, s.naming)
}

// install starts a test with the project's first release.
func (s scenario) install(t *testing.T, adjust ...func(*shop)) (*project, release) {
	t.Helper()
	p := newProject(t, append(adjust, func(shop *shop) { shop.Executor, shop.Naming = s.executor, s.naming })...)
	release := s.deployer.setUp(t, p)
	require.NoError(t, release(t))
	p.serves(t)
	return p, release
}

func withRoomInPods(s *shop) { s.RequestsPerPod = *requestsPerPod }

func TestLife(t *testing.T) {
	needCluster(t)
	for _, s := range chosenScenarios() {
		t.Run(s.String(), func(t *testing.T) {
			p, release := s.install(t, withExtra, withRoomInPods)
			p.answers(t, "extra", "extra")
			serving := p.answer()
			for _, c := range life {
				right := []string{serving}
				if p.edit(t, c.edit); c.failsWith == "" {
					serving = p.answer()
				}
				count := p.during(t, append(slices.Clone(right), serving), func() {
					if err := release(t); c.failsWith == "" {
						require.NoError(t, err, c.name)
					} else {
						require.ErrorContains(t, err, c.failsWith, c.name)
					}
					if c.name == "env" && s.executor == fission.Poolmgr && s.naming == config.Stable &&
						s.deployer.name != "apply" {
						// As docs/rollout.md says.
						p.Run(t, "kubectl", "delete", "pod", "--wait=false", "-l", "functionName=orders")
					}
					p.answers(t, "orders", serving)
					p.oldPodsAreGone(t)
				})
				t.Logf("%-20s %s", c.name+":", count)
				assert.Empty(t, count.wrong, c.name)
				if s.executor != fission.Poolmgr || c.failsWith != "" {
					// Poolmgr may refuse requests while it starts cold.
					assert.Empty(t, count.failed, c.name)
				}
				if c.then != nil {
					c.then(t, p)
				}
			}
		})
	}
}

// oldPodsAreGone waits for the end of a stable newdeploy Function's rolling update. Until
// then the router's open connections to the old pods still get answers from the old code.
func (p *project) oldPodsAreGone(t *testing.T) {
	t.Helper()
	if p.Executor != fission.Newdeploy || p.Naming != config.Stable {
		return
	}
	eventually(t, func() string {
		pods := slices.DeleteFunc(list(t, p.Namespace, pod), func(o fission.Object) bool {
			return field(o, "metadata.labels.functionName") != "orders"
		})
		return unless(len(pods) == 1, "orders has the pods %v", pods.Names())
	})
}

func scalesToMaxScale(t *testing.T, p *project) {
	t.Helper()
	fn, want := p.function(t), strconv.Itoa(p.MaxScale)
	if p.Executor == fission.Poolmgr {
		assert.Equal(t, want, field(fn, "spec.concurrency"))
		return
	}
	eventually(t, func() string {
		for _, hpa := range list(t, p.Namespace, autoscaler) {
			if field(hpa, "metadata.labels.functionName") == fn.Name() && field(hpa, "spec.maxReplicas") == want {
				return ""
			}
		}
		return "no autoscaler has the new maxScale"
	})
}

func extraIsGone(t *testing.T, p *project) {
	t.Helper()
	p.isGone(t, "extra")
	eventually(t, func() string {
		functions := list(t, p.Namespace, fission.Function)
		return unless(len(functions) == 1, "these are left: %v", functions.Names())
	})
}
