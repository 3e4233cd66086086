package rollout_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/rollout"
	"github.com/fission-krm/fission-krm/internal/rollout/api"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

func TestARelease(t *testing.T) {
	const canary = `"canary": {"steps": [10, 50], "interval": "20s"}`
	good := "[Loading Checking Moving Observing Ready]"
	for name, row := range map[string]struct {
		next project
		// phases are those that it goes through, and serving what has the traffic in the end.
		phases, serving string
		mayFail         int64
	}{
		"no change":                  {project{code: "v1"}, "[Ready]", "v1@0", 0},
		"new code":                   {project{code: "v2"}, good, "v2@0", 0},
		"maxScale, with one name":    {project{code: "v1", maxScale: 30}, good, "v1@30", 0},
		"only how it is judged":      {project{code: "v1", settings: canary}, "[Ready]", "v1@0", 0},
		"a failed build":             {project{code: doesNotBuild}, "[Failed]", "v1@0", 0},
		"code that does not load":    {project{code: doesNotLoad}, "[Loading Checking Failed]", "v1@0", 0},
		"code that fails requests":   {project{code: failsRequests}, "[Loading Checking Moving Failed]", "v1@0", 10},
		"the same, in a canary":      {project{code: failsRequests, settings: canary}, "[Loading Checking Moving Observing Failed]", "v1@0", 6},
		"the same, with no judging":  {project{code: failsRequests, settings: `"observe": "0s"`}, "[Loading Checking Moving Ready]", "failing@0", 1000},
		"a good canary":              {project{code: "v2", settings: canary}, "[Loading Checking Moving Observing Moving Observing Moving Observing Ready]", "v2@0", 0},
		"from hashed to stable name": {project{code: "v2", isStable: true}, good, "v2@0", 0},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, project{code: "v1"})
			w.push(row.next)
			w.settle()
			assert.Equal(t, row.phases, fmt.Sprint(w.phases))
			assert.Equal(t, row.serving, w.serving())
			assert.LessOrEqual(t, w.failed, row.mayFail)
			assert.Len(t, w.ofKind(fission.Function), 1)
			assert.Len(t, w.ofKind(fission.Environment), 1)
		})
	}
}

func TestAStableFunctionGetsItsNameBack(t *testing.T) {
	w := newWorld(t, project{code: "v1", isStable: true})
	before := w.routed()[0]
	w.push(project{code: "v2", isStable: true})
	w.runUntil(api.Observing)
	assert.NotEqual(t, "orders", w.routed()[0].Name(), "a stand-in serves")
	w.settle()
	assert.Equal(t, "v2@0", w.serving())
	assert.Equal(t, before.UID, w.routed()[0].UID)
}

func TestAStableFunctionWithLittleTrafficIsJudged(t *testing.T) {
	w := newWorld(t, project{code: "v1", isStable: true})
	w.requests = 0
	w.push(project{code: failsRequests, isStable: true})
	for range 30 {
		w.step(unharmed)
	}
	w.requests = 1
	w.settle()
	assert.Equal(t, "v1@0", w.serving())
}

func TestGoingBackRestoresTheRoutes(t *testing.T) {
	for name, row := range map[string]struct {
		next          project
		serving, urls string
	}{
		"a good release with another path": {project{code: "v2", path: "/new"}, "v2@0", "[/new]"},
		"a bad one":                        {project{code: failsRequests, path: "/new"}, "v1@0", "[/orders]"},
		"a path that is refused":           {project{code: "v2", path: takenPath}, "v1@0", "[/orders]"},
		"a good one with another trigger":  {project{code: "v2", route: "other", path: "/new"}, "v2@0", "[/new]"},
		"a bad one with another trigger":   {project{code: failsRequests, route: "other", path: "/new"}, "v1@0", "[/new /orders]"},
	} {
		w := newWorld(t, project{code: "v1"})
		w.requests = 1
		w.push(row.next)
		w.settle()
		var urls []string
		for _, route := range w.ofKind(fission.HTTPTrigger) {
			urls = append(urls, node.Text(route.Spec(), "relativeurl"))
		}
		slices.Sort(urls)
		assert.Equal(t, row.serving+row.urls, w.serving()+fmt.Sprint(urls), name)
	}
}

func TestAReadingThatFailsEndsNoTrial(t *testing.T) {
	w := newWorld(t, project{code: "v1"})
	w.requests = 0
	w.push(project{code: failsRequests})
	w.runUntil(api.Observing)
	w.isRouterSilent = true
	for range 100 {
		w.step(unharmed)
	}
	w.isRouterSilent, w.requests = false, 10
	w.settle()
	assert.Equal(t, "v1@0", w.serving())
}

func TestAnObjectWithNoNameIsInvalid(t *testing.T) {
	for i := range 4 {
		w := newWorld(t, project{code: "v1"})
		node.Delete(w.wanted.Spec.Objects()[i].Node, "metadata")
		w.step(unharmed)
		assert.Equal(t, api.ReasonInvalid, w.wanted.Status.Failure.Reason)
	}
}

func TestARevertMovesOnlyTheRoute(t *testing.T) {
	w := newWorld(t, project{code: "v1"})
	first := w.routed()[0]
	w.push(project{code: "v2"})
	w.runUntil(api.Ready)
	w.push(project{code: "v1"})
	w.settle()
	assert.Same(t, first, w.routed()[0])
}

func TestAVerdictHoldsUntilARetryAndOutlastsTheStatus(t *testing.T) {
	w := newWorld(t, project{code: "v1"})
	w.push(project{code: failsRequests})
	w.settle()
	failed := w.failed
	w.wanted.Status = api.Status{}
	w.settle()
	assert.Equal(t, api.ReasonTurnedBack, w.wanted.Status.Failure.Reason)
	assert.Equal(t, failed, w.failed)

	w.wanted.Annotations[api.AnnotationRetry] = "now"
	w.runUntil(api.Moving)
	w.settle()
	assert.Greater(t, w.failed, failed)
}

func TestACanaryWithoutRequests(t *testing.T) {
	for onLowTraffic, want := range map[string]string{"promote": "Ready 0", "hold": "Observing 10"} {
		w := newWorld(t, project{code: "v1"})
		w.requests = 0
		w.push(project{code: "v2", settings: `"canary": {"steps": [10], "onLowTraffic": "` + onLowTraffic + `"}`})
		for range 600 {
			w.step(unharmed)
		}
		assert.Equal(t, want, fmt.Sprint(w.wanted.Status.Phase, " ", w.wanted.Status.Weight))
	}
}

func TestAGroupWaitsForItsMembers(t *testing.T) {
	group := &api.Group{Name: "shop", Members: []string{"billing", "orders"}, Digest: "now"}
	for name, row := range map[string]struct {
		digest string
		status api.Status
		want   string
	}{
		"one that has passed":                    {"now", api.Status{Phase: api.Checking, Passed: api.GateCheck}, "[Loading Checking Moving Observing]"},
		"one that is loading":                    {"now", api.Status{Phase: api.Loading}, "[Loading Checking]"},
		"one that the deployer is yet to update": {"before", api.Status{Phase: api.Ready, Passed: api.GateTraffic}, "[Loading Checking]"},
		"one that has failed":                    {"now", api.Status{Phase: api.Failed, Failure: &api.Failure{Reason: api.ReasonBuildFailed}}, "[Loading Checking Failed]"},
	} {
		w := newWorld(t, project{code: "v1"})
		w.push(project{code: "v2"})
		w.wanted.Spec.Group = group
		w.others = map[string]*api.FissionRollout{
			"billing": {Spec: api.Spec{Group: &api.Group{Digest: row.digest}}, Status: row.status},
		}
		for range 20 {
			w.step(unharmed)
		}
		assert.Equal(t, row.want, fmt.Sprint(w.phases), name)
		w.others["billing"].Status = api.Status{Phase: api.Ready, Passed: api.GateTraffic}
		w.others["billing"].Spec.Group.Digest = group.Digest
		w.runUntil(api.Ready)
	}
}

func TestABuildIsTriedAgainOnlyIfFissionHasFailed(t *testing.T) {
	for log, isTriedAgain := range map[string]bool{
		`error fetching source package: connection refused`:                   true,
		`environment does not exist: "python"`:                                true,
		`SyntaxError: invalid syntax\nError building deployment package: 500`: false,
	} {
		w := newWorld(t, project{code: "v1"})
		w.push(project{code: doesNotBuild})
		node.SetText(w.ofKind(fission.Package)[0].Node, log, "status", "buildlog")
		decision := rollout.Decide(w.state())
		assert.Equal(t, isTriedAgain, len(decision.Actions) == 1 && decision.Actions[0].Verb == rollout.Rebuild, log)
		assert.Equal(t, !isTriedAgain, strings.HasSuffix(decision.Status.Message,
			"failed to build: SyntaxError: invalid syntax"))
	}
}

func TestThreePackagesStayAndNothingIsWrittenAtRest(t *testing.T) {
	w := newWorld(t, project{code: "v0"})
	for i := range 15 {
		w.push(project{code: code(fmt.Sprint("v", i+1))})
		w.runUntil(api.Ready)
	}
	w.settle()
	assert.Len(t, w.ofKind(fission.Package), rollout.KeptPackages)
	assert.Len(t, w.ofKind(fission.Function), 1)
	writes, status := w.writes, w.wanted.Status
	w.settle()
	assert.Equal(t, writes, w.writes)
	assert.Equal(t, status, w.wanted.Status)
	assert.Zero(t, rollout.Decide(w.state()).After)
}

// The world itself fails if a trigger names a Function that has not passed, or if anything in use is deleted.
func TestNoOrderOfEventsHurtsARequest(t *testing.T) {
	testkit.SeedRapid()
	rapid.Check(t, func(t *rapid.T) {
		isStable := rapid.Bool().Draw(t, "stable")
		settings := rapid.SampledFrom([]string{"", `"observe": "0s"`, `"canary": {"steps": [10, 50], "interval": "3s"}`})
		w := newWorld(t, project{code: "v1", isStable: isStable})
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				w.push(project{
					code:     rapid.SampledFrom([]code{"v1", "v2", "v3", doesNotBuild, doesNotLoad, failsRequests}).Draw(t, "code"),
					maxScale: rapid.IntRange(0, 1).Draw(t, "maxScale"), isStable: isStable,
					settings: settings.Draw(t, "settings"),
					path:     rapid.SampledFrom([]string{"", "/new"}).Draw(t, "path"),
				})
			},
			"steps": func(t *rapid.T) {
				for range rapid.IntRange(1, 8).Draw(t, "steps") {
					w.step(unharmed)
				}
			},
			"kill":            func(t *rapid.T) { w.step(rapid.IntRange(0, 1).Draw(t, "writes")) },
			"lose the status": func(*rapid.T) { w.wanted.Status, w.probes = api.Status{}, nil },
			"restart router":  func(*rapid.T) { clear(w.counters) },
			"traffic":         func(t *rapid.T) { w.requests = int64(rapid.SampledFrom([]int{0, 10, 100}).Draw(t, "requests")) },
			"wait":            func(*rapid.T) { w.now = w.now.Add(40 * time.Second) },
		})
		w.push(project{code: "last", isStable: isStable})
		w.settle()
		require.Equal(t, "last@0", w.serving())
		require.Len(t, w.ofKind(fission.Function), 1)
		require.Equal(t, isStable, w.routed()[0].Name() == "orders")
	})
}

func TestAChangeThatMissesTheRolloutsEnvironmentIsRefused(t *testing.T) {
	w := newWorld(t, project{code: "v1"})
	declared := w.wanted.Spec.Environment.Clone()
	// The sweep leaves this one alone, as it is not among a rollout's copies.
	decide := func() api.Status {
		w.now = w.now.Add(20 * time.Second)
		state := w.state()
		state.Objects = maps.Clone(state.Objects)
		state.Objects[declared.ID()] = &kube.Object{Object: declared}
		decision := rollout.Decide(state)
		assert.Empty(t, decision.Actions)
		w.wanted.Status = decision.Status
		return decision.Status
	}
	require.Equal(t, api.Ready, decide().Phase)

	node.SetText(declared.Spec(), "python-env:patched", "runtime", "image")
	assert.Equal(t, api.Building, decide().Phase, "the deployer may be about to apply the rollout")
	assert.Equal(t, api.Building, decide().Phase)
	for range 2 {
		status := decide()
		require.Equal(t, api.Failed, status.Phase)
		assert.Contains(t, status.Message, "the Environment python differs in spec.runtime.image")
	}

	declared.SetAnnotation(fission.AnnotationGenerator, "other")
	assert.Equal(t, api.Ready, decide().Phase, "another project has taken it over")
	declared.SetAnnotation(fission.AnnotationGenerator, "")

	running := w.ofKind(fission.Environment)[0]
	node.SetText(running.Spec(), "python-env:patched", "runtime", "image")
	assert.Equal(t, api.Ready, decide().Phase, "a webhook has changed both")
}
