package stack_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/cluster/status"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// answering returns the code of a function that gives a status to so many of every ten requests, and else its text.
func answering(text string, status, ofTen int) files {
	return files{"orders/main.py": fmt.Sprintf("import itertools\ncalls = itertools.count()\n\ndef main():\n"+
		"    return (%[1]q, %[2]d) if next(calls) * %[3]d %% 10 < %[3]d else %[1]q\n", text, status, ofTen)}
}

// withDatabase returns code that fails while a URL does not answer.
func withDatabase(text, url string) files {
	return files{"orders/main.py": fmt.Sprintf("import urllib.request\n\ndef main():\n"+
		"    urllib.request.urlopen(%q).close()\n    return %q\n", url, text)}
}

// trial is a release that passes its check, at ten requests a second.
type trial struct {
	name          string
	deployer      deployer
	rollout       string
	before, after files
	// mayFail is how many requests it may fail before it has gone back. Without it, the release must stay.
	mayFail int
	// says matches the report.
	says string
}

func (row trial) run(t *testing.T) {
	p := newProject(t, readyToRun, poolmgr, func(s *shop) { s.MoreSpec = "rollout: {" + row.rollout + "}" })
	release := row.deployer.setUp(t, p)
	testkit.Write(t, p.Dir, answering("old", 200, 0))
	testkit.Write(t, p.Dir, row.before)
	require.NoError(t, release(t))
	old := p.function(t).Name()
	testkit.Write(t, p.Dir, row.after)
	client := p.client("old", "new")
	var err error
	count := client.during(t, func() {
		client.await(t, "a baseline", func(soFar tally) bool { return soFar.sent >= 60 })
		if err = release(t); err == nil && row.deployer.name != byApply.name {
			err = p.awaitPhase(t, api.Ready) // Flux does not wait for a canary
		}
	})
	t.Log(count, err)
	if row.mayFail == 0 {
		require.NoError(t, err)
		assert.NotEqual(t, old, p.function(t).Name())
		return
	}
	require.Error(t, err)
	assert.Regexp(t, "was turned back: "+row.says, err.Error())
	assert.LessOrEqual(t, len(count.failed), row.mayFail)
	assert.Equal(t, old, p.function(t).Name())
	assert.Contains(t, p.hasStatus(t, "orders", status.Failed, api.ReasonTurnedBack), "fission-krm retry orders")
	p.losesNothing(t, "the same release again", []string{"old"}, func() { require.Error(t, release(t)) })
}

// It runs alone, since it changes the router and restarts the controller.
func TestAReleaseIsJudgedByItsTraffic(t *testing.T) {
	needClusterAlone(t)
	scale(t, "fission", "router", 2)
	defer scale(t, "fission", "router", 1)
	const figures = `GET \S+: \d+ of \d+ requests failed, against 0 of \d+`
	broken, good := answering("new", 500, 10), answering("new", 200, 0)
	slow := files{"orders/main.py": "import time\n\ndef main():\n    time.sleep(0.6)\n    return 'new'\n"}
	// Few run at once, since the count depends on how soon the API server, on the same two cores, answers.
	t.Run("counted", func(t *testing.T) {
		for _, row := range spread(3,
			trial{name: "by flux", deployer: byFluxGit, after: broken, mayFail: 30, says: figures},
			trial{name: "an entry point that is text", deployer: byApply, after: files{"orders/main.py": "main = 'oops'\n"}, mayFail: 30, says: figures},
			trial{name: "in a canary", deployer: byKubectl, rollout: "canary: {steps: [10, 50]}", after: broken, mayFail: 6, says: figures},
			trial{name: "by argocd", deployer: byArgoCD, after: broken, mayFail: 30, says: figures},
		) {
			t.Run(row.name, row.run)
		}
	})
	t.Run("others", func(t *testing.T) {
		for _, row := range spread(2,
			trial{name: "too slow", deployer: byKubectl, rollout: "maxLatency: 500ms", after: slow, mayFail: 1, says: `.* took over 500ms`},
			trial{name: "a good canary", deployer: byFluxGit, rollout: "canary: {steps: [10, 50], interval: 4s}", after: good},
			trial{name: "a fifth fail", deployer: byApply, after: answering("new", 500, 2), mayFail: 120, says: figures},
			trial{name: "steady 404s", deployer: byKubectl, before: answering("old", 404, 7), after: answering("new", 404, 8)},
			trial{name: "a fix from half to a tenth", deployer: byApply, before: answering("old", 500, 5), after: answering("new", 500, 1)},
		) {
			t.Run(row.name, row.run)
		}
		t.Run("both fail alike", bothFailAlike)
		t.Run("no traffic", withNoTraffic)
		t.Run("cron", aCronFunctionGoesBack)
		t.Run("retry, and a commit during a canary", afterGoingBack)
	})
	t.Run("restarts", restartsGiveNoVerdict)
}

// startCanary gives a new release half of the traffic for as long as the test likes.
func startCanary(t *testing.T, p *project, before, after files) {
	t.Helper()
	p.edit(t, func(s *shop) { s.MoreSpec = "rollout: {canary: {steps: [50], interval: 1h}}" })
	release := byKubectl.setUp(t, p)
	testkit.Write(t, p.Dir, before)
	require.NoError(t, release(t))
	testkit.Write(t, p.Dir, after)
	p.Run(t, "bash", "-c", kubectlApply)
	p.awaitWeight(t, "50")
}

func (p *project) awaitWeight(t *testing.T, want string) {
	t.Helper()
	eventually(t, func() string {
		r := get(t, fission.Rollout, p.Namespace, "orders")
		return unless(field(r, "status.weight") == want, "it says %s: %s", field(r, "status.phase"),
			field(r, "status.message"))
	})
}

func bothFailAlike(t *testing.T) {
	p := newProject(t, readyToRun, poolmgr)
	url, setUp := p.database(t)
	startCanary(t, p, withDatabase("old", url), withDatabase("new", url))
	client := p.client("old", "new")
	client.during(t, func() {
		client.await(t, "good answers", func(soFar tally) bool { return soFar.sent >= 40 })
		setUp(false)
		client.await(t, "the outage", func(soFar tally) bool { return len(soFar.failed) >= 100 })
		assert.Contains(t, p.hasStatus(t, "orders", status.Failing, "Failing"), "fission-krm logs orders")
	})
	assert.Equal(t, "50", field(get(t, fission.Rollout, p.Namespace, "orders"), "status.weight"))
}

func withNoTraffic(t *testing.T) {
	p := newProject(t, readyToRun, poolmgr, func(s *shop) { s.MoreSpec = "rollout: {canary: {steps: [10], interval: 1h}}" })
	p.apply(t)
	p.edit(t, code("v2"))
	p.apply(t)
	assert.Equal(t, "name", field(get(t, fission.HTTPTrigger, p.Namespace, "orders"), "spec.functionref.type"))
	p.serves(t)
	p.edit(t, code("v3"), func(s *shop) { s.MoreSpec = "rollout: {canary: {steps: [10], interval: 1h, onLowTraffic: hold}}" })
	assert.Contains(t, p.apply(t), "has 10% of the traffic, and holds there")
}

func aCronFunctionGoesBack(t *testing.T) {
	p := newProject(t, readyToRun, poolmgr, func(s *shop) { s.Trigger = "{cron: '@every 1s'}" })
	release := byKubectl.setUp(t, p)
	require.NoError(t, release(t))
	target := func() string {
		return field(get(t, fission.TimeTrigger, p.Namespace, "orders"), "spec.functionref.name")
	}
	old := target()
	testkit.Write(t, p.Dir, answering("new", 500, 10))
	p.Run(t, "bash", "-c", kubectlApply)
	require.ErrorContains(t, p.awaitPhase(t, api.Ready), "was turned back")
	assert.Equal(t, old, target())
}

func afterGoingBack(t *testing.T) {
	p := newProject(t, readyToRun, poolmgr)
	url, setUp := p.database(t)
	setUp(false)
	startCanary(t, p, answering("old", 200, 0), withDatabase("new", url))
	client := p.client("old", "new", "newer")
	client.during(t, func() {
		require.ErrorContains(t, p.awaitPhase(t, api.Ready), "was turned back")
		setUp(true)
		p.Run(t, "fission-krm", "retry", "orders")
		p.awaitWeight(t, "50")
		testkit.Write(t, p.Dir, answering("newer", 200, 0))
		p.Run(t, "bash", "-c", kubectlApply)
		client.await(t, "the next commit", func(soFar tally) bool { return soFar.last.body == "newer" })
	})
	assert.Contains(t, p.Run(t, "kubectl", "get", "events", "--field-selector=type=Warning"), "TurnedBack")
	admin := in{Env: p.Env}
	pods := list(t, "fission-krm-system", pod)
	assert.Contains(t, admin.Run(t, "curl", "-s", "http://"+field(pods[0], "status.podIP")+":8080/metrics"),
		fmt.Sprintf(`fission_krm_rollout_verdicts_total{name="orders",namespace=%q,reason="TurnedBack"} 1`, p.Namespace))
}

func restartsGiveNoVerdict(t *testing.T) {
	p := anotherProject(t, readyToRun, poolmgr)
	startCanary(t, p, answering("old", 500, 1), answering("new", 500, 1))
	client := p.client("old", "new")
	client.during(t, func() {
		more := func() {
			sent := client.tally().sent
			client.await(t, "more answers", func(soFar tally) bool { return soFar.sent > sent+30 })
		}
		more()
		scale(t, "fission", "router", 1)
		p.Run(t, "kubectl", "delete", "pod", "-n", "fission-krm-system", "--all")
		scale(t, "fission", "router", 2)
		scale(t, "fission-krm-system", "fission-krm-rollouts", 1)
		more()
	})
	r := get(t, fission.Rollout, p.Namespace, "orders")
	assert.Equal(t, "Observing 50", field(r, "status.phase")+" "+field(r, "status.weight"), field(r, "status.message"))
}
