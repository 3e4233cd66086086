package stack_test

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// processStatus returns a number from the status of each process whose command line starts so, by process id.
// The sandbox shows only the processes of the test's own cluster.
func processStatus(key string, startsWith ...string) map[int]int {
	found := map[int]int{}
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		command, _ := os.ReadFile(dir + "/cmdline") // it may have ended
		if !strings.HasPrefix(string(command), strings.Join(startsWith, "\x00")) {
			continue
		}
		status, _ := os.ReadFile(dir + "/status")
		if _, rest, ok := strings.Cut(string(status), "\n"+key+":"); ok {
			id, _ := strconv.Atoi(filepath.Base(dir))
			found[id], _ = strconv.Atoi(strings.Fields(rest)[0])
		}
	}
	return found
}

// killControllerWhileItRenders waits for the child that has a file in its source, and kills its parent.
func killControllerWhileItRenders(t *testing.T, file string) {
	t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		for child, parent := range processStatus("PPid", "/usr/local/bin/fission-krm-controller", "render-child") {
			if _, err := os.Stat(filepath.Join("/proc", strconv.Itoa(child), "cwd", file)); err == nil {
				require.NoError(t, syscall.Kill(parent, syscall.SIGKILL))
				return
			}
		}
	}
	require.FailNow(t, "the controller has not rendered")
}

func TestTheControllerMayDie(t *testing.T) {
	needClusterAlone(t)
	p := anotherProject(t)
	t.Cleanup(func() { // for the other tests, if this one fails
		patch(t, deployment, "flux-system", "fission-krm-controller", "spec: {replicas: 1}")
	})
	p.throughStore(t)
	release := p.renderInCluster(t)
	require.NoError(t, release(t))
	p.serves(t)
	assert.Contains(t, field(p.live(t).Get(t, fission.Package, "orders"), "spec.source.url"), "store.fission-krm.svc")
	p.equalsCheckout(t)
	// Fission's fetcher takes a built package from Fission's own storage, so a cold start needs one that is ready to
	// run.
	p.releases(t, "20 MB that are ready to run", release, func(s *shop) { s.Builder, s.Code = "", "v2" })

	before := p.answer()
	p.edit(t, code("v3"))
	testkit.Write(t, p.Dir, files{p.Namespace: "marks this commit"})
	commit := p.push(t)
	p.losesNothing(t, "a kill", []string{before, p.answer()}, func() {
		p.settles(t)
		serving := p.specs(t, fission.Kinds()...)
		p.notifyFlux(t, gitRepository, "shop")
		killControllerWhileItRenders(t, p.Namespace)
		// With its Pod goes its directory.
		p.Run(t, "kubectl", "-n", "flux-system", "scale", "deployment/fission-krm-controller", "--replicas=0")
		p.Run(t, "kubectl", "-n", "flux-system", "delete", "pod", "-l", "app=fission-krm-controller")
		p.notifyFlux(t, kustomization, "shop-serve")
		p.fluxSays(t, "Progressing", "ArtifactFailed", "DependencyNotReady") // Flux tries a download for minutes
		assert.Equal(t, serving, p.specs(t, fission.Kinds()...))

		function := p.function(t).Name()
		pods := list(t, p.Namespace, pod)
		for _, d := range list(t, p.Namespace, deployment) {
			if field(d, "metadata.labels.functionName") == function {
				patch(t, autoscaler, p.Namespace, d.Name(), "spec: {minReplicas: 2}")
				patch(t, deployment, p.Namespace, d.Name(), "spec: {replicas: 2}")
				eventually(t, func() string { // such a pod is ready once it has loaded its code
					return unless(field(get(t, deployment, p.Namespace, d.Name()), "status.readyReplicas") == "2",
						"no second pod has started")
				})
			}
		}
		assert.NotSubset(t, pods.Names(), list(t, p.Namespace, pod).Names())

		p.installControllerThroughFlux(t)
		require.NoError(t, p.waitForController(t, commit))
		p.serves(t)
	})

	p.settles(t)
	serving := p.specs(t, fission.Function, fission.HTTPTrigger)
	p.losesNothing(t, "deleting the FissionArtifact", []string{p.answer()}, func() {
		p.Run(t, "kubectl", "delete", "fissionartifact", "shop")
		eventually(t, func() string { return unless(len(list(t, p.Namespace, externalArtifact)) == 0, "it is left") })
		p.notifyFlux(t, kustomization, "shop-serve")
		p.fluxSays(t, "ArtifactFailed")
	})
	assert.Equal(t, serving, p.specs(t, fission.Function, fission.HTTPTrigger))
}

// fluxSays waits until the Kustomization gives one of the reasons.
func (p *project) fluxSays(t *testing.T, reasons ...string) {
	t.Helper()
	eventually(t, func() string {
		ready := condition(get(t, kustomization, p.Namespace, "shop-serve"), "Ready")
		return unless(slices.Contains(reasons, ready.Reason), "it says %s: %s", ready.Reason, ready.Message)
	})
}

// installControllerThroughFlux applies deploy/flux/controller.yaml, for an artifact like a release's.
func (p *project) installControllerThroughFlux(t *testing.T) {
	t.Helper()
	repository := "oci://" + cluster.Registry() + "/fission-krm/deploy"
	p.Run(t, "flux", "push", "artifact", repository+":v0.0.1", "--path", testkit.Checkout("deploy"), "--source=test",
		"--revision=v0.0.1@sha1:0", "--insecure-registry")
	apply(t, strings.Replace(testkit.Read(t, testkit.Checkout("deploy/flux"))["controller.yaml"],
		"oci://ghcr.io/fission-krm/fission-krm/deploy", repository+"\n  insecure: true", 1))
	eventually(t, func() string {
		ready := condition(get(t, kustomization, "flux-system", "fission-krm-controller"), "Ready")
		return unless(ready.Reason == "ReconciliationSucceeded", "%s", ready.Message)
	})
}
