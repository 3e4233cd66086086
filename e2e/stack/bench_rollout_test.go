package stack_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/rollout/api"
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

// Benchmark1000RolloutsAtRest gives the engine's memory, its peak while they all came, and its writes in half a
// minute. Nothing is checked, since there is no room for so many pods.
func Benchmark1000RolloutsAtRest(b *testing.B) {
	require.NoError(b, missing)
	p := anotherProject(b)
	p.Run(b, "sh", "-ec", "kubectl -n fission-krm-system set env deployment/fission-krm-rollouts "+
		"GOGC=100; "+ // as shipped
		"kubectl -n fission-krm-system rollout status deployment/fission-krm-rollouts")
	spec := fmt.Sprintf("\n  namespace: %s\n  environments: [{name: python, image: %s, spec: {poolsize: 1}}]\n"+
		"  defaults: {environment: python, check: false}\n  functions:", p.Namespace, p.Image)
	for i := range 1000 {
		spec += fmt.Sprintf("\n  - {name: f%[1]d, deployment: {files: {main.py: x%[1]d}}, triggers: [{http: {path: /rest/%[1]d}}]}", i)
	}
	testkit.Write(b, p.Dir, files{"fission.yaml": testkit.Config(spec)})
	p.Run(b, "sh", "-ec", "fission-krm render --deployer flux | kubectl create -f - > /dev/null")
	require.NoError(b, wait.PollUntilContextTimeout(b.Context(), 5*time.Second, 15*time.Minute, true,
		func(context.Context) (bool, error) {
			return strings.Count(p.Run(b, "kubectl", "get", "fissionrollouts"), " Ready ") == 1000, nil
		}))
	versions := func() (all []string) {
		for _, o := range list(b, p.Namespace, append(fission.Kinds(), fission.Rollout)...) {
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
