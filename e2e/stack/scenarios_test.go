package stack_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/e2e/stack"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// change is one release of a project that is deployed already.
type change struct {
	name string
	// inScenarios are the indexes of those that make this change, unless all do with -every-scenario.
	inScenarios []int
	edit        func(*shop)
	// failsWith is part of the deployer's report, if the release is to be held back.
	failsWith string
	// then checks what the answers do not show.
	then func(*testing.T, *project)
}

// life is what happens to a project after its first install, in this order.
var life = []change{
	{name: "new code", inScenarios: []int{0, 1, 2, 3, 4, 5}, edit: code("v2")},
	{name: "a broken build", inScenarios: []int{2, 4}, edit: code(doesNotBuild), failsWith: "SyntaxError"},
	{name: "a rollback", inScenarios: []int{2, 4}, edit: code("v1")},
	{name: "maxScale", inScenarios: []int{0, 1}, edit: func(s *shop) { s.MaxScale = 30 }, then: scalesToMaxScale},
	{name: "a variable", inScenarios: []int{3}, edit: func(s *shop) { s.Greeting = "welcome" }},
	{name: "a timeout", inScenarios: []int{5}, edit: func(s *shop) { s.Timeout++ }},
	{name: "a renamed Secret", inScenarios: []int{1}, edit: func(s *shop) { s.MoreFunction = "secrets: [new]" }},
	{name: "a runtime image", inScenarios: []int{4}, edit: func(s *shop) { s.Image += ":2" }, then: runsOnItsImage},
}

// scenario is a way to run that life.
type scenario struct {
	deployer deployer
	executor fission.Executor
	naming   config.Naming
}

// scenarios has each deployer, and each executor with each naming. -every-scenario has every combination.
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
	for _, d := range everyDeployer {
		for _, s := range scenarios[:4] {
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

func TestLife(t *testing.T) {
	needCluster(t)
	for i, s := range chosenScenarios() {
		t.Run(s.String(), func(t *testing.T) {
			p, release := s.install(t)
			p.Run(t, "kubectl", "create", "secret", "generic", "new")
			serving := p.answer()
			for _, c := range life {
				if !*everyScenario && !slices.Contains(c.inScenarios, i) {
					continue
				}
				before := serving
				p.edit(t, c.edit)
				if c.failsWith == "" {
					serving = p.answer()
				}
				if !t.Run(c.name, func(t *testing.T) { p.goesThrough(t, release, c, before, serving) }) {
					return
				}
			}
			p.settles(t)
		})
	}
}

// goesThrough releases one change under traffic. orders gives one answer before it, and one after.
func (p *project) goesThrough(t *testing.T, release release, c change, before, after string) {
	t.Helper()
	client := p.client(before, after)
	count := client.during(t, func() {
		err := release(t)
		if c.failsWith != "" {
			require.ErrorContains(t, err, c.failsWith)
			return
		}
		require.NoError(t, err)
		client.awaitAnswer(t, after)
	})
	t.Log(count)
	p.answers(t, "orders", after)
	if c.then != nil {
		c.then(t, p)
	}
	findings := []string{count.noneFailed(), count.noneWrong()}
	if p.Executor == fission.Poolmgr { // newdeploy loads code unasked
		findings = append(findings, count.noneCold())
	}
	promises(t, findings...)
}

// A container function has no code of its own here, so a variable stands for all that it may change.
func TestTheLifeOfAContainer(t *testing.T) {
	needCluster(t)
	for _, s := range spread(1, scenario{byKubectl, fission.Container, config.Stable}, scenario{byApply, fission.Container, config.Hashed}) {
		t.Run(s.String(), func(t *testing.T) {
			p := newProject(t)
			release := s.deployer.setUp(t, p)
			deploy := func(greeting string, maxScale int) {
				const server = "import os, http.server as s\nclass H(s.BaseHTTPRequestHandler):\n def do_GET(h):\n" +
					"  h.send_response(200); h.end_headers(); h.wfile.write(os.environ['GREETING'].encode())\n" +
					"s.ThreadingHTTPServer(('', 8888), H).serve_forever()"
				testkit.Write(t, p.Dir, files{"fission.yaml": testkit.LocalConfig(fmt.Sprintf(`
  namespace: %s
  functions:
  - {name: orders, executor: container, image: %s, naming: %s, maxScale: %d, env: {GREETING: %s}, triggers: [{http: {path: %s}}],
    spec: {functionTimeout: 6, podspec: {terminationGracePeriodSeconds: 1, containers: [{name: orders, command: [python3, -c, %q]}]}}}`,
					p.Namespace, stack.RuntimeImage, s.naming, maxScale, greeting, p.path("orders"), server))})
				require.NoError(t, release(t))
				p.answers(t, "orders", greeting)
			}
			deploy("hello", 2)
			p.losesNothing(t, "a variable and maxScale", []string{"hello", "welcome"}, func() { deploy("welcome", 3) })
		})
	}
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

func runsOnItsImage(t *testing.T, p *project) {
	t.Helper()
	for _, name := range p.podsOf(t, p.function(t)) {
		assert.Equal(t, p.Image, field(get(t, pod, p.Namespace, name), "spec.containers.image"))
	}
}
