package stack_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

const (
	fissionArtifact  = fission.Kind("FissionArtifact.fission-krm.dev")
	externalArtifact = fission.Kind("ExternalArtifact.source.toolkit.fluxcd.io")
)

var byController = deployer{"flux-in-cluster", func(t testing.TB, p *project) release { return p.renderInCluster(t) }}

// renderInCluster applies what `flux --in-cluster` prints, and pastes its comment into the GitRepository.
func (p *project) renderInCluster(t testing.TB, args ...string) release {
	t.Helper()
	p.addGitRepository(t)
	printed := p.fluxObjects(t, append(args, "--in-cluster", "--source=GitRepository/shop")...)
	patch(t, gitRepository, p.Namespace, "shop", pasted(printed))
	apply(t, printed)
	return func(t testing.TB) error { return p.waitForController(t, p.push(t)) }
}

// pasted returns the indented lines of a YAML comment.
func pasted(printed string) (yaml string) {
	for line := range strings.Lines(printed) {
		if rest, ok := strings.CutPrefix(line, "#   "); ok {
			yaml += rest
		}
	}
	return yaml
}

// waitForRender returns the revision that a revision of the source has given, or why it has given none.
func (p *project) waitForRender(t testing.TB, source fission.Kind, sourceRevision string) (revision string, err error) {
	t.Helper()
	p.notifyFlux(t, source, "shop")
	eventually(t, func() string {
		artifact := get(t, fissionArtifact, p.Namespace, "shop")
		ready := condition(artifact, "Ready")
		if revision, err = field(artifact, "status.revision"), nil; ready.Status == metav1.ConditionFalse {
			err = errors.New(ready.Reason + ": " + ready.Message)
		}
		isFinal := ready.Status == metav1.ConditionTrue || condition(artifact, "Stalled").Status == metav1.ConditionTrue
		return unless(isFinal && strings.HasSuffix(field(artifact, "status.lastAttemptedSourceRevision"),
			sourceRevision) &&
			field(artifact, "status.observedGeneration") == field(artifact, "metadata.generation"),
			"%s is not rendered: %s", sourceRevision, ready.Message)
	})
	return revision, err
}

func (p *project) waitForController(t testing.TB, commit string) error {
	t.Helper()
	revision, err := p.waitForRender(t, gitRepository, commit)
	if err != nil {
		return err
	}
	return p.waitForStages(t, revision, "shop-serve")
}

// equalsCheckout holds the controller's artifact against what `render` gives here.
func (p *project) equalsCheckout(t testing.TB, args ...string) {
	t.Helper()
	rendered, unpacked := t.TempDir(), t.TempDir()
	p.Run(t, append([]string{"fission-krm", "render", "--deployer=flux", "-o", rendered}, args...)...)
	path := field(get(t, externalArtifact, p.Namespace, "shop"), "status.artifact.path")
	p.Run(t, "bash", "-o", "pipefail", "-c", "kubectl get --raw "+
		"/api/v1/namespaces/flux-system/services/fission-krm-controller:http/proxy/"+path+" | tar -xzC "+unpacked)
	assert.Equal(t, testkit.Read(t, rendered), testkit.Read(t, unpacked))
}

// throughStore gives the project 20 MB of source.
func (p *project) throughStore(t testing.TB) {
	t.Helper()
	p.edit(t, func(s *shop) { s.MoreSpec += "\n  delivery: {store: {}}" })
	testkit.Write(t, p.Dir, files{"orders/model.bin": testkit.Noise(1, 20<<20), "orders/whose": p.Namespace})
}

func TestAPushDeploysTheOverlaysExample(t *testing.T) {
	p := newProject(t)
	for _, dir := range []string{"examples/overlays", "deploy/kustomize"} {
		require.NoError(t, os.CopyFS(p.Dir+"/"+dir, os.DirFS(testkit.Checkout(dir))))
	}
	const base = "examples/overlays/base/"
	replace := func(name, from, to string) {
		testkit.Write(t, p.Dir, files{name: strings.Replace(testkit.Read(t, p.Dir)[name], from, to, 1)})
	}
	replace(base+"fission.yaml", "{path: /orders}", "{path: "+p.path("orders")+"}") // tests share the router
	p.Run(t, "kubectl", "create", "secret", "generic", "db", "--from-literal=password=x")
	release := p.renderInCluster(t, "--path=examples/overlays/prod", "--target-namespace="+p.Namespace)
	require.NoError(t, release(t))
	const answer = `{"database": "postgres://db.shop-prod/orders", "%s": "warn"}` + "\n"
	before, after := fmt.Sprintf(answer, "logLevel"), fmt.Sprintf(answer, "level")
	p.answers(t, "orders", before)

	replace(base+"src/orders/main.py", `"logLevel"`, `"level"`)
	p.losesNothing(t, "new code", []string{before, after}, func() {
		require.NoError(t, release(t))
		p.answers(t, "orders", after)
	})
	p.equalsCheckout(t, "examples/overlays/prod", "-n", p.Namespace)

	external := get(t, externalArtifact, p.Namespace, "shop")
	assert.Contains(t, testkit.Objects{external}.Canonical()[fmt.Sprint(externalArtifact, "/", p.Namespace, "/shop")],
		strings.TrimSpace(p.Run(t, "git", "rev-parse", "HEAD")), "the commit is in the metadata")
	testkit.Write(t, p.Dir, files{"README.md": "no output changes"})
	require.NoError(t, release(t))
	assert.Equal(t, field(external, "metadata.resourceVersion"),
		field(get(t, externalArtifact, p.Namespace, "shop"), "metadata.resourceVersion"))
}

func TestAPushDeploysAPromotedLockWithACheck(t *testing.T) {
	p := newProject(t, poolmgr, readyToRun, func(s *shop) {
		s.MoreSpec = "delivery: {mode: store}\n  overlays: {dev: {}, prod: {lock: prod.lock.yaml}}"
	})
	release := p.renderInCluster(t, "--overlay=prod")
	promote := func(t testing.TB) error {
		p.Run(t, "fission-krm", "promote", "--from=dev", "--to=prod")
		return release(t)
	}
	require.NoError(t, promote(t))
	p.serves(t)
	p.releases(t, "a promotion", promote, code("v2"))
	p.equalsCheckout(t, "--overlay=prod")
	p.holdsBack(t, promote, faults[0])

	p.edit(t, code("never published "+p.Namespace))
	p.Run(t, "fission-krm", "promote", "--from=dev", "--to=prod", "--no-pin")
	p.push(t)
	p.notifyFlux(t, gitRepository, "shop")
	p.isRefused(t, "StoreFailed", "a lock cannot make it again")
}

func (p *project) isRendered(t testing.TB, sourceRevision string) {
	t.Helper()
	eventually(t, func() string {
		ready := condition(get(t, fissionArtifact, p.Namespace, "shop"), "Ready")
		return unless(ready.Status == metav1.ConditionTrue && strings.Contains(ready.Message, sourceRevision), "%s",
			ready.Message)
	})
}

func (p *project) isRefused(t testing.TB, reason, message string) {
	t.Helper()
	eventually(t, func() string {
		ready := condition(get(t, fissionArtifact, p.Namespace, "shop"), "Ready")
		return unless(ready.Status == metav1.ConditionFalse && ready.Reason == reason &&
			strings.Contains(ready.Message, message), "it says %s: %s", ready.Reason, ready.Message)
	})
}

func TestABadCommitLeavesTheLastReleaseServing(t *testing.T) {
	p := newProject(t, readyToRun)
	release := p.renderInCluster(t)
	require.NoError(t, release(t))
	p.serves(t)
	other := anotherProject(t, readyToRun)
	other.renderInCluster(t)
	patch(t, kustomization, other.Namespace, "shop-serve", "spec: {suspend: true}") // its render is all that counts

	const git = "git -c user.name=test -c user.email=test@example.com "
	library, err := cluster.NewRepository(t.Context(), p.Namespace+"-library")
	require.NoError(t, err)
	in{Dir: testkit.Repo(t, files{"util.py": ""})}.Run(t, "sh", "-ec",
		"git init -q --initial-branch=main; git add -A; "+git+"commit -qm library; git push -q "+library+" main")
	good := strings.TrimSpace(p.Run(t, "git", "rev-parse", "HEAD"))
	serving := p.specs(t, fission.Kinds()...)
	p.losesNothing(t, "bad commits", []string{p.answer()}, func() {
		for _, row := range []struct{ script, says string }{
			{"echo '  functons: []' >> fission.yaml", `unknown field "functons"`},
			{"rm -r orders", "orders does not exist"},
			{"git submodule add -q " + library + " orders/library", "orders/library is a Git submodule"},
			{"echo x > orders/logo.png; echo '*.png' > .sourceignore",
				"orders/logo.png is in Git, and Flux has left it out"},
			{"ln -s /etc/passwd orders/users", "orders/users is a symbolic link"},
			{"mkdir many; for i in $(seq 110); do echo $i > many/f$i.py; done; head -c 20M /dev/zero > orders/zeros; " +
				`echo "  - {each: 'many/*', deployment: {dir: orders, add: [{file: '{path}'}]}}" >> fission.yaml`,
				"more than 2.0 GiB of source"},
		} {
			p.Run(t, "sh", "-ec", row.script)
			assert.ErrorContains(t, release(t), row.says, row.script)
			p.Run(t, "sh", "-ec", "git read-tree -u --reset "+good+"; git clean -ffdq")
		}
		other.edit(t, code("v2"))
		_, err := other.waitForRender(t, gitRepository, other.push(t))
		assert.NoError(t, err, "another project renders")
	})
	assert.Equal(t, serving, p.specs(t, fission.Kinds()...))
	assert.True(t, slices.ContainsFunc(cluster.FluxEvents(), func(event string) bool {
		return strings.Contains(event, `"kind":"ExternalArtifact","namespace":"`+p.Namespace+`"`) &&
			strings.Contains(event, `"severity":"error"`) && strings.Contains(event, "functons")
	}), "Flux has been sent an event")

	// What the messages advise works, and what is excluded may be lacking.
	p.Run(t, "sh", "-ec", "rm -rf .git/modules; git submodule add -q "+library+" orders/library; "+
		"echo x > orders/logo.png; echo x > orders/draft.png; echo '*.png' > .sourceignore; "+
		"ln -s /etc/passwd orders/users; printf 'users\\ndraft.png\\n' > orders/.fissionignore; echo x > "+
		"orders/.gitignore")
	ignore := field(get(t, gitRepository, p.Namespace, "shop"), "spec.ignore") + "!/orders/logo.png\n"
	patch(t, gitRepository, p.Namespace, "shop", fmt.Sprintf("spec: {recurseSubmodules: true, ignore: %q}", ignore))
	p.releases(t, "the next good commit", release, code("v2"))
	p.equalsCheckout(t)
}

func TestAnArchiveThatIsNotPublishedGetsNoTraffic(t *testing.T) {
	p := newProject(t, readyToRun)
	dir, url := cluster.Files()
	release := p.renderInCluster(t)
	require.NoError(t, release(t))
	p.serves(t)
	for i, delivery := range []string{
		"mode: url, url: {base: '" + url + "'}", "mode: oci, oci: {repository: " + cluster.Registry() + "/" +
			p.Namespace + "}",
	} {
		p.settles(t)
		serving := p.specs(t, fission.Kinds()...)
		p.edit(t, code(fmt.Sprint(p.Namespace, " ", i)), func(s *shop) { s.MoreSpec = "delivery: {" + delivery + "}" })
		commit := p.push(t)
		p.notifyFlux(t, gitRepository, "shop")
		p.isRefused(t, "ArchiveMissing", "run `fission-krm publish`")
		assert.Equal(t, serving, p.specs(t, fission.Kinds()...))
		p.Run(t, "fission-krm", "publish", "--to", dir)
		require.NoError(t, p.waitForController(t, commit))
		p.serves(t)
	}
}

func TestWhatAFissionArtifactMayNotUse(t *testing.T) {
	p := newProject(t, readyToRun)
	p.addGitRepository(t)
	p.push(t)
	printed := p.fluxObjects(t, "--in-cluster", "--source=GitRepository/shop")
	apply(t, fission.RNodes(testkit.Parse(t, printed).OfKind(fissionArtifact))[0].MustString())
	p.notifyFlux(t, gitRepository, "shop")
	p.isRefused(t, "RenderFailed", "as it does with images")
	patch(t, gitRepository, p.Namespace, "shop", pasted(printed))
	p.isRendered(t, "sha1:") // at the same revision

	patch(t, fissionArtifact, p.Namespace, "shop", "spec: {sourceRef: {namespace: default}}")
	p.isRefused(t, "AccessDenied", "--allow-cross-namespace-refs")
	patch(t, fissionArtifact, p.Namespace, "shop", "spec: {sourceRef: {namespace: null}}")
	p.edit(t, func(s *shop) { s.MoreSpec = "delivery: {mode: store, store: {service: " + p.Namespace + "/mine}}" })
	_, err := p.waitForRender(t, gitRepository, p.push(t))
	assert.ErrorContains(t, err, "only fission-krm/store can be reached")
	assert.Contains(t, p.Try(t, "kubectl", "patch", "fissionartifact/shop", "--type=merge", "-p",
		`{"spec": {"path": "a/../../b"}}`).Stderr, "must be inside the source")

	p.edit(t, func(s *shop) { s.MoreSpec = "" })
	testkit.Write(t, p.Dir, files{"orders/logo.png": "x"})
	url := "oci://" + cluster.Registry() + "/" + p.Namespace + "-source:main"
	p.Run(t, "flux", "push", "artifact", url, "--path=.", "--ignore-paths=.git/", "--source=test",
		"--revision=main@sha1:0", "--insecure-registry")
	objects := testkit.Parse(t, p.fluxObjects(t, "--in-cluster", "--insecure", "--url="+url))
	apply(t, fission.RNodes(objects[:1])[0].MustString()+"---\n"+fission.RNodes(objects[1:2])[0].MustString())
	p.isRendered(t, "sha256:")
	p.equalsCheckout(t)
	patch(t, ociRepository, p.Namespace, "shop", "spec: {ignore: null}")
	p.isRefused(t, "SourceNotReady", "Flux leaves images and zips out")
}

// TestMovingFromPushToTheController follows docs/flux.md.
func TestMovingFromPushToTheController(t *testing.T) {
	p, _ := scenario{byFluxOCI, fission.Newdeploy, "hashed"}.install(t, readyToRun)
	p.waitForExecutor(t)
	serving := p.specs(t, fission.Kinds()...)
	p.losesNothing(t, "the move", []string{p.answer()}, func() {
		require.NoError(t, p.renderInCluster(t)(t))
		p.Run(t, "kubectl", "delete", "ocirepository", "shop")
	})
	assert.Equal(t, serving, p.specs(t, fission.Kinds()...))
	p.releases(t, "new code", func(t testing.TB) error { return p.waitForController(t, p.push(t)) }, code("v2"))
}
