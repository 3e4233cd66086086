package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/testkit"
	"github.com/fission-krm/fission-krm/pkg/fission"
)

// addPackage applies one version of the orders Package, with more metadata, and waits for its build.
func (s shop) addPackage(t *testing.T, code string, metadata ...string) string {
	t.Helper()
	s.edit(t, code)
	objects := testkit.Parse(t, s.Run(t, "fission-krm", "render", "-n", s.namespace, "--stage", "build"))
	pkg := objects.Get(t, fission.Package, "orders")
	for m := range slices.Chunk(metadata, 3) {
		node.SetText(pkg.Node, m[2], "metadata", m[0], m[1])
	}
	manifests, err := node.Encode(objects.Get(t, fission.Environment, "python").Node, pkg.Node)
	require.NoError(t, err)
	s.apply(t, string(manifests))
	require.Eventually(t, func() bool {
		return slices.Contains([]string{"succeeded", "failed"}, field(s.live(t).Get(t, fission.Package, pkg.Name()), "status.buildstatus"))
	}, 30*time.Second, 50*time.Millisecond)
	return "Package/" + pkg.Name()
}

func TestGCKeepsTheUsedAndTheNewest(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.configure(t, shopHead)
	oldest := s.addPackage(t, "v1")
	s.apply(t, s.Run(t, "fission-krm", "render", "-n", s.namespace, "--stage", "serve"))
	middle, newest := s.addPackage(t, "v2"), s.addPackage(t, "v3")
	s.addPackage(t, brokenSource)
	s.apply(t, fmt.Sprintf("{apiVersion: fission.io/v1, kind: Package, metadata: {name: by-hand, namespace: %s}, spec: {environment: {name: python, namespace: %[1]s}, deployment: {literal: eA==}}}", s.namespace))
	packages := func() []string { return s.live(t).OfKind(fission.Package).Names() }

	assert.Contains(t, s.Run(t, "fission-krm", "gc", "--keep=1", "--min-age=0s"), middle[len("Package/"):]+" would be deleted")
	assert.Contains(t, s.Run(t, "fission-krm", "gc", "--keep=1", "--yes"), "younger than 1h")
	assert.Len(t, packages(), 5)
	s.Run(t, "fission-krm", "gc", "--keep=1", "--min-age=0s", "--yes")
	assert.ElementsMatch(t, []string{oldest, newest, "Package/by-hand"}, packages(), "a failed build does not count as one to keep")
	assert.Len(t, s.live(t).OfKind(fission.Environment), 2)
}

func TestGCKeepsWhatDeployersDeclare(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	build, _ := s.installKustomizations(t, s.namespace)
	ofFlux := func(name string) []string {
		return []string{"labels", "kustomize.toolkit.fluxcd.io/name", name, "labels", "kustomize.toolkit.fluxcd.io/namespace", s.namespace}
	}
	ofArgo := func(app string) []string {
		return []string{"annotations", "argocd.argoproj.io/tracking-id", app + ":fission.io/Package:x/y"}
	}
	held := []string{
		s.addPackage(t, "flux", ofFlux("fission-build")...), s.addPackage(t, "argo", ofArgo(s.namespace)...),
		s.addPackage(t, "flux elsewhere", ofFlux("remote")...), s.addPackage(t, "argo elsewhere", ofArgo("remote")...),
	}
	s.addPackage(t, "old flux", ofFlux("fission-build")...)
	s.addPackage(t, "old argo", ofArgo(s.namespace)...)
	build.inventory = toUnstructured(t, testkit.Objects{s.live(t).Get(t, fission.Package, held[0][len("Package/"):])})
	build.setStatus(t, "True")
	s.apply(t, fmt.Sprintf("{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: %s, namespace: %[1]s}, status: {resources: [{group: fission.io, kind: Package, namespace: %[1]s, name: %s}]}}", s.namespace, held[1][len("Package/"):]))

	// It runs as the CronJob does, with its arguments and no more than its rights.
	s.ensureNamespace(t, "fission")
	shipped := in{}.Run(t, "kustomize", "build", testkit.Checkout("deploy/gc"))
	config := rest.CopyConfig(s.env.Config)
	config.Impersonate.UserName = "system:serviceaccount:fission:fission-krm-gc"
	job := in{Env: []string{kubeconfig(t, config, "fission")}}
	gc := []string{"fission-krm"}
	for _, arg := range node.Items(node.Items(testkit.Parse(t, shipped).OfKind("CronJob.batch")[0].Spec(), "jobTemplate", "spec", "template", "spec", "containers")[0], "args") {
		gc = append(gc, arg.Value)
	}
	assert.Contains(t, job.Try(t, gc...).Stderr, "forbidden")
	s.apply(t, shipped)
	require.Eventually(t, func() bool { return strings.Contains(job.Try(t, gc...).Stdout, "younger than 1h") }, 30*time.Second, 100*time.Millisecond)
	collect := []string{"fission-krm", "gc", "-n", s.namespace, "--keep=0", "--min-age=0s", "--yes"}
	build.setStatus(t, "Unknown") // it may have applied what is not in its inventory yet
	assert.Contains(t, job.Run(t, collect...), "kept: Kustomization "+s.namespace+"/fission-build is reconciling")
	assert.Len(t, s.live(t).OfKind(fission.Package), len(held)+1)
	build.setStatus(t, "True")
	job.Run(t, collect...)
	assert.ElementsMatch(t, held, s.live(t).OfKind(fission.Package).Names())
}

func TestGCKeepsWhatApplyDeclares(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.configure(t, "\n  environments: [{name: unused, image: i}, {name: dropped, image: i}]")
	s.Run(t, "fission-krm", "apply")
	s.configure(t, "\n  environments: [{name: unused, image: i}]")
	s.Run(t, "fission-krm", "apply")
	s.Run(t, "fission-krm", "gc", "--keep=0", "--min-age=0s", "--yes")
	assert.Equal(t, []string{"Environment/unused"}, s.live(t).Names())
}
