package stack_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

var collectAll = []string{"fission-krm", "gc", "--keep=0", "--min-age=0s", "--yes"}

func (p *project) packages(t *testing.T) []string {
	t.Helper()
	return list(t, p.Namespace, fission.Package).Names()
}

// renderedPackage returns the Package of the code on disk, as packages would list it.
func (p *project) renderedPackage(t *testing.T) string {
	t.Helper()
	return testkit.Parse(t, p.Run(t, "fission-krm", "render")).OfKind(fission.Package).Names()[0]
}

// addPackage applies one version of the orders Package, with more metadata, and waits for its build.
func (p *project) addPackage(t *testing.T, version string, metadata ...string) string {
	t.Helper()
	p.edit(t, code(version))
	objects := testkit.Parse(t, p.Run(t, "fission-krm", "render", "--stage", "build"))
	pkg := objects.Get(t, fission.Package, "orders")
	for m := range slices.Chunk(metadata, 3) {
		node.SetText(pkg.Node, m[2], "metadata", m[0], m[1])
	}
	manifests, err := node.Encode(objects.Get(t, fission.Environment, "python").Node, pkg.Node)
	require.NoError(t, err)
	apply(t, string(manifests))
	p.waitForBuild(t, pkg.Name())
	return "Package/" + pkg.Name()
}

func (p *project) waitForBuild(t *testing.T, pkg string) {
	t.Helper()
	eventually(t, func() string {
		status := field(get(t, fission.Package, p.Namespace, strings.TrimPrefix(pkg, "Package/")), "status.buildstatus")
		return unless(slices.Contains([]string{"succeeded", "none", "failed"}, status), "the build is %q", status)
	})
}

func TestGCKeepsTheUsedAndTheNewest(t *testing.T) {
	p := newProject(t)
	oldest := p.addPackage(t, "v1")
	apply(t, p.Run(t, "fission-krm", "render", "--stage", "serve"))
	middle, newest := p.addPackage(t, "v2"), p.addPackage(t, "v3")
	p.addPackage(t, doesNotBuild)
	apply(t, fmt.Sprintf("{apiVersion: fission.io/v1, kind: Package, metadata: {name: by-hand, namespace: %s}, "+
		"spec: {environment: {name: python, namespace: %[1]s}, deployment: {literal: eA==}}}", p.Namespace))

	assert.Contains(t, p.Run(t, "fission-krm", "gc", "--keep=1", "--min-age=0s"),
		middle[len("Package/"):]+" would be deleted")
	assert.Contains(t, p.Run(t, "fission-krm", "gc", "--keep=1", "--yes"), "younger than 1h")
	assert.Len(t, p.packages(t), 5)
	p.Run(t, "fission-krm", "gc", "--keep=1", "--min-age=0s", "--yes")
	assert.ElementsMatch(t, []string{oldest, newest, "Package/by-hand"}, p.packages(t),
		"a failed build does not count as one to keep")
	assert.Len(t, list(t, p.Namespace, fission.Environment), 2)
}

func TestGCKeepsWhatADeployerDeclares(t *testing.T) {
	needCluster(t)
	for holder, d := range map[string]deployer{
		"Kustomization": byFluxGit, "Application": byArgoCD, "`fission-krm apply`": byApply,
	} {
		t.Run(d.name, func(t *testing.T) {
			p, release := scenario{d, fission.Newdeploy, config.Hashed}.install(t)
			serving := p.renderedPackage(t)
			p.edit(t, code(doesNotBuild)) // a Package that is declared, and that nothing refers to
			require.Error(t, release(t))
			p.waitForExecutor(t)
			assert.Contains(t, p.Run(t, collectAll...),
				p.renderedPackage(t)[len("Package/"):]+" kept: declared by "+holder)
			assert.ElementsMatch(t, []string{serving, p.renderedPackage(t)}, p.packages(t))
		})
	}
}

func TestGCKeepsWhatAKustomizationMayHaveJustApplied(t *testing.T) {
	p, release := scenario{byFluxGit, fission.Newdeploy, config.Hashed}.install(t)
	apply(t, p.fluxObjects(t, "--source=GitRepository/shop", "--path=deploy", "--wait"))
	p.edit(t, code("v2"))
	require.NoError(t, release(t))
	p.edit(t, code(buildsSlowly))
	require.NoError(t, p.releaseThroughGit(t, "fission-krm"))
	eventually(t, func() string { return unless(len(p.packages(t)) == 3, "Flux has not applied the Package") })
	assert.Contains(t, p.Run(t, collectAll...), "kept: Kustomization "+p.Namespace+"/shop-serve is reconciling")
	assert.Len(t, p.packages(t), 3)
}

func TestGCKeepsWhatADeployerInAnotherClusterMayDeclare(t *testing.T) {
	p := newProject(t, readyToRun)
	held := []string{
		p.addPackage(t, "flux", "labels", "kustomize.toolkit.fluxcd.io/name", "remote", "labels",
			"kustomize.toolkit.fluxcd.io/namespace", "remote"),
		p.addPackage(t, "argo", "annotations", "argocd.argoproj.io/tracking-id", "remote:fission.io/Package:x/y"),
	}
	p.addPackage(t, "nobody's")
	p.Run(t, collectAll...)
	assert.ElementsMatch(t, held, p.packages(t))
}

func TestGCTakesAnEnvironmentThatApplyNoLongerDeclares(t *testing.T) {
	p := newProject(t)
	for _, names := range [][]string{{"unused", "dropped"}, {"unused"}} {
		spec := "\n  environments:"
		for _, name := range names {
			spec += fmt.Sprintf("\n  - {name: %s, image: %s, spec: {poolsize: 0}}", name, p.Image)
		}
		testkit.Write(t, p.Dir, files{"fission.yaml": testkit.Config(spec)})
		p.apply(t)
	}
	p.Run(t, collectAll...)
	assert.Equal(t, []string{"Environment/unused"}, p.live(t).Names())
}

func TestTheShippedCronJobRuns(t *testing.T) {
	p := newProject(t, readyToRun)
	unused := p.addPackage(t, "v1")[len("Package/"):]
	p.Run(t, "kubectl", "apply", "-k", testkit.Checkout("deploy/gc"))
	p.Run(t, "kubectl", "create", "job", p.Namespace, "-n", "fission", "--from=cronjob/fission-krm-gc")
	eventually(t, func() string {
		return unless(field(get(t, job, "fission", p.Namespace), "status.succeeded") == "1",
			"the Job has not succeeded")
	})
	log := p.Run(t, "kubectl", "logs", "-n", "fission", "job/"+p.Namespace)
	assert.Contains(t, log, p.Namespace+"/"+unused+" kept: younger than 1h")

	p.Env = []string{kubeconfig(t, as("system:serviceaccount:fission:fission-krm-gc"), p.Namespace)}
	p.Run(t, collectAll...)
	assert.Empty(t, p.packages(t), "its rights are enough to delete")
}

// collectEagerly runs gc over and over, with nothing to spare, until the test ends.
func (p *project) collectEagerly(t *testing.T) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	var collector sync.WaitGroup
	collector.Go(func() {
		for ticks := time.Tick(time.Second); ctx.Err() == nil; <-ticks {
			gc := exec.CommandContext(ctx, collectAll[0], collectAll[1:]...)
			gc.Env = append(os.Environ(), p.Env...)
			out, err := gc.CombinedOutput()
			assert.True(t, err == nil || ctx.Err() != nil, "gc: %s", out)
		}
	})
	t.Cleanup(func() {
		cancel()
		collector.Wait()
	})
}

func TestGCTakesOldFunctionsWithTheirPods(t *testing.T) {
	p := newProject(t, readyToRun, poolmgr, func(s *shop) { s.Timeout = 5 })
	p.apply(t)
	p.edit(t, code("v2"))
	p.apply(t)
	require.Len(t, list(t, p.Namespace, fission.Function), 2)
	p.collectEagerly(t)
	p.settles(t)
	p.serves(t)
}
