package stack_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// deployer is a way to release a project.
type deployer struct {
	name string
	// setUp does what a user does once, as the docs describe it.
	setUp func(t testing.TB, p *project) release
}

// release deploys the project as it is on disk, and returns when the deployer has succeeded or failed.
type release func(t testing.TB) error

var (
	byApply   = deployer{"apply", setUpApply}
	byFluxGit = deployer{"flux-git", setUpFluxGit}
	byFluxOCI = deployer{"flux-oci", setUpFluxOCI}
	byArgoCD  = deployer{"argocd", setUpArgoCD}
	byKubectl = deployer{"kubectl", setUpKubectl}
	byKpt     = deployer{"kpt", setUpKpt}

	everyDeployer = []deployer{byApply, byFluxGit, byFluxOCI, byArgoCD, byKubectl, byKpt}
)

// command returns the release that a shell script makes.
func (p *project) command(script string) release {
	return func(t testing.TB) error {
		if out := p.Try(t, "bash", "-eo", "pipefail", "-c", script); out.Code != 0 {
			return errors.New(out.Stdout + out.Stderr)
		}
		return nil
	}
}

const kubectlApply = "set -o pipefail; kustomize build --enable-alpha-plugins --enable-exec . | kubectl apply -f -"

func setUpKubectl(t testing.TB, p *project) release {
	testkit.Write(t, p.Dir, files{
		"kustomization.yaml": "generators: [fission.yaml]\ntransformers: [rollout.yaml]", "rollout.yaml": testkit.RolloutTransformer,
	})
	return func(t testing.TB) error {
		p.Run(t, "bash", "-c", kubectlApply)
		return p.awaitRollouts(t, api.Status.IsReady)
	}
}

// awaitRollouts waits until each is done, or has failed.
func (p *project) awaitRollouts(t testing.TB, isDone func(api.Status) bool) (err error) {
	t.Helper()
	eventually(t, func() string {
		err = nil
		for _, o := range list(t, p.Namespace, fission.Rollout) {
			r, decodeErr := api.Decode(o)
			require.NoError(t, decodeErr)
			if r.Status.Phase == api.Failed {
				err = errors.New("a rollout has failed")
			}
			if !r.IsCurrent() || r.Status.Phase != api.Failed && !isDone(r.Status) {
				return fmt.Sprintf("%s is %s: %s", r.Name, r.Status.Phase, r.Status.Message)
			}
		}
		return ""
	})
	return p.withCause(t, err)
}

func (p *project) awaitPhase(t testing.TB, want api.Phase) error {
	t.Helper()
	return p.awaitRollouts(t, func(s api.Status) bool { return s.Phase == want })
}

// withCause adds to a deployer's report what a user would look at next.
func (p *project) withCause(t testing.TB, err error) error {
	t.Helper()
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w\n%s", err, p.Run(t, "kubectl", "get", "fissionrollouts"))
}

func setUpKpt(t testing.TB, p *project) release {
	if !testkit.HasKpt() {
		testkit.Skip(t, "kpt is not on PATH, and no package manager has it")
	}
	testkit.Write(t, p.Dir, files{
		"Kptfile":      testkit.Kptfile("exec: fission-krm") + "  - {exec: fission-krm, configPath: rollout.yaml}\n",
		"rollout.yaml": testkit.RolloutTransformer, ".krmignore": "orders/\nextra/\n",
	})
	p.installKptsCRD(t)
	p.Run(t, "kpt", "live", "init", "--namespace="+p.Namespace)
	return func(t testing.TB) error {
		out := p.Try(t, "sh", "-ec", "kpt fn render --allow-exec; kpt live apply "+
			"--reconcile-timeout="+patience.String())
		if out.Code != 0 || strings.Contains(out.Stdout, "reconcile failed") { // for which kpt exits 0
			return p.withCause(t, errors.New(out.Stdout+out.Stderr))
		}
		return nil
	}
}

// installKptsCRD does what the first `kpt live apply` would, which gives a busy API server only five seconds.
func (p *project) installKptsCRD(t testing.TB) {
	eventually(t, func() string {
		out := p.Try(t, "kpt", "live", "install-resource-group")
		return unless(out.Code == 0, "%s", out.Stderr)
	})
}

func setUpApply(_ testing.TB, p *project) release {
	return p.command("fission-krm apply --prune --timeout=" + patience.String())
}

// addRemote gives the project a repository on the Git server, and returns its URL.
func (p *project) addRemote(t testing.TB) string {
	t.Helper()
	url, err := cluster.NewRepository(t.Context(), p.Namespace)
	require.NoError(t, err)
	p.Run(t, "git", "remote", "add", "origin", url)
	return url
}

// push commits everything, pushes it, and returns the commit.
func (p *project) push(t testing.TB) string {
	t.Helper()
	return strings.TrimSpace(p.Run(t, "sh", "-ec", "git add -A; "+
		"git -c user.name=test -c user.email=test@example.com commit -q --allow-empty -m release; "+
		"git push -q origin main; git rev-parse HEAD"))
}

func (p *project) addGitRepository(t testing.TB) {
	t.Helper()
	apply(t, fmt.Sprintf("{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, "+
		"metadata: {name: shop, namespace: %s}, spec: {interval: 1h, url: %q, ref: {branch: main}}}",
		p.Namespace, p.addRemote(t)))
}

// fluxObjects returns what `fission-krm flux` prints for the project.
func (p *project) fluxObjects(t testing.TB, args ...string) string {
	t.Helper()
	return p.Run(t, append([]string{"fission-krm", "flux", "--name=shop", "--namespace=" + p.Namespace}, args...)...)
}

func setUpFluxGit(t testing.TB, p *project) release {
	p.addGitRepository(t)
	apply(t, p.fluxObjects(t, "--source=GitRepository/shop", "--path=deploy"))
	return func(t testing.TB) error { return p.releaseThroughGit(t, "fission-krm", "shop-serve") }
}

func (p *project) releaseThroughGit(t testing.TB, binary string, kustomizations ...string) error {
	t.Helper()
	p.Run(t, binary, "render", "--deployer=flux", "-o", "deploy")
	return p.waitForFlux(t, gitRepository, p.push(t), kustomizations...)
}

func setUpFluxOCI(t testing.TB, p *project) release {
	url := "oci://" + cluster.Registry() + "/" + p.Namespace + ":main"
	apply(t, p.fluxObjects(t, "--url="+url, "--insecure"))
	return func(t testing.TB) error {
		_, digest, _ := strings.Cut(strings.TrimSpace(p.Run(t, "fission-krm", "push", url)), "@")
		return p.waitForFlux(t, ociRepository, digest, "shop-serve")
	}
}

// notifyFlux tells Flux that there is something new, as its Receiver does.
func (p *project) notifyFlux(t testing.TB, kind fission.Kind, name string) {
	t.Helper()
	patch(t, kind, p.Namespace, name,
		fmt.Sprintf("metadata: {annotations: {reconcile.fluxcd.io/requestedAt: '%d'}}", time.Now().UnixNano()))
}

// waitForFlux waits until the Kustomizations have applied a revision, one after the other, or one has failed to.
func (p *project) waitForFlux(t testing.TB, source fission.Kind, revision string, kustomizations ...string) error {
	t.Helper()
	p.notifyFlux(t, source, "shop")
	return p.waitForStages(t, revision, kustomizations...)
}

func (p *project) waitForStages(t testing.TB, revision string, kustomizations ...string) error {
	t.Helper()
	for _, name := range kustomizations {
		ready := p.waitForStage(t, revision, name)
		hasRollouts := field(get(t, kustomization, p.Namespace, name), "spec.healthCheckExprs.kind") == "FissionRollout"
		if hasRollouts && (ready.Status == metav1.ConditionTrue || ready.Reason == "HealthCheckFailed") {
			// Flux does not wait for those, and must come to show how they have ended.
			err := p.awaitRollouts(t, func(s api.Status) bool {
				return s.IsReady() || s.Phase == api.Waiting || s.Phase == api.Observing && s.Weight > 0
			})
			eventually(t, func() string {
				ready = p.waitForStage(t, revision, name)
				hasFailed := err != nil || slices.ContainsFunc(list(t, p.Namespace, fission.Rollout), func(r fission.Object) bool {
					return field(r, "status.phase") == string(api.Failed)
				})
				return unless(hasFailed == (ready.Status != metav1.ConditionTrue),
					"%s says %q, after %v", name, ready.Message, err)
			})
		}
		if ready.Status != metav1.ConditionTrue {
			return p.withCause(t, errors.New(ready.Message))
		}
	}
	return nil
}

// waitForStage returns a Kustomization's Ready condition, once that is about a revision.
func (p *project) waitForStage(t testing.TB, revision, name string) (ready metav1.Condition) {
	t.Helper()
	eventually(t, func() string {
		k := get(t, kustomization, p.Namespace, name)
		ready = condition(k, "Ready")
		hasFailed := strings.HasSuffix(ready.Reason, "Failed") && ready.Reason != "ArtifactFailed" &&
			strings.HasSuffix(field(k, "status.lastAttemptedRevision"), revision)
		isApplied := strings.HasSuffix(field(k, "status.lastAppliedRevision"), revision)
		return unless(hasFailed || isApplied && ready.Status == metav1.ConditionTrue,
			"%s is not at %s: %s", name, revision, ready.Message)
	})
	return ready
}

func condition(o fission.Object, name string) metav1.Condition {
	for _, c := range node.Items(o.Node, "status", "conditions") {
		if node.Text(c, "type") == name {
			status := metav1.ConditionStatus(node.Text(c, "status"))
			return metav1.Condition{Status: status, Reason: node.Text(c, "reason"), Message: node.Text(c, "message")}
		}
	}
	return metav1.Condition{}
}

// argoCDApplication has a project that allows only its own namespace, and no kind but Fission's, ours and data.
const argoCDApplication = `
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata: {name: %[1]s, namespace: argocd}
spec:
  sourceRepos: [%[2]q]
  destinations: [{server: "*", namespace: %[1]s}]
  namespaceResourceWhitelist: [{group: "fission*", kind: "*"}, {group: "", kind: Secret}, {group: "", kind: ConfigMap}]
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: %[1]s, namespace: argocd}
spec:
  project: %[4]s
  source: {repoURL: %[2]q, targetRevision: main, %[3]s}
  destination: {server: "https://kubernetes.default.svc", namespace: %[1]s}
  syncPolicy: {automated: {prune: %[6]t, selfHeal: %[5]t}, retry: {limit: 5, refresh: true}}
`

func setUpArgoCD(t testing.TB, p *project) release {
	p.addToArgoCD(t)
	return func(t testing.TB) error {
		return p.syncArgoCD(t, "path: ., plugin: {name: fission-krm, parameters: ["+p.PluginParameters+"]}")
	}
}

func (p *project) addToArgoCD(t testing.TB) {
	t.Helper()
	p.addRemote(t)
	t.Cleanup(func() {
		if t.Failed() {
			app := fission.RNodes([]fission.Object{get(t, application, "argocd", p.Namespace)})[0].MustString()
			testkit.Write(t, cluster.LogDir, files{p.Namespace + "-app.yaml": app})
		}
		assert.NoError(t, resource(t, application, "argocd").Delete(lasting(t), p.Namespace, metav1.DeleteOptions{}))
	})
}

// syncArgoCD pushes, and returns once Argo CD shows the outcome.
func (p *project) syncArgoCD(t testing.TB, source string) error {
	t.Helper()
	commit, allowed := p.push(t), p.Namespace
	if !strings.Contains(source, "plugin") { // the last release's Jobs need more
		allowed = "default"
	}
	remote := strings.TrimSpace(p.Run(t, "git", "remote", "get-url", "origin"))
	apply(t, fmt.Sprintf(argoCDApplication, p.Namespace, remote, source, allowed, p.SelfHeals, !p.DoesNotPrune))
	eventually(t, func() string {
		app := get(t, application, "argocd", p.Namespace)
		if field(app, "status.sync.revision") != commit && app.Annotation("argocd.argoproj.io/refresh") == "" {
			patch(t, application, "argocd", p.Namespace, "metadata: {annotations: {argocd.argoproj.io/refresh: normal}}")
		}
		state := field(app, "status.sync.revision") + " " + field(app, "status.sync.status") + " " +
			field(app, "status.operationState.phase")
		if p.DoesNotPrune && field(app, "status.operationState.syncResult.revision") == commit { // so some is left over
			state = strings.Replace(state, "OutOfSync", "Synced", 1)
		}
		return unless(state == commit+" Synced Succeeded", "the app is at %s, and not synced at %s: %s %s",
			state, commit, field(app, "status.operationState.message"), field(app, "status.conditions.message"))
	})
	err := p.awaitRollouts(t, api.Status.IsReady)
	eventually(t, func() string {
		health := field(get(t, application, "argocd", p.Namespace), "status.health.status")
		return unless(health == map[bool]string{true: "Healthy", false: "Degraded"}[err == nil], "it is %s, after %v", health, err)
	})
	return err
}
