package stack_test

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/parallel"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// timeUntil returns how long after a moment something first holds.
func timeUntil(b *testing.B, from func() time.Time, holds func() bool) <-chan float64 {
	b.Helper()
	seconds := make(chan float64, 1)
	go func() {
		_ = wait.PollUntilContextTimeout(b.Context(), requestInterval/2, patience, true,
			func(context.Context) (bool, error) { return holds(), nil })
		end := time.Now()
		seconds <- end.Sub(from()).Seconds()
	}()
	return seconds
}

// BenchmarkSourceToLive gives the medians of the time from Flux's new source artifact until ready-to-run code answers,
// until a revert does, and until code that does not load is reported. The function has about ten requests a second.
func BenchmarkSourceToLive(b *testing.B) {
	require.NoError(b, missing)
	p := anotherProject(b, readyToRun, poolmgr, func(s *shop) { s.Timeout = 60 })
	release := byController.setUp(b, p)
	require.NoError(b, release(b))
	isLive := func() bool { return call(b.Context(), p.path("orders")).body == p.answer() }
	measure := func(version string, holds func() bool) float64 {
		p.edit(b, code(version))
		artifact := nextArtifact(b, "gitrepositories", p.Namespace, "shop")
		seconds := timeUntil(b, func() time.Time { return <-artifact }, holds)
		releasing, done := context.WithTimeout(b.Context(), patience)
		defer done()
		go wait.UntilWithContext(releasing, func(context.Context) { call(b.Context(), p.path("orders")) }, requestInterval)
		require.Equal(b, version == doesNotLoad, release(b) != nil)
		return <-seconds
	}
	var releases, reverts, failures []float64
	for b.Loop() {
		good := fmt.Sprint("good ", len(releases))
		releases = append(releases, measure(good, isLive), measure(good+" too", isLive))
		reverts = append(reverts, measure(good, isLive))
		failures = append(failures, measure(doesNotLoad, func() bool {
			return field(get(b, fission.Rollout, p.Namespace, "orders"), "status.phase") == string(api.Failed)
		}))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(releases), "s/release")
	b.ReportMetric(median(reverts), "s/revert")
	b.ReportMetric(median(failures), "s/failure")
}

// BenchmarkSaveToLive gives the median time from a save until `apply --watch` has it answer.
func BenchmarkSaveToLive(b *testing.B) {
	require.NoError(b, missing)
	p := anotherProject(b, readyToRun, poolmgr)
	output, stop := p.start(b, "apply", "--watch")
	var delays []float64
	for b.Loop() {
		output.await(b, "watching for changes")
		p.awaitFullPools(b)
		start := time.Now()
		p.edit(b, code(fmt.Sprint("save ", len(delays))))
		delays = append(delays, <-timeUntil(b, func() time.Time { return start }, func() bool {
			return call(b.Context(), p.path("orders")).body == p.answer()
		}))
	}
	require.NoError(b, stop())
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(delays), "s/save")
}

// manyFunctions writes so many, each of which answers with a text at a route of its own.
func (p *project) manyFunctions(b *testing.B, count int, answer, environment, defaults string) {
	b.Helper()
	spec := fmt.Sprintf("\n  namespace: %s\n  environments: [{name: python, image: %s, spec: {%s}}]\n"+
		"  defaults: {environment: python, entrypoint: main.main, %s}\n  functions:", p.Namespace, p.Image, environment, defaults)
	for i := range count {
		spec += fmt.Sprintf("\n  - {name: f%d, deployment: {files: {main.py: %q}}, triggers: [{http: {path: %s}}]}", i,
			fmt.Sprintf("def main():\n    return %q # %d\n", answer, i), p.path(fmt.Sprint(i)))
	}
	testkit.Write(b, p.Dir, files{"fission.yaml": testkit.Config(spec)})
}

// Benchmark30FunctionsInOneCommit gives the time until all answer with their new code: through the engine, and as plain
// objects that nothing checks. A client calls each twice a second.
func Benchmark30FunctionsInOneCommit(b *testing.B) {
	require.NoError(b, missing)
	const count = 30
	measure := func(renderFlags string) (seconds float64) {
		p := anotherProject(b)
		defer p.free(b)
		for _, answer := range []string{"old", "new"} {
			p.manyFunctions(b, count, answer, "terminationGracePeriod: 5", "")
			manifests := p.Run(b, "sh", "-ec", "fission-krm render "+renderFlags)
			start := time.Now()
			in{Env: p.Env, Stdin: manifests}.Run(b, "kubectl", "apply", "--server-side", "-f", "-")
			require.NoError(b, parallel.Limit(count, count, func(i int) error {
				return wait.PollUntilContextTimeout(b.Context(), time.Second/2, 10*time.Minute, true,
					func(ctx context.Context) (bool, error) { return call(ctx, p.path(fmt.Sprint(i))).body == answer, nil })
			}))
			seconds = time.Since(start).Seconds()
			require.NoError(b, p.awaitPhase(b, api.Ready))
			p.awaitFullPools(b)
		}
		return seconds
	}
	unchecked, checked := measure(""), measure("--deployer=flux")
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(unchecked, "s-unchecked")
	b.ReportMetric(checked, "s-checked")
	b.ReportMetric(checked/unchecked, "ratio")
}

// processorSeconds returns how many the engine has used.
func processorSeconds(b *testing.B) (seconds float64) {
	b.Helper()
	const ticksPerSecond = 100
	for id := range processStatus("PPid", "fission-krm-controller", "rollouts") {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", id))
		require.NoError(b, err)
		_, rest, _ := strings.Cut(string(stat), ") ")
		for _, ticks := range strings.Fields(rest)[11:13] { // as a user, and in the kernel
			count, err := strconv.Atoi(ticks)
			require.NoError(b, err)
			seconds += float64(count) / ticksPerSecond
		}
	}
	return seconds
}

// Benchmark1000RolloutsAtRest gives the engine's processor time for 100 that come at once and for 1,000, its memory,
// its peak, and its writes in half a minute. Nothing is checked, since there is no room for so many pods.
func Benchmark1000RolloutsAtRest(b *testing.B) {
	require.NoError(b, missing)
	admin := in{Env: []string{kubeconfig(b, cluster.Config, "fission-krm-system")}}
	admin.Run(b, "kubectl", "set", "env", "deployment/fission-krm-rollouts", "GOGC=100") // as shipped
	admin.Run(b, "kubectl", "rollout", "status", "deployment/fission-krm-rollouts")
	var p *project
	seconds := map[int]float64{}
	for _, count := range []int{100, 1000} {
		p = anotherProject(b)
		p.isLeft = true
		p.manyFunctions(b, count, "", "poolsize: 1", "check: false")
		eventually(b, func() string {
			return unless(len(processStatus("PPid", "fission-krm-controller", "rollouts")) == 1, "two engines run")
		})
		before := processorSeconds(b)
		p.Run(b, "sh", "-ec", "fission-krm render --deployer flux | kubectl create -f - > /dev/null")
		require.NoError(b, wait.PollUntilContextTimeout(b.Context(), 5*time.Second, 15*time.Minute, true,
			func(context.Context) (bool, error) {
				return strings.Count(p.Run(b, "kubectl", "get", "fissionrollouts"), " Ready ") == count, nil
			}))
		seconds[count] = processorSeconds(b) - before
	}
	b.ReportMetric(seconds[100], "cpu-s/100")
	b.ReportMetric(seconds[1000], "cpu-s/1000")
	b.ReportMetric(seconds[1000]/seconds[100], "ratio")
	versions := func() (all []string) {
		for _, o := range list(b, p.Namespace, append(fission.Kinds(), fission.Rollout, fission.ConfigMap)...) {
			all = append(all, field(o, "metadata.resourceVersion"))
		}
		return all
	}
	before := sets.New(versions()...)
	time.Sleep(30 * time.Second) // this is the time that is measured
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(sets.New(versions()...).Difference(before).Len()), "writes")
	b.ReportMetric(peakMegabytes(b, "fission-krm-controller", "rollouts"), "peak-MB")
	for _, kibibytes := range processStatus("VmRSS", "fission-krm-controller", "rollouts") {
		b.ReportMetric(float64(kibibytes)*1024/1e6, "MB")
	}
}
