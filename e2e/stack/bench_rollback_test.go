package stack_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// BenchmarkRollback gives the medians of the time from the start of the command until the old code answers: while the
// old Function still has its pod, and once it is gone.
func BenchmarkRollback(b *testing.B) {
	require.NoError(b, missing)
	for _, d := range []deployer{byKubectl, byApply} {
		b.Run(d.name, func(b *testing.B) {
			p := anotherProject(b, readyToRun, poolmgr, func(s *shop) { s.Timeout, s.MoreSpec = 10, "rollout: {observe: 0}" })
			release := d.setUp(b, p)
			require.NoError(b, release(b))
			good, count := p.answer(), 0
			measure := func(isCold bool) float64 {
				count++
				if p.edit(b, code(fmt.Sprint("bad ", count))); d.name == byApply.name && !isCold {
					p.apply(b) // with no --prune, it does not wait until the old Function is gone
				} else {
					require.NoError(b, release(b))
				}
				eventually(b, func() string {
					isAlone := len(list(b, p.Namespace, fission.Function)) == 1
					return unless(!isCold || isAlone, "the old Function is left")
				})
				p.awaitFullPools(b)
				start := time.Now()
				seconds := timeUntil(b, func() time.Time { return start },
					func() bool { return call(b.Context(), p.path("orders")).body == good })
				p.Run(b, "fission-krm", "rollback", "orders", "-n", p.Namespace)
				return <-seconds
			}
			var warm, cold []float64
			for b.Loop() {
				for range 3 {
					warm, cold = append(warm, measure(false)), append(cold, measure(true))
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(warm), "s/warm")
			b.ReportMetric(median(cold), "s/cold")
		})
	}
}

// BenchmarkRevertBesideABuild gives the median time from Flux's new source artifact until a revert answers, whose
// Function is gone, while another function is being built.
func BenchmarkRevertBesideABuild(b *testing.B) {
	require.NoError(b, missing)
	p := anotherProject(b, poolmgr, withExtra, func(s *shop) { s.Timeout, s.MoreSpec = 2, "rollout: {observe: 0}" })
	require.NoError(b, byController.setUp(b, p)(b))
	push := func() {
		p.push(b)
		p.notifyFlux(b, gitRepository, "shop")
	}
	p.startsALongBuild(b, push)
	var reverts []float64
	for b.Loop() {
		for _, answer := range []string{"extra", "next", "extra"} {
			eventually(b, func() string {
				return unless(len(list(b, p.Namespace, fission.Function)) == 2, "the old Function is left")
			})
			testkit.Write(b, p.Dir, files{"extra/main.py": fmt.Sprintf("def main():\n    return '%s'\n", answer)})
			artifact := nextArtifact(b, "gitrepositories", p.Namespace, "shop")
			seconds := timeUntil(b, func() time.Time { return <-artifact },
				func() bool { return call(b.Context(), p.path("extra")).body == answer })
			push()
			reverts = append(reverts, <-seconds)
		}
	}
	require.Equal(b, "Building", field(get(b, fission.Rollout, p.Namespace, "orders"), "status.phase"))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(reverts), "s/revert")
}
