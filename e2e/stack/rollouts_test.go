package stack_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/config"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// These are everyday releases, with default settings. Each states what users are promised; see knownFailures.

// byDefault is the scenario of a config that chooses nothing.
func byDefault(d deployer) scenario { return scenario{d, fission.Poolmgr, config.Hashed} }

func isAccepted(err error) string { return unless(err == nil, "the release is refused: %v", err) }
func isReported(err error) string { return unless(err != nil, "the deployer reports success") }

// statusShows holds `status` against what a client is getting.
func (p *project) statusShows(t *testing.T, soFar tally) string {
	t.Helper()
	isFailing := soFar.last.status != http.StatusOK
	return unless(!isFailing || p.Try(t, "fission-krm", "status").Code != 0, "status says healthy")
}

func TestASettingChangesUnderTraffic(t *testing.T) {
	needCluster(t)
	maxScale, timeout := func(s *shop) { s.MaxScale = 30 }, func(s *shop) { s.Timeout = 20 }
	for name, row := range map[string]struct {
		deployer deployer
		edit     func(*shop)
	}{
		"maxScale by apply": {byApply, maxScale}, "a timeout by argocd": {byArgoCD, timeout},
	} {
		t.Run(name, func(t *testing.T) {
			p, release := byDefault(row.deployer).install(t, readyToRun)
			p.edit(t, row.edit)
			client, status := p.client(p.answer()), ""
			count := client.during(t, func() {
				before := p.podsOf(t, p.function(t))
				require.NoError(t, release(t))
				p.awaitOtherPods(t, client, before)
				status = p.statusShows(t, client.tally())
			})
			t.Log(count)
			promises(t, count.noneFailed(), count.noneWrong(), count.noneCold(), status)
		})
	}
}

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

// awaitOtherPods waits until other pods than the given ones serve orders, or a request has failed.
func (p *project) awaitOtherPods(t *testing.T, c *client, before []string) {
	t.Helper()
	c.await(t, "other pods", func(soFar tally) bool {
		now := p.podsOf(t, p.function(t))
		isOld := func(name string) bool { return slices.Contains(before, name) }
		return soFar.failed != nil || len(now) > 0 && !slices.ContainsFunc(now, isOld)
	})
}

func TestCodeThatDoesNotLoadIsHeldBack(t *testing.T) {
	needCluster(t)
	for _, d := range []deployer{byApply, byFluxGit, byArgoCD, byKubectl, byKpt} {
		t.Run(d.name, func(t *testing.T) {
			p, release := byDefault(d).install(t, readyToRun)
			good := p.answer()
			p.edit(t, code(doesNotLoad))
			p.promisesToHoldBack(t, release, good, "")
		})
	}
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

func TestAReleaseThatFailsRequestsGoesBack(t *testing.T) {
	needCluster(t)
	const mayFail = 30
	for name, row := range map[string]struct {
		deployer  deployer
		isChecked bool
		main      string
	}{
		"code that answers 500":               {byFluxGit, false, "def main():\n    return 'no database', 500\n"},
		"code that answers 500, with a check": {byArgoCD, true, "def main():\n    return 'no database', 500\n"},
		"an entry point that is text":         {byApply, false, "main = 'oops'\n"},
		"a handler with the wrong arguments":  {byApply, false, "def main(event, context):\n    return 'v2'\n"},
	} {
		t.Run(name, func(t *testing.T) {
			p, release := byDefault(row.deployer).install(t, readyToRun, func(s *shop) {
				s.IsChecked, s.Timeout = row.isChecked, 5
			})
			testkit.Write(t, p.Dir, files{"orders/main.py": row.main})
			client, status := p.client(p.answer()), ""
			var err error
			count := client.during(t, func() {
				if err = release(t); err == nil {
					client.await(t, "the failures", func(soFar tally) bool { return len(soFar.failed) > mayFail })
				}
				status = p.statusShows(t, client.tally())
			})
			t.Log(count)
			promises(t, isReported(err), count.noneWrong(), status, unless(len(count.failed) <= mayFail,
				"after %d failed requests it still has the traffic", len(count.failed)))
		})
	}
}

// When Flux reconciles a Kustomization twice in a row, it may lose the second status: in about half of such reverts,
// shop-check then still says that it has applied the release whose Function it has just removed. Here it always does.
func TestPushRevertAndPushAgain(t *testing.T) {
	p, _ := byDefault(byController).install(t, readyToRun, checked)
	functions := func(want int) {
		eventually(t, func() string {
			have := list(t, p.Namespace, fission.Function).Names()
			return unless(len(have) == want, "the Functions are %v", have)
		})
	}
	push := func(version string) string {
		p.edit(t, code(version))
		revision, err := p.waitForRender(t, gitRepository, p.push(t))
		require.NoError(t, err)
		return revision
	}
	client := p.client("v1 hello", "v2 hello")
	count := client.during(t, func() {
		reverted := push("v2")
		functions(2)
		require.NoError(t, p.waitForStages(t, push("v1"), "shop-build"))
		functions(1)
		eventually(t, func() string {
			ready := condition(get(t, kustomization, p.Namespace, "shop-check"), "Ready")
			return unless(ready.Status == "True", "shop-check says %s", ready.Message)
		})
		p.Run(t, "kubectl", "patch", "kustomization/shop-check", "--subresource=status", "--type=merge", "-p",
			fmt.Sprintf(`{"status": {"lastAppliedRevision": %q}}`, reverted))
		// Which of the two Kustomizations sees the push first is a race too. Suspended, this one comes last.
		p.Run(t, "flux", "suspend", "kustomization", "shop-check", "-n", p.Namespace)
		check := get(t, kustomization, p.Namespace, "shop-check")
		p.Run(t, "kubectl", "patch", "kustomization/shop-check", "--subresource=status", "--type=merge", "-p",
			`{"status": {"observedGeneration": `+field(check, "metadata.generation")+`}}`)
		require.NoError(t, p.waitForStages(t, push("v2"), "shop-serve"))
		client.awaitAnswer(t, "v2 hello")
	})
	t.Log(count)
	promises(t, count.noneFailed(), count.noneWrong())
}

func TestAHotfixBesideABrokenBuild(t *testing.T) {
	needCluster(t)
	for _, d := range []deployer{byApply, byArgoCD} {
		t.Run(d.name, func(t *testing.T) {
			p, release := scenario{d, fission.Newdeploy, config.Hashed}.install(t, withExtra)
			p.answers(t, "extra", "extra")
			good := p.answer()
			p.edit(t, code(doesNotBuild))
			testkit.Write(t, p.Dir, files{"extra/main.py": "def main():\n    return 'hotfix'\n"})
			p.losesNothing(t, "the broken function", []string{good}, func() { require.Error(t, release(t)) })
			got := call(t.Context(), p.path("extra"))
			promises(t, unless(got.body == "hotfix", "the hotfix is not live: extra answers %s", got))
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
	p.applyAtOnce(t, "--stage=build")
	p.waitForBuild(t, p.renderedPackage(t))
	scaleStore(1)
	promises(t, isAccepted(byApply.setUp(t, p)(t)))
}

func TestTwoAppliesAtOnce(t *testing.T) {
	p := newProject(t, readyToRun, func(s *shop) { s.Timeout = 5 })
	p.apply(t)
	p.serves(t)
	older := &project{shop: p.shop, in: in{Dir: testkit.Repo(t, nil)}}
	older.edit(t, code("older"))
	p.edit(t, code("newer"))

	// The older run starts first, and is slow: its first Package reaches the server when the newer run has ended.
	isHeld, held := context.WithCancel(t.Context())
	mayGoOn, goOn := context.WithCancel(t.Context())
	gated := p.behindGate(t, func(_ http.ResponseWriter, r *http.Request) bool {
		if isWrite(r) && strings.Contains(r.URL.Path, "/packages/") {
			held()
			<-mayGoOn.Done()
		}
		return false
	})
	slow := exec.CommandContext(t.Context(), "fission-krm", "apply", "--prune", "--timeout="+patience.String())
	slow.Dir, slow.Env = older.Dir, append(os.Environ(), gated.Env...)
	var olderErr, newerErr error
	p.losesNothing(t, "two runs", []string{"v1 hello", older.answer(), p.answer()}, func() {
		var running sync.WaitGroup
		running.Go(func() {
			defer held()
			olderErr = slow.Run()
		})
		<-isHeld.Done()
		newerErr = byApply.setUp(t, p)(t)
		goOn()
		running.Wait()
	})
	got := call(t.Context(), p.path("orders"))
	assert.Equal(t, http.StatusOK, got.status, got)
	promises(t, unless(olderErr != nil || newerErr != nil || got.body == p.answer(),
		"both exit 0, and the older commit serves"))
}

func TestLittleIsLeftAfterManyReleases(t *testing.T) {
	p := newProject(t, readyToRun, poolmgr, func(s *shop) { s.Timeout = 5 })
	const releases = 15
	var right []string
	for i := range releases {
		right = append(right, fmt.Sprint("v1 hello", i))
	}
	deploy := func(i int) {
		p.edit(t, func(s *shop) { s.Greeting = fmt.Sprint("hello", i) })
		p.apply(t)
		p.serves(t)
	}
	deploy(0)
	p.losesNothing(t, "a variable, again and again", right, func() {
		for i := 1; i < releases; i++ {
			deploy(i)
		}
	})
	eventually(t, func() string { // gc lists an old Function once it has drained
		listed := p.Run(t, "fission-krm", "gc", "--min-age=0s")
		return unless(!strings.Contains(listed, "may still be answering"), "%s", listed)
	})
	p.apply(t)
	functions := list(t, p.Namespace, fission.Function)
	promises(t, unless(len(functions) <= 2, "%d Functions, %d Environments and %d pods are left", len(functions),
		len(list(t, p.Namespace, fission.Environment)), len(list(t, p.Namespace, pod))))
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
	client := p.client("v1 old", "v2 old", "v2 new")
	count := client.during(t, func() {
		p.apply(t)
		client.await(t, "the new code", func(soFar tally) bool { return strings.HasPrefix(soFar.last.body, "v2") })
	})
	hasOldValue := slices.ContainsFunc(client.exchanges, func(e exchange) bool { return e.body == "v2 old" })
	promises(t, count.noneFailed(), count.noneWrong(), unless(!hasOldValue, "the new release has the old value"))
}

// awaitFullPools waits until poolmgr has replaced the pods that it has given to Functions.
func (p *project) awaitFullPools(t *testing.T) {
	t.Helper()
	eventually(t, func() string {
		pools := list(t, p.Namespace, deployment)
		for _, d := range pools {
			if field(d, "status.readyReplicas") != field(d, "spec.replicas") {
				return d.Name() + " is not full"
			}
		}
		return unless(len(pools) > 0, "there is no pool")
	})
}
