package stack_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// These tests take over what the last release has deployed, whose engine had no ledgers.

// leftBehind is a state that the last release has left a project in.
type leftBehind struct {
	name string
	// then is the code of a second release, and says is what the new engine says of it.
	then files
	says string
}

func statesLeftBehind() []leftBehind {
	return []leftBehind{
		{name: "at rest"},
		{"in mid-canary", answering("new", 200, 0), "has 50% of the traffic"},
		{"with a release turned back", answering("new", 500, 10), "was turned back"},
	}
}

func (s leftBehind) isCanary() bool { return strings.Contains(s.says, "50%") }

// leave takes a project to the state. deploy returns once its release has settled, or is held.
func (s leftBehind) leave(t *testing.T, p *project, deploy func()) {
	t.Helper()
	p.edit(t, readyToRun, poolmgr, func(shop *shop) {
		if s.isCanary() {
			shop.MoreSpec = "rollout: {minRequests: 100000, canary: {steps: [50], interval: 1s, onLowTraffic: hold}}"
		}
	})
	testkit.Write(t, p.Dir, answering("old", 200, 0))
	deploy()
	p.answers(t, "orders", "old")
	if s.then != nil {
		testkit.Write(t, p.Dir, s.then)
		client := p.client("old", "new")
		client.during(t, func() {
			client.await(t, "a baseline", func(soFar tally) bool { return soFar.sent >= 20 })
			deploy()
		})
	}
}

// staysSo does some work under traffic, which must start no pod for a Function, and move no request.
func (s leftBehind) staysSo(t *testing.T, p *project, work func()) {
	t.Helper()
	route := func() string {
		trigger := get(t, fission.HTTPTrigger, p.Namespace, "orders")
		return field(trigger, "metadata.uid") + " at " + field(trigger, "metadata.generation")
	}
	right := []string{"old"}
	if s.isCanary() {
		right = append(right, "new")
	}
	client := p.client(right...)
	client.atOnce = 1 // so that its requests need no second pod
	before, packages, functions := route(), p.specs(t, fission.Package), p.specs(t, fission.Function)
	var pods []string
	loaded := func() (names []string) {
		for _, fn := range list(t, p.Namespace, fission.Function) {
			names = append(names, p.podsOf(t, fn)...)
		}
		return names
	}
	count := client.during(t, func() {
		client.await(t, "answers", func(soFar tally) bool { return soFar.sent >= 10 })
		pods = loaded()
		work()
		sent := client.tally().sent
		client.await(t, "more answers", func(soFar tally) bool { return soFar.sent >= sent+10 })
	})
	t.Log(s.name, count)
	assert.Empty(t, count.noneFailed()+count.noneWrong(), s.name)
	assert.Equal(t, before, route(), s.name)
	assert.Subset(t, pods, loaded(), "%s: no new pod", s.name)
	assert.Subset(t, functions, p.specs(t, fission.Function), "%s: no new Function", s.name)
	assert.Equal(t, packages, p.specs(t, fission.Package), s.name)
	assert.Contains(t, field(get(t, fission.ConfigMap, p.Namespace, ledgerOfOrders), "data.ledger"), `"stable"`)
}

func TestApplyTakesOverFromTheLastRelease(t *testing.T) {
	needCluster(t)
	for _, s := range statesLeftBehind() {
		t.Run(s.name, func(t *testing.T) {
			p := newProject(t)
			var said string
			s.leave(t, p, func() { said = p.Try(t, released, "apply").Stderr })
			require.Contains(t, said, s.says)
			s.staysSo(t, p, func() {
				out := p.Try(t, "fission-krm", "apply")
				assert.Equal(t, s.then != nil && !s.isCanary(), out.Code != 0, out.Stderr)
				assert.Contains(t, out.Stderr, s.says)
			})
			p.edit(t, func(shop *shop) { shop.MoreSpec = "" })
			p.apply(t, "--prune")
			p.serves(t)
			p.settles(t)
		})
	}
}

// It runs alone, since all tests share the controller.
func TestTheControllerTakesOverFromTheLastRelease(t *testing.T) {
	needClusterAlone(t)
	admin := in{Env: []string{kubeconfig(t, cluster.Config, "fission-krm-system")}}
	install := func(crd, image string) {
		admin.Run(t, "kubectl", "apply", "-f", crd)
		admin.Run(t, "kubectl", "set", "image", "deployment/fission-krm-rollouts", "manager="+image)
		scale(t, "fission-krm-system", "fission-krm-rollouts", 0)
		scale(t, "fission-krm-system", "fission-krm-rollouts", 1)
	}
	upgrade := func() {
		install(testkit.Checkout("deploy/rollout/fission-krm.dev_fissionrollouts.yaml"), "fission-krm:dev")
	}
	defer upgrade()
	install(testkit.Checkout("bin/stack/"+released+"-crd.yaml"), released)
	states := statesLeftBehind()
	projects := make([]*project, len(states))
	awaitWord := func(p *project, says string) {
		eventually(t, func() string {
			r, err := api.Decode(get(t, fission.Rollout, p.Namespace, "orders"))
			require.NoError(t, err)
			isSaid := says == "" && r.Status.Phase == api.Ready || says != "" &&
				strings.Contains(r.Status.Message, says)
			return unless(r.IsCurrent() && isSaid, "it is %s: %s", r.Status.Phase, r.Status.Message)
		})
	}
	for i, s := range states {
		p, says := anotherProject(t), []string{"", s.says}
		s.leave(t, p, func() {
			p.Run(t, "bash", "-ec", "set -o pipefail; "+released+" render --deployer=flux | kubectl apply -f -")
			awaitWord(p, says[0])
			says = says[1:]
		})
		projects[i] = p
	}
	work := func() {
		upgrade()
		for i, p := range projects {
			eventually(t, func() string {
				return unless(field(get(t, fission.Rollout, p.Namespace, "orders"), "status.stable") != "",
					"it is as it was")
			})
			awaitWord(p, states[i].says)
		}
	}
	for i, s := range slices.Backward(states) { // one upgrade, under the traffic of all
		inner := work
		work = func() { s.staysSo(t, projects[i], inner) }
	}
	work()
}
