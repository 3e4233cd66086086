package stack_test

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/e2e/stack"
	"github.com/fission-krm/fission-krm/internal/config"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// fault is a release that builds, and must not get traffic.
type fault struct {
	name string
	edit func(*shop)
	// reports is part of what the check says.
	reports string
}

var faults = []fault{
	{"code that throws on load", code(doesNotLoad), "no database"},
	{"a wrong entry point", func(s *shop) { s.Entrypoint = "main.mian" }, "mian"},
	{"a missing Secret", func(s *shop) { s.MoreFunction = "secrets: [absent]" }, "/absent"},
	{"a failing check", func(s *shop) {
		s.Code, s.MoreFunction = "wrong", "check: {contains: right, timeout: 3s}"
	}, `still gives 200 "wrong`},
	{"a runtime image that cannot load the code", func(s *shop) { s.Image = stack.BrokenImage }, "lacks a library"},
}

var checkedScenarios = []scenario{
	{byApply, fission.Poolmgr, config.Hashed},
	{byFluxGit, fission.Poolmgr, config.Hashed},
	{byArgoCD, fission.Poolmgr, config.Hashed},
	{byApply, fission.Newdeploy, config.Hashed},
	{byFluxGit, fission.Newdeploy, config.Hashed},
	{byArgoCD, fission.Newdeploy, config.Hashed},
}

// faultsOf shares the faults out among the scenarios, unless -every-scenario is given.
func faultsOf(scenario int) []fault {
	if *everyScenario {
		return faults
	}
	return faults[scenario%len(faults):][:1]
}

// holdsBack makes a change that must be reported, and get no request. It leaves the project on disk as it was.
func (p *project) holdsBack(t *testing.T, s scenario, release release, f fault) {
	t.Helper()
	good := p.shop
	p.edit(t, f.edit)
	p.losesNothing(t, f.name, []string{good.answer()}, func() {
		err := release(t)
		require.Error(t, err, f.name)
		report := err.Error()
		if s.deployer.name != "apply" {
			report = p.checkLog(t)
		}
		assert.Regexp(t, "Function "+p.Namespace+`/orders\S* failed its check`, report)
		assert.Contains(t, report, f.reports)
	})
	p.edit(t, func(s *shop) { *s = good })
}

// checkLog runs the command in docs/rollout.md.
func (p *project) checkLog(t *testing.T) (log string) {
	t.Helper()
	blocks := testkit.CodeBlocks(t, "docs/rollout.md", "sh")
	command := blocks[slices.IndexFunc(blocks, func(block string) bool {
		return strings.HasPrefix(block, "kubectl logs")
	})]
	eventually(t, func() string { // Argo CD may be trying again
		log = p.Try(t, "sh", "-c", strings.ReplaceAll(command, "-n shop", "")).Stdout
		return unless(strings.Contains(log, "failed"), "the log is %q", log)
	})
	return log
}

// settles waits until nothing is left of earlier releases.
func (p *project) settles(t *testing.T) {
	t.Helper()
	fn := p.function(t)
	eventually(t, func() string {
		var left []string
		for _, o := range list(t, p.Namespace, fission.Function, fission.Environment, fission.HTTPTrigger, pod, job) {
			function := field(o, "metadata.labels.functionName")
			environment := field(o, "metadata.labels.environmentName")
			isCurrent := slices.Contains([]string{"orders", "python", fn.Name(), field(fn, "spec.environment.name")},
				cmp.Or(function, environment, o.Name()))
			isFinishedJob := field(o, "status.succeeded") == "1" || field(o, "status.phase") == "Succeeded"
			if !isCurrent && !isFinishedJob {
				left = append(left, o.String())
			}
		}
		if jobs := list(t, p.Namespace, job); len(jobs) > 2 {
			left = append(left, jobs.Names()...)
		}
		return unless(left == nil, "these are left: %v", left)
	})
}

func TestCheckedRollouts(t *testing.T) {
	needCluster(t)
	for i, s := range checkedScenarios {
		t.Run(s.String(), func(t *testing.T) {
			p, release := s.install(t, checked, readyToRun)
			for j, f := range faultsOf(i) {
				p.holdsBack(t, s, release, f)
				p.releases(t, "its fix", release, code(fmt.Sprint("fix-", j)))
			}
			if *everyScenario || i%2 == 0 {
				p.releases(t, "env", release, func(s *shop) { s.Greeting = "welcome" })
			}
			if *everyScenario || i%2 == 1 {
				p.releases(t, "a rollback", release, func(s *shop) { s.Code, s.Greeting = "v1", "hello" })
			}
			p.settles(t)
		})
	}
}

// Its client sends one request at a time, so one pod is enough, and any request that needs another came too early.
func TestGoodReleasesAreWarm(t *testing.T) {
	needClusterAlone(t)
	chosen := checkedScenarios[:1]
	if *everyScenario {
		chosen = checkedScenarios
	}
	for _, s := range chosen {
		t.Run(s.String(), func(t *testing.T) {
			p := anotherProject(t, checked, readyToRun, func(shop *shop) { shop.Executor, shop.Timeout = s.executor, 2 })
			release := s.deployer.setUp(t, p)
			require.NoError(t, release(t))
			p.serves(t)
			for _, c := range []change{
				{name: "new code", edit: code("v2")},
				{name: "env", edit: func(s *shop) { s.Greeting = "welcome" }},
				{name: "a rollback", edit: func(s *shop) { s.Code, s.Greeting = "v1", "hello" }},
			} {
				before := p.answer()
				p.edit(t, c.edit)
				client := p.client(before, p.answer())
				client.atOnce = 1
				count := client.during(t, func() {
					require.NoError(t, release(t), c.name)
					client.awaitAnswer(t, p.answer())
				})
				t.Logf("%-12s %s", c.name+":", count)
				promises(t, count.noneFailed(), count.noneWrong(), count.noneCold())
			}
		})
	}
}

// This shows that the faults are faults, so that holding them back proves something.
func TestEachFaultIsAnOutageWithoutTheCheck(t *testing.T) {
	needCluster(t)
	for _, f := range faults {
		t.Run(f.name, func(t *testing.T) {
			p := newProject(t, poolmgr, readyToRun)
			p.apply(t, "--no-check")
			good := p.answer()
			p.serves(t)
			p.edit(t, f.edit)
			p.apply(t, "--no-check")
			eventually(t, func() string { // a Function that keeps its name loses its pods
				return unless(p.podsOf(t, p.function(t)) == nil, "a pod of the last release is left")
			})
			client := p.client(good)
			var requests sync.WaitGroup
			for range 2 {
				requests.Go(func() { client.send(t.Context()) })
			}
			requests.Wait()
			count := client.tally()
			t.Log(count)
			if p.Code == "wrong" {
				assert.Len(t, count.wrong, count.sent)
				assert.Equal(t, p.answer(), count.last.body)
				return
			}
			assert.Len(t, count.failed, count.sent)
			for _, got := range count.failed {
				assert.GreaterOrEqual(t, got.status, http.StatusInternalServerError, got)
			}
		})
	}
}

func TestALongRequestOutlivesTheMove(t *testing.T) {
	needCluster(t)
	chosen := []scenario{checkedScenarios[3], checkedScenarios[1], checkedScenarios[5]}
	if *everyScenario {
		chosen = checkedScenarios
	}
	for _, s := range chosen {
		t.Run(s.String(), func(t *testing.T) {
			// Its pods would end five seconds after their Function.
			p, release := s.install(t, checked, readyToRun)
			p.edit(t, code("v2"))
			releasing, done := context.WithCancel(t.Context())
			var client sync.WaitGroup
			client.Go(func() {
				ticks := time.Tick(time.Second)
				for i := 0; i < int(patience.Seconds()) && releasing.Err() == nil; i++ {
					client.Go(func() {
						got := callTaking(lasting(t), p.path("orders"), 10*time.Second)
						assert.Equal(t, http.StatusOK, got.status, got)
					})
					<-ticks
				}
			})
			defer client.Wait()
			defer done()
			require.NoError(t, release(t))
			p.serves(t)
		})
	}
}

func TestARevertAndTwoReleasesAtOnce(t *testing.T) {
	needCluster(t)
	chosen := []scenario{checkedScenarios[4], checkedScenarios[2]}
	if *everyScenario {
		chosen = checkedScenarios
	}
	for _, s := range chosen {
		t.Run(s.String(), func(t *testing.T) {
			p, release := s.install(t, checked, readyToRun)
			p.holdsBack(t, s, release, faults[3])
			p.releases(t, "a revert", release, func(*shop) {})
			p.settles(t)
			p.losesNothing(t, "two releases", []string{"v1 hello", "v2 hello", "v3 hello"}, func() {
				p.edit(t, code("v2"))
				p.startRelease(t, s.deployer)
				p.edit(t, code("v3"))
				require.NoError(t, release(t))
				p.serves(t)
			})
			p.settles(t)
		})
	}
}

// startRelease returns as soon as the deployer has made the new Function. apply is then killed.
func (p *project) startRelease(t *testing.T, d deployer) {
	t.Helper()
	switch d.name {
	case "apply":
		cmd := exec.CommandContext(t.Context(), "fission-krm", "apply")
		cmd.Dir, cmd.Env = p.Dir, append(os.Environ(), p.Env...)
		require.NoError(t, cmd.Start())
		defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	case "argocd":
		p.push(t)
		patch(t, application, "argocd", p.Namespace, "metadata: {annotations: {argocd.argoproj.io/refresh: normal}}")
	default:
		p.Run(t, "fission-krm", "render", "--deployer=flux", "-o", "deploy")
		p.push(t)
		p.notifyFlux(t, gitRepository, "shop")
	}
	eventually(t, func() string {
		return unless(len(list(t, p.Namespace, fission.Function)) > 1, "there is no new Function")
	})
}

func TestAStableFunctionIsCheckedAsATwin(t *testing.T) {
	s := scenario{byFluxGit, fission.Poolmgr, config.Stable}
	p, release := s.install(t, checked, readyToRun)
	p.holdsBack(t, s, release, faults[3])
	// Another Environment, whose old pods Fission would leave serving.
	p.edit(t, func(s *shop) { s.Greeting = "welcome" })
	require.NoError(t, release(t))
	p.serves(t)
	p.settles(t)
}

func TestAHandlerWithoutAGETRouteIsNotRun(t *testing.T) {
	needCluster(t)
	for _, image := range []string{stack.RuntimeImage, stack.UnknownImage} {
		t.Run(path.Base(image), func(t *testing.T) {
			p := newProject(t, poolmgr, readyToRun, func(s *shop) {
				s.Image, s.Trigger = image, `{cron: "0 0 30 2 *"}`
			})
			// A handler that ran would end its process, and with it the check.
			testkit.Write(t, p.Dir, files{"orders/main.py": "import os, version\n\ndef main():\n    os._exit(1)\n"})
			report := p.apply(t)
			assert.Regexp(t, `Function \S+ checked`, report)
			assert.Equal(t, image == stack.UnknownImage, strings.Contains(report, "will start cold"), report)
			assert.NotContains(t, p.Run(t, "kubectl", "logs", "-l", "executorType", "--all-containers", "--tail=-1",
				"--ignore-errors"), "the handler runs")
			p.edit(t, code(doesNotLoad))
			assert.Contains(t, p.fails(t, "apply"), "no database")
			eventually(t, func() string {
				return unless(len(list(t, p.Namespace, fission.Function, fission.HTTPTrigger)) == 1,
					"a twin or a trigger is left")
			})
		})
	}
}

func TestTheCheckCommand(t *testing.T) {
	p := newProject(t, poolmgr, readyToRun, func(s *shop) { s.MoreFunction = "check: {contains: v1, timeout: 2s}" })
	assert.Contains(t, p.fails(t, "check"), "is not in the cluster")
	p.apply(t, "--no-check")
	direct := in{Dir: p.Dir, Env: append(slices.Clone(p.Env), "FISSION_ROUTER_URL=http://"+cluster.Router)}
	assert.Contains(t, direct.Try(t, "fission-krm", "check").Stderr, " checked")
	p.edit(t, code("v2"))
	p.apply(t, "--no-check")
	assert.Contains(t, p.fails(t, "check"), `must give a status from 200 to 299 and the text "v1"`)

	p.edit(t, func(s *shop) { s.MoreFunction = "check: {headers: {authorization: Basic eDp5}}" })
	assert.Contains(t, p.fails(t, "apply"), "set FISSION_ROUTER_URL")
	assert.Contains(t, direct.Try(t, "fission-krm", "apply").Stderr, " checked")

	p.edit(t, func(s *shop) { s.MoreSpec = "rollout: {check: true, router: fission/absent}" })
	p.refuses(t, "the config asks for a check, and Fission's router at fission/absent", "apply")
}
