package stack_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/cluster/operate"
	"github.com/fission-krm/fission-krm/internal/cluster/status"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// These tests go back to an earlier release.

// onCall runs a command of ours as someone with no checkout would. It returns how that has ended.
func (p *project) onCall(t testing.TB, args ...string) testkit.Outcome {
	t.Helper()
	out := in{Env: p.Env, Dir: t.TempDir()}.Try(t, slices.Concat([]string{"fission-krm"}, args, []string{"-n", p.Namespace})...)
	t.Logf("$ fission-krm %s\n%s%s", strings.Join(args, " "), out.Stdout, out.Stderr)
	return out
}

// operates runs one that must succeed, and returns its last line.
func (p *project) operates(t testing.TB, args ...string) string {
	t.Helper()
	out := p.onCall(t, args...)
	require.Zero(t, out.Code, out.Stderr)
	return text.LastLine(out.Stderr)
}

func (p *project) history(t testing.TB, name string) (entries []operate.Entry) {
	t.Helper()
	out := p.onCall(t, "history", name, "--output=json")
	require.NoError(t, json.Unmarshal([]byte(out.Stdout), &entries), out.Stderr)
	return entries
}

// withMountedSecret has the code read a Secret of kustomize's by its path, and answer with that after its version.
func (p *project) withMountedSecret(t *testing.T, host string) {
	t.Helper()
	testkit.Write(t, p.Dir, files{
		"rollout.yaml": testkit.RolloutTransformer,
		"kustomization.yaml": fmt.Sprintf("namespace: %s\ngenerators: [fission.yaml]\ntransformers: [rollout.yaml]\n"+
			"secretGenerator: [{name: db, literals: [host=%s], options: {annotations: {fission-krm.dev/allow-plain: 'true'}}}]",
			p.Namespace, host),
		"orders/main.py": fmt.Sprintf("import os\nfrom version import CODE\n\ndef host():\n"+
			"    name = open('/secrets/%s/db/host').read()\n"+
			"    assert name != 'bad', 'no such host'\n    return name\n\n"+
			"host()\n\ndef main():\n    return ' '.join([CODE, os.environ['GREETING'], host()])\n", p.Namespace),
	})
}

// byRenderAndKubectl is for what the kustomize binary cannot build.
var byRenderAndKubectl = deployer{"kubectl", func(_ testing.TB, p *project) release {
	return func(t testing.TB) error {
		p.Run(t, "bash", "-o", "pipefail", "-c", "fission-krm render | kubectl apply -f -")
		return p.awaitRollouts(t, api.Status.IsReady)
	}
}}

func TestEachReleaseHasItsOwnValueOfAMountedSecret(t *testing.T) {
	needCluster(t)
	for _, s := range []scenario{byDefault(byRenderAndKubectl), {byApply, fission.Newdeploy, "hashed"}} {
		t.Run(s.String(), func(t *testing.T) {
			p := newProject(t, readyToRun, func(shop *shop) { shop.Executor, shop.MoreFunction = s.executor, "secrets: [db]" })
			// Fission's own fetcher is not root either, and must write beside the mount.
			config := strings.Replace(testkit.Read(t, p.Dir)["fission.yaml"], "spec: {poolsize:",
				"spec: {runtime: {podspec: {containers: [], securityContext: {runAsUser: 10001}}}, poolsize:", 1)
			testkit.Write(t, p.Dir, files{"fission.yaml": config})
			release := s.deployer.setUp(t, p)
			p.withMountedSecret(t, "one")
			require.NoError(t, release(t))
			p.answers(t, "orders", "v1 hello one")
			p.losesNothing(t, "a bad value", []string{"v1 hello one"}, func() {
				p.withMountedSecret(t, "bad")
				require.ErrorContains(t, release(t), "no such host")
			})
			assert.Contains(t, p.onCall(t, "logs", "orders", "--failed").Stdout, "AssertionError: no such host")
			p.losesNothing(t, "a good value", []string{"v1 hello one", "v1 hello two"}, func() {
				p.withMountedSecret(t, "two")
				require.NoError(t, release(t))
				p.answers(t, "orders", "v1 hello two")
			})
			assert.NotContains(t, list(t, p.Namespace, fission.Secret).Names(), "Secret/db")
			assert.Equal(t, "no changes\n", p.Try(t, "fission-krm", "diff", "--against=cluster").Stdout)
		})
	}
}

// rolledBack is a project whose second release has changed all that a release can, and has been rolled back.
type rolledBack struct {
	*project
	deployer
	release release
}

func (r rolledBack) write(t *testing.T, version, greeting, host, route string) {
	t.Helper()
	r.edit(t, func(s *shop) {
		s.Code, s.Greeting = version, greeting
		s.Trigger = fmt.Sprintf("{http: {path: %s}}, {name: %s, http: {path: %s}}", r.path("orders"), route, r.path(route))
	})
	r.withMountedSecret(t, host)
}

// deploy returns the commit too.
func (r rolledBack) deploy(t *testing.T) (commit string, _ error) {
	t.Helper()
	r.Run(t, "sh", "-ec",
		"git add -A; git -c user.name=test -c user.email=test@example.com commit -q --allow-empty -m edit")
	err := r.release(t)
	return strings.TrimSpace(r.Run(t, "git", "rev-parse", "HEAD")), err
}

const firstAnswer = "v1 hello one"

func (r rolledBack) goBack(t *testing.T) {
	r.write(t, "v1", "hello", "one", "old")
	first, err := r.deploy(t)
	require.NoError(t, err)
	r.write(t, "v2", "welcome", "two", "new")
	second, err := r.deploy(t)
	require.NoError(t, err)
	r.answers(t, "new", "v2 welcome two")
	r.losesNothing(t, "the rollback", []string{"v2 welcome two", firstAnswer}, func() {
		require.NoError(t, r.awaitPhase(t, api.Ready), "or it would only call the release off")
		eventually(t, func() string { // so that the old release is cold
			if r.name == byApply.name {
				return ""
			}
			return unless(len(list(t, r.Namespace, fission.Function)) == 2, "the old Function is left")
		})
		last := r.operates(t, "rollback", "orders")
		assert.Regexp(t, `^orders serves revision 3 \(the same as 1.*\) at .*GET `+r.path("old")+".*fission-krm retry orders", last)
		r.answers(t, "orders", firstAnswer)
	})
	r.answers(t, "old", firstAnswer)
	r.isGone(t, "new")

	entries := r.history(t, "orders")
	require.Len(t, entries, 3)
	assert.Equal(t, fmt.Sprintf("code; variable GREETING changed; Secret db changed; GET %s added; GET %s removed",
		r.path("new"), r.path("old")), entries[1].Changes)
	assert.Equal(t, []string{"serving", "rolled back", "replaced"}, []string{entries[0].State, entries[1].State, entries[2].State})
	if r.name == byKubectl.name {
		first, second = "", ""
	}
	assert.Equal(t, []string{first, second, first}, []string{entries[0].Commit, entries[1].Commit, entries[2].Commit})
	assert.NotContains(t, r.onCall(t, "history").Stdout, "welcome")
	assert.Contains(t, r.hasStatus(t, "orders", status.Failed, api.ReasonRolledBack), "fission-krm retry orders")

	r.losesNothing(t, "three syncs", []string{firstAnswer}, func() {
		for range 3 {
			r.sync(t)
		}
	})
}

// sync has the deployer apply the same commit again, and show that the function has failed.
func (r rolledBack) sync(t *testing.T) {
	t.Helper()
	if r.name == byApply.name || r.name == byKubectl.name {
		require.ErrorContains(t, r.release(t), "was rolled back")
		return
	}
	patch(t, fission.Rollout, r.Namespace, "orders", "metadata: {labels: {fission-krm.dev/name: drifted}}")
	if r.name != byArgoCD.name { // which heals by itself
		r.notifyFlux(t, kustomization, "shop-serve")
	}
	eventually(t, func() string {
		rollout := get(t, fission.Rollout, r.Namespace, "orders")
		label := node.Text(rollout.Node, "metadata", "labels", fission.AnnotationName)
		return unless(label == "orders", "the deployer has not applied it again")
	})
	if r.name != byArgoCD.name {
		r.fluxSays(t, "HealthCheckFailed")
		return
	}
	eventually(t, func() string {
		app := get(t, application, "argocd", r.Namespace)
		state := field(app, "status.sync.status") + " " + field(app, "status.health.status")
		return unless(state == "Synced Degraded", "the app is %s", state)
	})
}

func (r rolledBack) goOn(t *testing.T) {
	r.losesNothing(t, "a push of another function", []string{firstAnswer}, func() {
		testkit.Write(t, r.Dir, files{"extra/main.py": "def main():\n    return 'next'\n"})
		_, err := r.deploy(t)
		require.ErrorContains(t, err, "was rolled back")
		r.answers(t, "extra", "next")
	})
	r.losesNothing(t, "a push of this one", []string{firstAnswer, "v3 welcome two"}, func() {
		r.write(t, "v3", "welcome", "two", "new")
		_, err := r.deploy(t)
		require.NoError(t, err)
		r.answers(t, "new", "v3 welcome two")
	})
}

// It runs alone, since it restarts the controller.
func TestARollbackHoldsAgainstEachDeployer(t *testing.T) {
	needClusterAlone(t)
	var all []rolledBack
	for _, d := range spread(4, byController, byArgoCD, byRenderAndKubectl, byApply, byFluxGit, byFluxOCI) {
		p := anotherProject(t, readyToRun, poolmgr, withExtra, func(s *shop) {
			s.Timeout, s.MoreFunction, s.MoreSpec = 2, "secrets: [db]", "rollout: {observe: 3s, minRequests: 10}"
		})
		p.SelfHeals = true
		all = append(all, rolledBack{p, d, d.setUp(t, p)})
	}
	eachAtOnce := func(step func(rolledBack, *testing.T)) func(*testing.T) {
		return func(t *testing.T) {
			for _, r := range all {
				t.Run(r.name, func(t *testing.T) {
					t.Parallel()
					step(r, t)
				})
			}
		}
	}
	require.True(t, t.Run("back", eachAtOnce(rolledBack.goBack)))
	scale(t, "fission-krm-system", "fission-krm-rollouts", 0)
	scale(t, "fission-krm-system", "fission-krm-rollouts", 1)
	t.Run("on", eachAtOnce(rolledBack.goOn))
}

// startsALongBuild pushes one of orders, with a new release of extra, and returns once that serves.
func (p *project) startsALongBuild(t testing.TB, push func()) {
	t.Helper()
	p.edit(t, code(buildsSlowly))
	testkit.Write(t, p.Dir, files{"extra/main.py": "def main():\n    return 'next'\n"})
	push()
	p.answers(t, "extra", "next")
	eventually(t, func() string {
		phase := field(get(t, fission.Rollout, p.Namespace, "extra"), "status.phase")
		return unless(phase == string(api.Ready), "extra is %s", phase)
	})
}

func TestARevertDoesNotWaitForAnotherFunctionsBuild(t *testing.T) {
	needCluster(t)
	for _, d := range []deployer{byFluxGit, byArgoCD} {
		t.Run(d.name, func(t *testing.T) {
			p, _ := byDefault(d).install(t, withExtra, func(s *shop) { s.MoreSpec = "rollout: {observe: 3s, minRequests: 5}" })
			push := func() {
				if d.name == byFluxGit.name {
					require.NoError(t, p.releaseThroughGit(t, "fission-krm"))
					return
				}
				p.push(t)
				patch(t, application, "argocd", p.Namespace, "metadata: {annotations: {argocd.argoproj.io/refresh: normal}}")
			}
			losesNothingAt(t, p.path("extra"), "a release and its revert", []string{"extra", "next"}, func() {
				p.startsALongBuild(t, push)
				p.edit(t)
				push()
				p.answers(t, "extra", "extra")
			})
			assert.Equal(t, string(api.Building), field(get(t, fission.Rollout, p.Namespace, "orders"), "status.phase"))
			assert.Equal(t, "back to 1: code", p.history(t, "extra")[0].Changes)
		})
	}
}

func TestAKustomizationOfTheLastReleaseShowsARollback(t *testing.T) {
	p := newProject(t, readyToRun, poolmgr, func(s *shop) { s.MoreSpec = "rollout: {observe: 0}" })
	p.addGitRepository(t)
	apply(t, p.Run(t, released, "flux", "--name=shop", "--namespace="+p.Namespace,
		"--source=GitRepository/shop", "--path=deploy"))
	for _, version := range []string{"v1", "v2"} {
		p.edit(t, code(version))
		require.NoError(t, p.releaseThroughGit(t, "fission-krm", "shop-serve"))
	}
	commit := strings.TrimSpace(p.Run(t, "git", "rev-parse", "--short", "HEAD"))
	assert.Contains(t, p.operates(t, "rollback", "--commit", commit), "orders serves revision 3")
	p.answers(t, "orders", "v1 hello")
	p.fluxSays(t, "HealthCheckFailed")
	assert.Contains(t, p.operates(t, "retry", "orders"), "orders serves revision 4")
	p.serves(t)
	p.fluxSays(t, "ReconciliationSucceeded")

	// The controller may do no more to a Kustomization than it has just done.
	controller := in{Env: []string{kubeconfig(t, as("system:serviceaccount:fission-krm-system:fission-krm-rollouts"), p.Namespace)}}
	for _, change := range []string{`{"spec": {"path": "./other"}}`, `{"metadata": {"annotations": {"a": "b"}}}`, `{"metadata": {"finalizers": null}}`} {
		out := controller.Try(t, "kubectl", "patch", "kustomization", "shop-serve", "--type=merge", "-p", change)
		assert.Contains(t, out.Stderr, "may only ask a Kustomization to reconcile")
	}

	p.Run(t, "kubectl", "patch", "kustomization", "shop-serve", "--type=merge", "-p", `{"spec": {"suspend": true}}`)
	p.edit(t, code("v3"))
	assert.Contains(t, p.hasStatus(t, "orders", status.Outdated, "Outdated"), "Commit and push")
	p.push(t)
	assert.NotContains(t, p.hasStatus(t, "orders", status.Outdated, "Outdated"), "ommit and push")

	p.Run(t, "git", "checkout", "--quiet", "HEAD~2")
	assert.Contains(t, p.apply(t), "`fission-krm rollback orders` holds")
	p.answers(t, "orders", "v1 hello")
	assert.Equal(t, strings.TrimSpace(p.Run(t, "git", "rev-parse", "HEAD")), p.history(t, "orders")[0].Commit)
}

// atOnce runs some commands at the same time, and returns how each has ended.
func (p *project) atOnce(t *testing.T, commands ...[]string) []testkit.Outcome {
	t.Helper()
	outputs := make([]testkit.Outcome, len(commands))
	var running sync.WaitGroup
	for i, command := range commands {
		running.Go(func() { outputs[i] = p.onCall(t, command...) })
	}
	running.Wait()
	return outputs
}

const viewer = `
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: viewer, namespace: %[1]s}
rules:
- {apiGroups: [fission.io, fission-krm.dev], resources: ["*"], verbs: [get, list]}
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: viewer, namespace: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: viewer}
subjects: [{kind: User, name: %[1]s}]
`

func TestARollbackEndsInOneStateOrChangesNothing(t *testing.T) {
	needCluster(t)
	for _, d := range []deployer{byKubectl, byApply} {
		t.Run(d.name, func(t *testing.T) {
			p, release := byDefault(d).install(t, readyToRun, func(s *shop) { s.Timeout, s.MoreSpec = 1, "rollout: {observe: 0}" })
			for _, version := range []string{"v2", "v3", "v4"} {
				p.edit(t, code(version))
				require.NoError(t, release(t))
			}
			apply(t, fmt.Sprintf(viewer, p.Namespace))
			onlyViewing := *p
			onlyViewing.Env = []string{kubeconfig(t, as(p.Namespace), p.Namespace)}
			eventually(t, func() string { return unless(onlyViewing.onCall(t, "history").Code == 0, "the role is not in effect") })
			before := p.history(t, "orders")
			for want, out := range map[string]testkit.Outcome{
				`has no function "order"; did you mean "orders"?`:         p.onCall(t, "rollback", "order"),
				"keeps only its last 3 good releases; --to can be 3 or 2": p.onCall(t, "rollback", "orders", "--to=1"),
				"no release in the namespace":                             p.onCall(t, "rollback", "--commit=abcdef"),
				"Nothing was changed. This needs the rights":              onlyViewing.onCall(t, "rollback", "orders"),
				"has no release that waits":                               p.onCall(t, "approve", "orders"),
			} {
				assert.Equal(t, 1, out.Code, want)
				assert.Contains(t, out.Stderr, want)
			}
			assert.Equal(t, before, p.history(t, "orders"))
			complete := []string{"fission-krm", "__complete", "rollback", "-n", p.Namespace}
			assert.Regexp(t, `^orders\n:\d+\n$`, in{Env: p.Env, Dir: t.TempDir()}.Run(t, append(complete, "")...))
			assert.Regexp(t, `^3\n2\n:\d+\n$`, p.Run(t, append(complete, "orders", "--to", "")...))

			p.losesNothing(t, "two at once", []string{"v4 hello", "v3 hello"}, func() {
				for _, out := range p.atOnce(t, []string{"rollback", "orders"}, []string{"rollback", "orders"}) {
					assert.Zero(t, out.Code, out.Stderr)
					assert.Contains(t, text.LastLine(out.Stderr), "orders serves revision 5 (the same as 3")
				}
			})

			// Whichever comes later holds, and the history says which.
			p.edit(t, code("v5"))
			p.losesNothing(t, "a race with a push", []string{"v2 hello", "v3 hello", "v5 hello"}, func() {
				var racing sync.WaitGroup
				racing.Go(func() { p.onCall(t, "rollback", "orders", "--to=2") })
				_ = release(t) // it is judged by the next
				racing.Wait()
				if err := release(t); err != nil {
					require.ErrorContains(t, err, "was rolled back")
					p.answers(t, "orders", "v2 hello")
				} else {
					p.serves(t)
				}
			})
		})
	}
}
