package stack_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/config"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// change is one release of a project that is deployed already.
type change struct {
	name string
	edit func(*shop)
	// failsWith is part of the deployer's report, if the release is to be held back.
	failsWith string
	// keepsFunction means that the release leaves the Function of orders as it is.
	keepsFunction bool
	// then checks what the answers do not show.
	then func(*testing.T, *project)
}

// life is what happens to a project after its first install, in this order.
var life = []change{
	{name: "new code", edit: code("v2")},
	{name: "a broken build", edit: code(doesNotBuild), failsWith: "ailed", keepsFunction: true},
	{name: "its fix", edit: code("v3")},
	{name: "a rollback", edit: code("v2")},
	{name: "maxScale", edit: func(s *shop) { s.MaxScale = 30 }, then: scalesToMaxScale},
	{name: "env", edit: func(s *shop) { s.Greeting = "welcome" }},
	{name: "a removed function", edit: func(s *shop) { s.HasExtra = false }, keepsFunction: true, then: extraIsGone},
}

// scenario is a way to run that life.
type scenario struct {
	deployer deployer
	executor fission.Executor
	naming   config.Naming
}

// scenarios has each deployer, and each executor with each naming. -every-scenario has all sixteen
// combinations of those that wait for builds.
var scenarios = []scenario{
	{byApply, fission.Poolmgr, config.Stable},
	{byFluxGit, fission.Newdeploy, config.Hashed},
	{byFluxOCI, fission.Poolmgr, config.Hashed},
	{byArgoCD, fission.Newdeploy, config.Stable},
	{byKubectl, fission.Poolmgr, config.Hashed},
	{byKpt, fission.Poolmgr, config.Hashed},
}

func chosenScenarios() (chosen []scenario) {
	if !*everyScenario {
		return scenarios
	}
	for _, d := range stagedDeployers {
		for _, s := range scenarios[:4] {
			chosen = append(chosen, scenario{d, s.executor, s.naming})
		}
	}
	return append(chosen, scenarios[4:]...)
}

func (s scenario) isStaged() bool {
	return slices.ContainsFunc(stagedDeployers, func(d deployer) bool { return d.name == s.deployer.name })
}

// life leaves out what a deployer cannot do: wait for a build, or prune.
func (s scenario) life() []change {
	return slices.DeleteFunc(slices.Clone(life), func(c change) bool {
		return c.failsWith != "" && !s.isStaged() || c.name == "a removed function" && s.deployer.name == byKubectl.name
	})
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

func TestLife(t *testing.T) {
	needCluster(t)
	for _, s := range chosenScenarios() {
		t.Run(s.String(), func(t *testing.T) {
			p, release := s.install(t, withExtra, func(shop *shop) {
				if !s.isStaged() {
					readyToRun(shop)
				}
			})
			p.answers(t, "extra", "extra")
			serving := p.answer()
			for _, c := range s.life() {
				before := serving
				p.edit(t, c.edit)
				if c.failsWith == "" {
					serving = p.answer()
				}
				if !t.Run(c.name, func(t *testing.T) { p.goesThrough(t, s, release, c, before, serving) }) {
					return
				}
			}
		})
	}
}

// goesThrough releases one change under traffic. orders gives one answer before it, and one after.
func (p *project) goesThrough(t *testing.T, s scenario, release release, c change, before, after string) {
	t.Helper()
	client := p.client(before, after)
	if s.executor == fission.Poolmgr {
		client.atOnce = 2 // more could stall the Function for minutes, and with it the changes that follow
	}
	count := client.during(t, func() {
		pods := p.podsOf(t, p.function(t))
		err := release(t)
		if c.failsWith != "" {
			require.ErrorContains(t, err, c.failsWith)
			return
		}
		require.NoError(t, err)
		if c.name == "env" && s.executor == fission.Poolmgr && s.naming == config.Stable && s.deployer.name != "apply" {
			// As docs/rollout.md says.
			p.Run(t, "kubectl", "delete", "pod", "--wait=false", "-l", "functionName=orders")
		}
		if s.executor == fission.Poolmgr && !c.keepsFunction {
			p.awaitOtherPods(t, client, pods)
		}
		client.awaitAnswer(t, after)
		p.oldPodsAreGone(t)
	})
	t.Log(count)
	p.answers(t, "orders", after)
	if c.then != nil {
		c.then(t, p)
	}
	findings := []string{count.noneFailed(), count.noneWrong()}
	if s.executor == fission.Poolmgr && !c.keepsFunction { // newdeploy loads code unasked
		findings = append(findings, count.noneCold())
	}
	promises(t, findings...)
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
