package stack_test

import (
	"cmp"
	"context"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/e2e/stack"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// These releases must be reported, and get no request.

// fault is one of them.
type fault struct {
	name string
	edit func(*shop)
	// reports is part of what the deployer, or the rollout, says.
	reports string
}

var faults = []fault{
	{"code that throws on load", code(doesNotLoad), "no database"},
	{"a wrong entry point", func(s *shop) { s.Entrypoint = "main.mian" }, "mian"},
	{"a missing Secret", func(s *shop) { s.MoreFunction = "secrets: [absent]" }, "absent"},
	{"a failing check", func(s *shop) {
		s.Code, s.MoreFunction = "wrong", "check: {contains: right, timeout: 3s}"
	}, `still gives 200 "wrong`},
	{"a runtime image that cannot load the code", func(s *shop) { s.Image = stack.BrokenImage }, "lacks a library"},
}

// holdsBack makes a change that must be reported, and get no request. It leaves the project on disk as it was.
func (p *project) holdsBack(t *testing.T, release release, f fault) {
	t.Helper()
	good := p.shop
	p.edit(t, f.edit)
	p.losesNothing(t, f.name, []string{good.answer()}, func() {
		err := release(t)
		require.ErrorContains(t, err, "failed its check", f.name)
		assert.ErrorContains(t, err, f.reports)
	})
	p.edit(t, func(s *shop) { *s = good })
}

// settles waits until nothing is left of earlier releases.
func (p *project) settles(t *testing.T) {
	t.Helper()
	fn := p.function(t)
	current := []string{"orders", "python", fn.Name(), field(fn, "spec.environment.name")}
	eventually(t, func() string {
		var left []string
		for _, o := range list(t, p.Namespace, fission.Function, fission.Environment, fission.HTTPTrigger, pod) {
			label := func(key string) string { return field(o, "metadata.labels."+key) }
			name := cmp.Or(label("functionName"), label("environmentName"), label("envName"), o.Name())
			if !slices.Contains(current, name) {
				left = append(left, o.ID().String())
			}
		}
		return unless(left == nil, "these are left: %v", left)
	})
}

func TestEachFaultIsHeldBack(t *testing.T) {
	needCluster(t)
	for i, s := range spread(4, chosenScenarios()...) {
		t.Run(s.String(), func(t *testing.T) {
			p, release := s.install(t, readyToRun)
			chosen := faults[i%len(faults):][:1]
			if *everyScenario {
				chosen = faults
			}
			for _, f := range chosen {
				p.holdsBack(t, release, f)
			}
			serving := field(p.function(t), "metadata.uid")
			p.releases(t, "a revert", release, func(*shop) {})
			assert.Equal(t, serving, field(p.function(t), "metadata.uid"))
			p.settles(t)
		})
	}
}

// This shows that the faults are faults, so that holding them back proves something.
func TestEachFaultIsAnOutageWithoutTheCheck(t *testing.T) {
	needCluster(t)
	chosen := faults[3:4]
	if *everyScenario {
		chosen = faults
	}
	for _, f := range chosen {
		t.Run(f.name, func(t *testing.T) {
			p := newProject(t, poolmgr, readyToRun)
			client := p.client(p.answer())
			p.edit(t, f.edit)
			p.apply(t, "--no-check")
			client.send(t.Context())
			count := client.tally()
			if p.Code == "wrong" {
				assert.Equal(t, p.answer(), count.last.body)
				assert.Len(t, count.wrong, 1)
				return
			}
			assert.GreaterOrEqual(t, count.last.status, http.StatusInternalServerError, count.last)
		})
	}
}

func TestALongRequestOutlivesTheMove(t *testing.T) {
	needCluster(t)
	for _, s := range spread(1, scenario{byFluxGit, fission.Poolmgr, config.Stable}, scenario{byApply, fission.Newdeploy, config.Hashed}) {
		t.Run(s.String(), func(t *testing.T) {
			// Its pods would end five seconds after their Function.
			p, release := s.install(t, readyToRun, func(s *shop) { s.Timeout, s.MoreSpec = 15, "rollout: {observe: 0}" })
			p.edit(t, code("v2"))
			releasing, done := context.WithCancel(t.Context())
			var client sync.WaitGroup
			client.Go(func() {
				ticks := time.Tick(3 * time.Second)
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
			p.settles(t)
		})
	}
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
				left := list(t, p.Namespace, fission.Function, fission.HTTPTrigger)
				return unless(len(left) == 1, "a twin or a trigger is left: %v", left.Names())
			})
		})
	}
}

func TestTheCheckCommand(t *testing.T) {
	p := newProject(t, poolmgr, readyToRun, func(s *shop) { s.MoreFunction = "check: {contains: v1, timeout: 2s}" })
	assert.Contains(t, p.fails(t, "check"), "is not deployed")
	p.apply(t, "--no-check")
	direct := in{Dir: p.Dir, Env: append(slices.Clone(p.Env), "FISSION_ROUTER_URL=http://"+cluster.Router)}
	assert.Contains(t, direct.Try(t, "fission-krm", "check").Stderr, " checked")
	p.edit(t, code("v2"))
	p.apply(t, "--no-check")
	assert.Contains(t, p.fails(t, "check"), `must give a status from 200 to 299 and the text "v1"`)

	p.edit(t, code("v3"), func(s *shop) { s.MoreSpec = "rollout: {router: fission/absent}" })
	p.refuses(t, "pass --no-check", "apply")
}

func TestAGroupPassesTogether(t *testing.T) {
	needCluster(t)
	for _, d := range spread(1, byKubectl, byApply) {
		t.Run(d.name, func(t *testing.T) {
			p, release := byDefault(d).install(t, readyToRun, withExtra, func(s *shop) { s.MoreDefaults = "group: shop" })
			p.answers(t, "extra", "extra")
			hotfix := files{"extra/main.py": "def main():\n    return 'hotfix'\n"}
			p.edit(t, code(doesNotLoad))
			testkit.Write(t, p.Dir, hotfix)
			losesNothingAt(t, p.path("extra"), "a hotfix in the group", []string{"extra"}, func() {
				eventually(t, func() string { // kubectl's wait ends at the first failure
					err := release(t)
					require.Error(t, err)
					return unless(strings.Contains(err.Error(),
						"it is in the group shop with orders, which has failed"), "%v", err)
				})
			})
			p.edit(t, code("v2"))
			testkit.Write(t, p.Dir, hotfix)
			require.NoError(t, release(t))
			p.serves(t)
			p.answers(t, "extra", "hotfix")
		})
	}
}
