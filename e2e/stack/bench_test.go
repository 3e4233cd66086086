package stack_test

import (
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/fission-krm/fission-krm/e2e/stack"
	"github.com/fission-krm/fission-krm/hack/workload"
	"github.com/fission-krm/fission-krm/internal/project/flux/fluxsource"
	"github.com/fission-krm/fission-krm/internal/render/storeurl"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// benchProject writes a workload, and returns it with an administrator's kubeconfig.
func benchProject(b *testing.B, w workload.Workload) in {
	b.Helper()
	require.NoError(b, missing)
	path := b.TempDir() + "/kubeconfig"
	require.NoError(b, stack.WriteKubeconfig(path, cluster.Config, "default"))
	project := in{Dir: b.TempDir(), Env: []string{"KUBECONFIG=" + path}}
	require.NoError(b, w.Write(project.Dir))
	return project
}

const benchCommit = "git add -A; git -c user.name=test -c user.email=test@example.com commit -qm edit; " +
	"git push -q origin main; "

// addArtifacts pushes a project, and adds its GitRepository and so many FissionArtifacts.
func addArtifacts(b *testing.B, project in, name string, count int) {
	b.Helper()
	url, err := cluster.NewRepository(b.Context(), name)
	require.NoError(b, err)
	project.Run(b, "sh", "-ec", "git init -q --initial-branch=main; git remote add origin "+url+"; "+benchCommit)
	project.Stdin = fmt.Sprintf("apiVersion: source.toolkit.fluxcd.io/v1\nkind: GitRepository\nmetadata: {name: %s}\n"+
		"spec: {interval: 1h, url: %q, ref: {branch: main}, ignore: "+
		"%q}\n", name, url, fluxsource.Ignore("GitRepository"))
	for i := range count {
		project.Stdin += fmt.Sprintf("---\napiVersion: fission-krm.dev/v1alpha1\nkind: FissionArtifact\n"+
			"metadata: {name: %[1]s-%[2]d}\nspec: {sourceRef: {kind: GitRepository, name: %[1]s}, "+
			"targetNamespace: team-%[2]d}\n", name, i)
	}
	project.Run(b, "kubectl", "create", "-f", "-")
	require.NoError(b, wait.PollUntilContextTimeout(b.Context(), 2*time.Second, 10*time.Minute, true,
		func(context.Context) (bool, error) {
			rows := project.Run(b, "kubectl", "get", "fissionartifacts")
			return !slices.ContainsFunc(slices.Collect(strings.Lines(rows)), func(row string) bool {
				return strings.HasPrefix(row, name+"-") && !strings.Contains(row, " True ")
			}), nil
		}))
}

// nextArtifact tells when a source's artifact has first been seen to change.
func nextArtifact(b *testing.B, resource, namespace, name string) <-chan time.Time {
	b.Helper()
	sources := cluster.dynamic.Resource(schema.GroupVersionResource{
		Group: "source.toolkit.fluxcd.io", Version: "v1", Resource: resource,
	}).Namespace(namespace)
	watch, err := sources.Watch(b.Context(), metav1.ListOptions{
		FieldSelector: "metadata.name=" + name, ResourceVersion: "0", TimeoutSeconds: new(int64(patience.Seconds())),
	})
	require.NoError(b, err)
	digestOf := func(o runtime.Object) string {
		digest, _, _ := unstructured.NestedString(o.(*unstructured.Unstructured).Object, "status", "artifact", "digest")
		return digest
	}
	first, changed := digestOf((<-watch.ResultChan()).Object), make(chan time.Time, 1)
	go func() {
		defer close(changed)
		defer watch.Stop()
		for event := range watch.ResultChan() {
			if event.Type == "MODIFIED" && digestOf(event.Object) != first {
				changed <- time.Now()
				return
			}
		}
	}()
	return changed
}

func peakMegabytes(b *testing.B, command ...string) float64 {
	b.Helper()
	peaks := slices.Collect(maps.Values(processStatus("VmHWM", command...)))
	require.Len(b, peaks, 1)
	return float64(peaks[0]) * 1024 / 1e6
}

// BenchmarkFromSourceToArtifact gives the medians of the controller's delay and of `render DIR`, on fleet.
func BenchmarkFromSourceToArtifact(b *testing.B) {
	project := benchProject(b, workload.Fleet())
	addArtifacts(b, project, "fleet", 1)
	var delays, renders []float64
	for b.Loop() {
		start := time.Now()
		project.Run(b, "sh", "-c", "exec fission-krm render . > /dev/null")
		renders = append(renders, time.Since(start).Seconds())
		source, ours := nextArtifact(b, "gitrepositories", "default", "fleet"),
			nextArtifact(b, "externalartifacts", "default", "fleet-0")
		project.Run(b, "sh", "-ec", "echo '# edit' >> src/fn-0000/main.py; "+benchCommit+
			"kubectl annotate --overwrite gitrepository/fleet reconcile.fluxcd.io/requestedAt=$(date +%s%N)")
		from, to := <-source, <-ours
		require.False(b, from.IsZero() || to.IsZero(), "no new artifact")
		delays = append(delays, to.Sub(from).Seconds())
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(delays), "s/artifact")
	b.ReportMetric(median(renders), "s/render")
	b.ReportMetric(median(delays)/(1.5*median(renders)+1), "of-goal")
}

// Benchmark200Projects gives the peak memory of the controller, without its children.
func Benchmark200Projects(b *testing.B) {
	addArtifacts(b, benchProject(b, workload.Workload{Functions: 12, Files: 20, MeanSize: 4500}), fmt.Sprint("team",
		b.N), 200)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(peakMegabytes(b, "fission-krm-controller", "--"), "controller-MB")
}

// BenchmarkAGigabyteThroughTheStore gives the store's peak memory after an upload and a download.
func BenchmarkAGigabyteThroughTheStore(b *testing.B) {
	project := benchProject(b, workload.Workload{})
	require.NoError(b, workload.WriteFile(project.Dir+"/src/data", io.LimitReader(rand.NewChaCha8([32]byte{}), 1e9)))
	testkit.Write(b, project.Dir, files{"fission.yaml": testkit.Config(`
  delivery: {store: {}}
  packages: [{name: large, environment: python, deployment: {dir: src}}]`)})
	project.Run(b, "fission-krm", "publish", "fission.yaml")
	_, sum, _ := storeurl.Parse(field(testkit.Parse(b, project.Run(b, "fission-krm", "render", "fission.yaml"))[0],
		"spec.deployment.url"))
	address := project.Run(b, "kubectl", "get", "-n", "fission-krm", "service/store", "-o=jsonpath={.spec.clusterIP}")
	request, err := http.NewRequestWithContext(b.Context(), http.MethodGet,
		"http://"+address+storeurl.ArchivePath+sum, nil)
	require.NoError(b, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(b, err)
	defer response.Body.Close()
	size, err := io.Copy(io.Discard, response.Body)
	require.NoError(b, err)
	require.Greater(b, size, int64(1e9))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(peakMegabytes(b, "fission-krm", "store"), "store-MB")
}

// BenchmarkCollectingFourTimesAsMuch gives the time of `gc --yes` for 2,000 Packages, over that for 500.
func BenchmarkCollectingFourTimesAsMuch(b *testing.B) {
	project := benchProject(b, workload.Workload{})
	var seconds []float64
	for _, count := range []int{500, 2000} {
		namespace, spec := fmt.Sprint("collected-", count), "\n  packages:"
		for i := range count {
			spec += fmt.Sprintf("\n  - {name: p%[1]d, environment: e, deployment: {files: {a.py: x%[1]d}}}", i)
		}
		testkit.Write(b, project.Dir, files{"fission.yaml": testkit.Config(spec)})
		project.Run(b, "sh", "-ec", "kubectl create namespace $0; fission-krm render -n $0 | kubectl create -f -",
			namespace)
		start := time.Now()
		report := project.Run(b, append(slices.Clone(collectAll), "-n", namespace)...)
		seconds = append(seconds, time.Since(start).Seconds())
		require.Equal(b, count, strings.Count(report, " deleted"))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(seconds[1], "s/2000")
	b.ReportMetric(seconds[1]/seconds[0], "x/500")
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
