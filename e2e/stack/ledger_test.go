package stack_test

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// These tests show on the real programs one of each kind of what the simulation tries by the thousand.

const ledgerOfOrders = "fission-krm.function.orders"

// target returns the name of the Function that has all requests of orders, or "" while they are divided.
func (p *project) target(t *testing.T) string {
	t.Helper()
	return field(get(t, fission.HTTPTrigger, p.Namespace, "orders"), "spec.functionref.name")
}

func TestApplyMayBeKilledOrInterruptedWhileItObserves(t *testing.T) {
	p := newProject(t, readyToRun, poolmgr, func(s *shop) { s.MoreSpec = "rollout: {minRequests: 1000}" })
	url, setUp := p.database(t)
	testkit.Write(t, p.Dir, answering("old", 200, 0))
	p.apply(t)
	old := p.target(t)
	testkit.Write(t, p.Dir, withDatabase("new", url))
	client := p.client("old", "new")
	stopWhileItObserves := func(signal syscall.Signal) {
		output := &syncBuffer{}
		cmd := exec.CommandContext(t.Context(), "fission-krm", "apply", "--prune")
		cmd.Dir, cmd.Env, cmd.Stderr = p.Dir, append(os.Environ(), p.Env...), output
		require.NoError(t, cmd.Start())
		output.await(t, "is being compared with")
		require.NoError(t, cmd.Process.Signal(signal))
		require.Error(t, cmd.Wait())
	}
	client.during(t, func() {
		client.await(t, "a baseline", func(soFar tally) bool { return soFar.sent >= 30 })
		stopWhileItObserves(syscall.SIGTERM)
		assert.Equal(t, old, p.target(t), "it takes the traffic back before it exits")
		assert.Empty(t, client.tally().noneFailed())

		stopWhileItObserves(syscall.SIGKILL)
		assert.NotEqual(t, old, p.target(t))
		setUp(false)
		client.await(t, "failures", func(soFar tally) bool { return len(soFar.failed) >= 30 })
		assert.Contains(t, p.fails(t, "apply", "--prune"), "was turned back")
		assert.Equal(t, old, p.target(t))
	})
	p.answers(t, "orders", "old")
}

// withRoutes writes two functions that answer with their names. Each route is TRIGGER:PATH, or TRIGGER:PATH:METHODS.
func (p *project) withRoutes(t *testing.T, ofA, ofB []string, codeOfB string) {
	t.Helper()
	spec := fmt.Sprintf("\n  namespace: %s\n  defaults: {environment: python, spec: {functionTimeout: 6}}\n"+
		"  rollout: {observe: 3s, minRequests: 5}\n"+
		"  environments: [{name: python, image: %s, spec: {poolsize: 1, terminationGracePeriod: 5}}]\n  functions:",
		p.Namespace, p.Image)
	for name, routes := range map[string][]string{"a": ofA, "b": ofB} {
		spec += fmt.Sprintf("\n  - {name: %s, deployment: {dir: %[1]s}, entrypoint: main.main, triggers: [", name)
		for _, route := range routes {
			trigger, path, _ := strings.Cut(route, ":")
			path, methods, _ := strings.Cut(path, ":")
			spec += fmt.Sprintf("{name: %s, http: {path: %s, methods: [%s]}}, ", trigger, p.path(path), cmp.Or(methods, "GET"))
		}
		spec += "]}"
	}
	testkit.Write(t, p.Dir, files{
		"fission.yaml": testkit.LocalConfig(spec), "a/main.py": "def main():\n    return 'a'\n",
		"b/main.py": codeOfB + "\ndef main():\n    return 'b'\n",
	})
}

func TestRoutesChangeHands(t *testing.T) {
	needCluster(t)
	for _, d := range []deployer{byKubectl, byApply} {
		t.Run(d.name, func(t *testing.T) {
			p := newProject(t)
			release := d.setUp(t, p)
			p.withRoutes(t, []string{"one:x"}, []string{"two:y"}, "")
			require.NoError(t, release(t))
			serve := func(x, y string) {
				p.answers(t, "x", x)
				p.answers(t, "y", y)
			}
			serve("a", "b")
			either := []string{"a", "b"}
			losesNothingAt(t, p.path("x"), "the first path", either, func() {
				losesNothingAt(t, p.path("y"), "the second path", either, func() {
					p.withRoutes(t, []string{"one:y"}, []string{"two:x"}, "")
					require.NoError(t, release(t), "they swap paths")
					serve("b", "a")

					p.withRoutes(t, nil, []string{"one:y", "two:x"}, "raise RuntimeError('no database')")
					require.ErrorContains(t, release(t), "no database", "a trigger moves to code that does not load")
					serve("b", "a")

					p.withRoutes(t, nil, []string{"renamed:y", "two:x"}, "# it loads")
					require.NoError(t, release(t), "the path moves under another name")
					serve("b", "b")
					eventually(t, func() string {
						left := list(t, p.Namespace, fission.HTTPTrigger).Names()
						return unless(len(left) == 2, "these are left: %v", left)
					})
				})
			})
		})
	}
}

func TestOneMethodOfAPathChangesHands(t *testing.T) {
	p := newProject(t)
	release := byKubectl.setUp(t, p)
	answers := func(method, want string) {
		eventually(t, func() string {
			got := send(t.Context(), method, "http://"+cluster.Router+p.path("x"), http.Header{})
			return unless(got.body == want, "%s is answered with %s", method, got)
		})
	}
	p.withRoutes(t, []string{"one:x:GET,POST"}, []string{"two:y"}, "")
	require.NoError(t, release(t))
	p.answers(t, "x", "a")
	losesNothingAt(t, p.path("x"), "the method that moves", []string{"a", "b"}, func() {
		p.withRoutes(t, []string{"one:x:POST"}, []string{"two:y", "three:x"}, "")
		require.NoError(t, release(t))
		p.answers(t, "x", "b")
	})
	answers(http.MethodPost, "a")

	// A trigger that has lost a method serves the rest. It is told so only if it has lost to the oldest of the path.
	// That is either of the two on x, since a hand-over may make one anew, and the one for GET on y.
	addTrigger := func(name, path, methods, isAdmitted string) {
		apply(t, fmt.Sprintf("{apiVersion: fission.io/v1, kind: HTTPTrigger, metadata: {name: %s, namespace: %s}, "+
			"spec: {relativeurl: %s, methods: [%s], functionref: {type: name, name: %s}}}", name, p.Namespace,
			p.path(path), methods, field(get(t, fission.HTTPTrigger, p.Namespace, "two"), "spec.functionref.name")))
		p.Run(t, "kubectl", "wait", "httptrigger/"+name, "--for=condition=RouteAdmitted="+isAdmitted, "--timeout=2m")
	}
	addTrigger("younger", "x", "GET, POST, PUT", "false")
	answers(http.MethodPut, "b")
	answers(http.MethodPost, "a")
	addTrigger("wins", "y", "POST", "true")
	addTrigger("wrongly-admitted", "y", "POST", "true")
}

// failsItsRequests has a release turned back, so that the rollout has failed while another serves.
func (p *project) failsItsRequests(t *testing.T, release release) {
	t.Helper()
	testkit.Write(t, p.Dir, answering("new", 500, 10))
	client := p.client(p.answer())
	client.during(t, func() {
		client.await(t, "a baseline", func(soFar tally) bool { return soFar.sent >= 20 })
		require.ErrorContains(t, release(t), "was turned back")
	})
	p.serves(t)
}

func TestWhatServesIsRepairedWhileARolloutHasFailed(t *testing.T) {
	p, release := byDefault(byKubectl).install(t, readyToRun)
	p.failsItsRequests(t, release)
	p.Run(t, "kubectl", "delete", "httptrigger", "orders")
	eventually(t, func() string { return unless(len(list(t, p.Namespace, fission.HTTPTrigger)) == 1, "it is gone") })
	p.serves(t)

	deleted := p.function(t)
	p.Run(t, "kubectl", "delete", "function.fission.io", deleted.Name())
	eventually(t, func() string { return unless(p.target(t) != deleted.Name(), "no other has the route") })
	p.serves(t)

	copied := field(p.function(t), "spec.environment.name")
	patch(t, fission.Environment, p.Namespace, copied, "spec: {runtime: {image: 'registry.example.com/edited'}}")
	eventually(t, func() string {
		image := field(get(t, fission.Environment, p.Namespace, copied), "spec.runtime.image")
		return unless(image == p.Image, "it runs on %s", image)
	})
	p.serves(t)
	assert.Equal(t, api.ReasonTurnedBack, field(get(t, fission.Rollout, p.Namespace, "orders"),
		"status.failure.reason"))
}

func TestABackupIsRestoredWithItsRolloutFirst(t *testing.T) {
	p, release := byDefault(byKubectl).install(t, readyToRun)
	p.failsItsRequests(t, release)
	p.settles(t)
	kinds := []fission.Kind{
		fission.Rollout, fission.HTTPTrigger, fission.Package, fission.Environment, fission.Function, fission.ConfigMap,
	}
	backup := slices.DeleteFunc(list(t, p.Namespace, kinds...), func(o fission.Object) bool {
		return o.Name() == "kube-root-ca.crt"
	})
	p.Run(t, "kubectl", "delete", "fissionrollout", "orders")
	p.Run(t, "kubectl", "delete", "configmap", ledgerOfOrders)
	p.Run(t, "kubectl", "delete", "--all", "httptriggers,functions.fission.io,packages,environments,pods")
	p.isGone(t, "orders")
	eventually(t, func() string { // as in a namespace that is lost
		left := list(t, p.Namespace, pod).Names()
		return unless(len(left) == 0, "these pods are left: %v", left)
	})
	for _, o := range backup {
		node.Delete(o.Node, "status")
		for _, key := range []string{"uid", "resourceVersion", "creationTimestamp", "generation", "managedFields"} {
			node.Delete(o.Node, "metadata", key)
		}
		manifest, err := node.Encode(o.Node)
		require.NoError(t, err)
		in{Env: p.Env, Stdin: string(manifest)}.Run(t, "kubectl", "create", "-f", "-")
		if o.Kind() == fission.Rollout {
			eventually(t, func() string {
				message := field(get(t, fission.Rollout, p.Namespace, "orders"), "status.message")
				return unless(strings.Contains(message, "to be restored"), "it says %q", message)
			})
		}
	}
	p.serves(t)
	p.losesNothing(t, "the same release again", []string{p.answer()}, func() {
		require.ErrorContains(t, p.awaitPhase(t, api.Ready), "was turned back")
	})
}

func TestAGroupGoesBackTogether(t *testing.T) {
	p, release := byDefault(byKubectl).install(t, readyToRun, withExtra, func(s *shop) { s.MoreDefaults = "group: shop" })
	p.answers(t, "extra", "extra")
	testkit.Write(t, p.Dir, files{"extra/main.py": "def main():\n    return 'next'\n"})
	isBack := func() {
		eventually(t, func() string {
			reason := field(get(t, fission.Rollout, p.Namespace, "extra"), "status.failure.reason")
			return unless(reason == api.ReasonGroupFailed, "extra says %q", reason)
		})
		p.answers(t, "extra", "extra")
	}
	losesNothingAt(t, p.path("extra"), "the other member", []string{"extra", "next"}, func() {
		p.failsItsRequests(t, release)
		isBack()
		in{Env: p.Env, Dir: t.TempDir()}.Run(t, "fission-krm", "retry", "orders", "-n", p.Namespace)
		p.client(p.answer()).during(t, func() {
			require.ErrorContains(t, p.awaitPhase(t, api.Ready), "was turned back")
		})
		isBack()
	})
}

func TestDeletingAFluxProjectLeavesNothing(t *testing.T) {
	p := newProject(t, poolmgr, func(s *shop) { s.MoreFunction = "secrets: [db]" })
	testkit.Write(t, p.Dir, files{
		"kustomization.yaml": "namespace: " + p.Namespace + "\ngenerators: [fission.yaml]\n" +
			"secretGenerator: [{name: db, literals: [a=b], options: {annotations: {fission-krm.dev/allow-plain: 'true'}}}]",
	})
	require.NoError(t, byFluxGit.setUp(t, p)(t))
	p.serves(t)
	p.Run(t, "kubectl", "delete", "kustomization", "shop-serve")
	eventually(t, func() string {
		left := slices.DeleteFunc(list(t, p.Namespace,
			append(fission.Kinds(), fission.Secret, fission.ConfigMap, pod)...),
			func(o fission.Object) bool {
				return o.Kind() == fission.Secret && !strings.HasPrefix(o.Name(), "db") ||
					o.Name() == "kube-root-ca.crt"
			})
		return unless(len(left) == 0, "these are left: %v", left.Names())
	})
}

const configMapsOnly = `
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: settings, namespace: %[1]s}
rules: [{apiGroups: [""], resources: [configmaps], verbs: ["*"]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: settings, namespace: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: settings}
subjects: [{kind: User, name: %[1]s}]
`

func TestALedgerGivesNoRightAndMayBeLost(t *testing.T) {
	p, release := byDefault(byKubectl).install(t, readyToRun)
	p.releases(t, "a second release", release, code("v2"))
	p.settles(t)
	apply(t, fmt.Sprintf(configMapsOnly, p.Namespace))
	tenant := in{Env: []string{kubeconfig(t, as(p.Namespace), p.Namespace)}}
	eventually(t, func() string {
		return unless(tenant.Try(t, "kubectl", "create", "configmap", "plain").Code == 0, "the role is not in effect")
	})
	for _, command := range [][]string{
		{"patch", "configmap", ledgerOfOrders, "-p", `{"data": {"revision-2": "{}"}}`},
		{"patch", "configmap", ledgerOfOrders, "-p", `{"immutable": true}`},
		{"label", "configmap", ledgerOfOrders, fission.LabelLedger + "-"},
		{"create", "configmap", "fission-krm.function.next"},
	} {
		assert.Contains(t, tenant.Try(t, append([]string{"kubectl"}, command...)...).Stderr,
			"functions in this namespace, as the engine would for this ledger")
	}

	before := p.specs(t, fission.Kinds()...)
	awaitNewLedger := func() {
		eventually(t, func() string {
			found := slices.DeleteFunc(list(t, p.Namespace, fission.ConfigMap), func(o fission.Object) bool {
				return o.Name() != ledgerOfOrders || !strings.Contains(field(o, "data.ledger"), `"stable"`)
			})
			return unless(len(found) == 1, "there is no whole ledger")
		})
		require.NoError(t, p.awaitPhase(t, api.Ready))
	}
	p.losesNothing(t, "all that may befall a ledger", []string{p.answer()}, func() {
		patch(t, fission.ConfigMap, p.Namespace, ledgerOfOrders, "data: {ledger: '{damaged'}")
		awaitNewLedger()
		patch(t, fission.ConfigMap, p.Namespace, ledgerOfOrders, "data: {version: '99'}")
		require.ErrorContains(t, p.awaitPhase(t, api.Failed), "a newer fission-krm has written it")
		tenant.Run(t, "kubectl", "delete", "configmap", ledgerOfOrders)
		eventually(t, func() string { return isAccepted(p.awaitPhase(t, api.Ready)) })
		awaitNewLedger()
	})
	assert.Equal(t, before, p.specs(t, fission.Kinds()...))
	assert.Equal(t, http.StatusOK, call(t.Context(), p.path("orders")).status)
}
