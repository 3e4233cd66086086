package stack_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// newSpecProject starts a test with a project that Fission's own CLI has written and deployed.
func newSpecProject(t *testing.T) *project {
	t.Helper()
	p := newProject(t)
	require.NoError(t, os.Remove(filepath.Join(p.Dir, "fission.yaml")))
	p.writeSpecCode(t, "v1")
	for _, command := range []string{
		"spec init",
		fmt.Sprintf("env create --spec --name python --image %s --builder %s --graceperiod 15 -n %s",
			p.Image, p.Builder, p.Namespace),
		"function create --spec --name orders --env python --src src/* --buildcmd build --entrypoint main.main -n " +
			p.Namespace,
		"route create --spec --name orders --function orders --url " + p.path("orders") + " -n " + p.Namespace,
		"spec apply --wait",
	} {
		p.Run(t, append([]string{"fission"}, strings.Fields(command)...)...)
	}
	p.answers(t, "orders", "v1")
	return p
}

func (p *project) writeSpecCode(t *testing.T, version string) {
	t.Helper()
	testkit.Write(t, p.Dir, files{
		"src/main.py": fmt.Sprintf("def main():\n    return %q\n", version), "src/notes.txt": "a second file",
	})
}

// uids returns those of the objects that a takeover must change in place.
func (p *project) uids(t *testing.T) (uids []string) {
	t.Helper()
	for _, o := range list(t, p.Namespace, fission.Environment, fission.HTTPTrigger) {
		if !o.IsEnvironmentCopy() && !api.IsTemporary(o) { // an observation keeps the way back warm
			uids = append(uids, field(o, "metadata.uid"))
		}
	}
	return uids
}

func TestTakeoverFromFissionSpec(t *testing.T) {
	needCluster(t)
	takeovers := map[string]func(testing.TB, *project) release{
		"apply": func(t testing.TB, p *project) release {
			p.apply(t, "--dry-run", "--force-conflicts")
			p.apply(t, "--force-conflicts")
			p.waitForExecutor(t)
			for _, o := range list(t, p.Namespace, fission.Environment, fission.Function, fission.HTTPTrigger) {
				assert.Empty(t, o.Annotation("fission-uid"), "`fission spec destroy` no longer finds %s", o)
			}
			return byApply.setUp(t, p)
		},
		"flux": byFluxGit.setUp,
		"argocd": func(t testing.TB, p *project) release {
			p.Run(t, "fission-krm", "init")
			return byArgoCD.setUp(t, p)
		},
	}
	for _, name := range spread(1, "flux", "apply", "argocd") {
		t.Run(name, func(t *testing.T) {
			p := newSpecProject(t)
			before := p.uids(t)
			p.losesNothing(t, "the takeover", []string{"v1", "v2"}, func() {
				release := takeovers[name](t, p)
				require.NoError(t, release(t))
				p.writeSpecCode(t, "v2")
				require.NoError(t, release(t))
				p.answers(t, "orders", "v2")
			})
			assert.Equal(t, before, p.uids(t), "nothing is recreated")
		})
	}
}

func TestTakeoverOfFieldsThatTheProjectLacks(t *testing.T) {
	p := newProject(t, readyToRun)
	trigger := func(name, metadata, spec string) string {
		return fmt.Sprintf("---\n{apiVersion: fission.io/v1, kind: TimeTrigger, "+
			"metadata: {name: %s, namespace: %s, %s}, "+
			"spec: {functionref: {type: name, name: f}, %s}}\n", name, p.Namespace, metadata, spec)
	}
	clientSide := in{Env: p.Env, Stdin: trigger("plain", "", "cron: '@daily', subpath: /old") + trigger("labelled",
		"labels: {by: hand}", "cron: '@daily'")}
	clientSide.Run(t, "kubectl", "apply", "-f", "-")
	write := func(cron string) {
		function := "---\n{kind: Function, metadata: {name: f}, spec: {InvokeStrategy: {ExecutionStrategy: " +
			"{ExecutorType: container}}, " +
			"podspec: {containers: [{name: f, image: " + p.Image + ", ports: [{containerPort: 8888}]}]}}}"
		testkit.Write(t, p.Dir, files{
			"old/specs/t.yaml": trigger("plain", "", cron) + trigger("labelled", "", "cron: '@daily'") + function,
		})
	}
	write("cron: '@daily'")
	p.refuses(t, "cannot be told from another project's", "apply", "old", "--prune")
	p.apply(t, "old", "--force-conflicts")
	assert.NotEqual(t, "/old", field(get(t, fission.TimeTrigger, p.Namespace, "plain"), "spec.subpath"))
	assert.Empty(t, field(get(t, fission.TimeTrigger, p.Namespace, "labelled"), "metadata.labels.by"))

	write("cron: '@hourly'")
	p.apply(t, "old")
	assert.Equal(t, "@hourly", field(get(t, fission.TimeTrigger, p.Namespace, "plain"), "spec.cron"))
}

// TestTakeoverOfAKustomization follows the steps in docs/flux.md.
func TestTakeoverOfAKustomization(t *testing.T) {
	p := newProject(t)
	p.addGitRepository(t)
	apply(t, fmt.Sprintf("{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, "+
		"metadata: {name: existing, namespace: %s}, "+
		"spec: {interval: 1h, path: ./old, prune: true, sourceRef: {kind: GitRepository, name: shop}}}", p.Namespace))
	for _, stage := range []string{"build", "serve"} { // one Kustomization does not wait for builds by itself
		testkit.Write(t, p.Dir, files{"old/" + stage + ".yaml": p.Run(t, earlier, "render", "--stage", stage)})
		require.NoError(t, p.waitForFlux(t, gitRepository, p.push(t), "existing"))
		p.waitForBuild(t, p.renderedPackage(t))
	}
	p.serves(t)
	before := p.uids(t)

	p.losesNothing(t, "the takeover", []string{"v1 hello", "v2 hello"}, func() {
		p.Run(t, "flux", "suspend", "kustomization", "existing", "-n", p.Namespace)
		require.NoError(t, os.RemoveAll(filepath.Join(p.Dir, "old")))
		require.NoError(t, p.releaseThroughGit(t, "fission-krm"))
		p.Run(t, "kubectl", "patch", "kustomization", "existing", "--subresource=status", "--type=merge",
			`--patch={"status": {"inventory": null}}`)
		apply(t, p.fluxObjects(t, "--source=GitRepository/shop", "--path=deploy", "--serve-name=existing"))
		p.Run(t, "flux", "resume", "kustomization", "existing", "-n", p.Namespace)
		p.edit(t, code("v2"))
		require.NoError(t, p.releaseThroughGit(t, "fission-krm", "existing"))
		p.serves(t)
	})
	assert.Equal(t, before, p.uids(t), "nothing is pruned or recreated")
}

// handWritten is a function as someone has written it for Argo CD, with no mark of ours.
const handWritten = `
{apiVersion: fission.io/v1, kind: Environment, metadata: {name: python}, spec: {version: 3, poolsize: 1,
  terminationGracePeriod: 5, runtime: {image: %[2]s}}}
---
{apiVersion: fission.io/v1, kind: Package, metadata: {name: orders}, spec: {environment: {name: python, namespace: %[1]s},
  deployment: {type: literal, literal: %[3]s}}}
---
{apiVersion: fission.io/v1, kind: Function, metadata: {name: orders}, spec: {environment: {name: python, namespace: %[1]s},
  package: {packageref: {name: orders, namespace: %[1]s}}, functionTimeout: 6, requestsPerPod: 20,
  InvokeStrategy: {StrategyType: execution, ExecutionStrategy: {ExecutorType: poolmgr}}}}
---
{apiVersion: fission.io/v1, kind: HTTPTrigger, metadata: {name: orders}, spec: {relativeurl: /%[1]s/orders, methods: [GET],
  functionref: {type: name, name: orders}}}
`

// TestTakeoverOfAnArgoCDApp follows the steps in docs/argocd.md. Its first release does not load.
func TestTakeoverOfAnArgoCDApp(t *testing.T) {
	const plugin = "path: ., plugin: {name: fission-krm}"
	p := newProject(t, readyToRun, poolmgr, code(doesNotLoad), func(s *shop) { s.MoreSpec = "rollout: {observe: 10s}" })
	p.SelfHeals = true
	p.addToArgoCD(t)
	literal := base64.StdEncoding.EncodeToString([]byte("def main():\n    return 'by hand'\n"))
	testkit.Write(t, p.Dir, files{"old/all.yaml": fmt.Sprintf(handWritten, p.Namespace, p.Image, literal)})
	require.NoError(t, p.syncArgoCD(t, "path: old"))
	p.answers(t, "orders", "by hand")
	before := p.uids(t)

	p.losesNothing(t, "the takeover", []string{"by hand", "v1 hello", "v2 hello"}, func() {
		p.DoesNotPrune = true
		patch(t, application, "argocd", p.Namespace, "spec: {syncPolicy: {automated: {prune: false}}}")
		require.NoError(t, os.RemoveAll(filepath.Join(p.Dir, "old")))
		require.ErrorContains(t, p.syncArgoCD(t, plugin), "no database")
		p.edit(t, code("v1"))
		require.NoError(t, p.syncArgoCD(t, plugin))
		p.Run(t, "kubectl", "wait", "fissionrollouts", "--all", "--for=condition=Ready")
		p.serves(t)
		p.DoesNotPrune = false
		require.NoError(t, p.syncArgoCD(t, plugin))
		p.edit(t, code("v2"))
		require.NoError(t, p.syncArgoCD(t, plugin))
		p.serves(t)
	})
	assert.Equal(t, before, p.uids(t), "no route is pruned or made anew")
	assert.NotContains(t, list(t, p.Namespace, fission.Function, fission.Package).Names(), "orders")
}
