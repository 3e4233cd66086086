package stack_test

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// These are everyday releases, with default settings. Each states what users are promised; see knownFailures.

// byDefault is the scenario of a config that chooses nothing.
func byDefault(d deployer) scenario { return scenario{d, fission.Poolmgr, config.Hashed} }

func isAccepted(err error) string { return unless(err == nil, "the release is refused: %v", err) }
func isReported(err error) string { return unless(err != nil, "the deployer reports success") }

// podsOf returns the names of the pods that have loaded a Function, and are not ending.
func (p *project) podsOf(t *testing.T, fn fission.Object) (names []string) {
	t.Helper()
	uid := field(fn, "metadata.uid")
	for _, o := range list(t, p.Namespace, pod) {
		if field(o, "metadata.labels.functionUid") == uid && field(o, "metadata.deletionTimestamp") == "" {
			names = append(names, o.Name())
		}
	}
	return names
}

// promisesToHoldBack deploys a project that does not work. The report must match cause, and no request may get there.
func (p *project) promisesToHoldBack(t *testing.T, release release, good, cause string) {
	t.Helper()
	client := p.client(good, p.answer())
	client.atOnce = 1 // each request to code that does not load uses up a pod
	var err error
	count := client.during(t, func() {
		if err = release(t); err == nil {
			client.await(t, "a failure", func(soFar tally) bool { return soFar.failed != nil })
		}
	})
	t.Log(count)
	promises(t, isReported(err), count.noneFailed(), count.noneWrong(),
		unless(err == nil || matches(cause, err.Error()), "the report does not match %q", cause))
	if err != nil {
		t.Log(err)
	}
}

func TestAHotfixBesideABrokenBuild(t *testing.T) {
	needCluster(t)
	for _, d := range spread(1, byArgoCD, byApply) {
		t.Run(d.name, func(t *testing.T) {
			p, release := scenario{d, fission.Newdeploy, config.Hashed}.install(t, withExtra)
			p.answers(t, "extra", "extra")
			good := p.answer()
			p.edit(t, code(doesNotBuild))
			testkit.Write(t, p.Dir, files{"extra/main.py": "def main():\n    return 'hotfix'\n"})
			p.losesNothing(t, "the broken function", []string{good}, func() { require.Error(t, release(t)) })
			p.answers(t, "extra", "hotfix")
		})
	}
}

// All tests share the store.
func TestTheStoreRestartsDuringARelease(t *testing.T) {
	needClusterAlone(t)
	p := anotherProject(t, func(s *shop) { s.MoreSpec = "delivery: {mode: store}" })
	p.edit(t, code(p.Namespace))
	scaleStore := func(replicas int) {
		patch(t, deployment, "fission-krm", "store", fmt.Sprintf("spec: {replicas: %d}", replicas))
		eventually(t, func() string {
			got := send(lasting(t), http.MethodGet, storeAddress(t), nil)
			return unless((got.status != 0) == (replicas > 0), "the store answers %s", got)
		})
	}
	t.Cleanup(func() { scaleStore(1) })
	p.Run(t, "fission-krm", "publish")
	scaleStore(0)
	release := byKubectl.setUp(t, p)
	p.Run(t, "bash", "-c", kubectlApply)
	eventually(t, func() string {
		message := field(get(t, fission.Rollout, p.Namespace, "orders"), "status.message")
		return unless(strings.Contains(message, "is built again"), "it says %q", message)
	})
	scaleStore(1)
	promises(t, isAccepted(release(t)))
}

func TestTwoAppliesAtOnce(t *testing.T) {
	p := newProject(t, readyToRun, func(s *shop) { s.Timeout = 5 })
	p.apply(t)
	p.serves(t)
	older := &project{shop: p.shop, in: in{Dir: testkit.Repo(t, nil)}}
	older.edit(t, code("older"))
	p.edit(t, code("newer"))

	// The older run starts first, and is slow: its first Package reaches the server when the newer run is waiting.
	isHeld, held := context.WithCancel(t.Context())
	mayGoOn, goOn := context.WithCancel(t.Context())
	older.Env = p.behindGate(t, func(_ http.ResponseWriter, r *http.Request) bool {
		if isWrite(r) && strings.Contains(r.URL.Path, "/packages/") {
			held()
			<-mayGoOn.Done()
		}
		return false
	}).Env
	p.losesNothing(t, "two runs", []string{"v1 hello", older.answer(), p.answer()}, func() {
		olderOutput, _ := older.start(t, "apply")
		<-isHeld.Done()
		newerOutput, _ := p.start(t, "apply")
		newerOutput.await(t, "another run has its turn")
		goOn()
		olderOutput.await(t, "HTTPTrigger "+p.Namespace+"/orders configured")
		newerOutput.await(t, "HTTPTrigger "+p.Namespace+"/orders configured")
		p.serves(t)
	})
}

func TestTheNextReleaseGetsAnEditedSecret(t *testing.T) {
	p := newProject(t, readyToRun, poolmgr, func(s *shop) { s.Greeting = "{secretKeyRef: {name: db, key: greeting}}" })
	setSecret := func(value string) {
		apply(t, fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: %s}, "+
			"stringData: {greeting: %s}}", p.Namespace, value))
	}
	setSecret("old")
	p.apply(t)
	p.answers(t, "orders", "v1 old")
	p.awaitFullPools(t)
	setSecret("new")
	p.edit(t, code("v2"))
	client := p.client("v1 old", "v1 new", "v2 old", "v2 new") // any new pod has the new value
	count := client.during(t, func() {
		p.apply(t)
		client.await(t, "the new code", func(soFar tally) bool { return strings.HasPrefix(soFar.last.body, "v2") })
	})
	hasOldValue := slices.ContainsFunc(client.exchanges, func(e exchange) bool { return e.body == "v2 old" })
	promises(t, count.noneFailed(), count.noneWrong(), unless(!hasOldValue, "the new release has the old value"))
}

// awaitFullPools waits until poolmgr has replaced the pods that it has given to Functions.
func (p *project) awaitFullPools(t testing.TB) {
	t.Helper()
	eventually(t, func() string {
		pools := list(t, p.Namespace, deployment)
		for _, d := range pools {
			if cmp.Or(field(d, "status.readyReplicas"), "0") != field(d, "spec.replicas") {
				return d.Name() + " is not full"
			}
		}
		return unless(len(pools) > 0, "there is no pool")
	})
}
