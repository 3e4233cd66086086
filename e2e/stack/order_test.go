package stack_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
)

// applyAndKill runs `apply`, and kills it in place of one write. It reports whether there was no such write.
func (p *project) applyAndKill(t *testing.T, atWrite int) (finished bool) {
	t.Helper()
	ctx, kill := context.WithCancel(t.Context())
	defer kill()
	var writes atomic.Int32
	gated := p.behindGate(t, func(_ http.ResponseWriter, r *http.Request) bool {
		if isWrite(r) && strings.Contains(r.URL.Path, "/fission.io/") && int(writes.Add(1)) >= atWrite {
			kill()
			panic(http.ErrAbortHandler)
		}
		return false
	})
	apply := exec.CommandContext(ctx, "fission-krm", "apply", "--timeout="+patience.String())
	apply.Dir, apply.Env = p.Dir, append(os.Environ(), gated.Env...)
	out, err := apply.CombinedOutput()
	require.True(t, err == nil || ctx.Err() != nil, "%s", out)
	p.Run(t, "kubectl", "delete", "lease", "--all") // or the next run would wait until it has run out
	return ctx.Err() == nil
}

// withMoreKinds adds a stable Function on the same Package, and triggers of two more kinds.
func withMoreKinds(s *shop) {
	s.MoreSpec = `- {name: steady, package: orders, naming: stable, triggers: [{cron: "@daily"}]}
  - {name: watcher, package: orders, triggers: [{watch: {type: job}}]}`
}

func TestApplyCanBeKilledAtAnyWrite(t *testing.T) {
	p := newProject(t, readyToRun, func(s *shop) { s.Timeout, s.MoreSpec = 4, "rollout: {observe: 3s, minRequests: 5}" })
	history := record(t, p.Namespace)
	p.apply(t)
	p.serves(t)
	p.collectEagerly(t)
	right, atWrite, stride := []string{p.answer()}, 1, map[bool]int{false: 4, true: 1}[*everyScenario]
	for i := range 50 {
		right = append(right, fmt.Sprint("k", i, " hello"))
	}
	count := p.client(right...).during(t, func() {
		// Each release is killed at a later write than the one before, and is then run again.
		for finished := false; !finished; atWrite += stride {
			require.Less(t, atWrite, 50)
			p.edit(t, code(fmt.Sprint("k", atWrite)))
			if finished = p.applyAndKill(t, atWrite); !finished {
				p.apply(t)
			}
		}
		p.serves(t)
	})
	t.Logf("up to write %d: %s", atWrite-stride, count)
	assert.Greater(t, atWrite-stride, 5)
	assert.Empty(t, count.failed)
	assert.Empty(t, count.wrong)
	p.settles(t)
	assert.Empty(t, history.outages(t))
}

func TestFluxAndGCBreakNoReference(t *testing.T) {
	p := newProject(t, withMoreKinds)
	history := record(t, p.Namespace)
	release := byFluxGit.setUp(t, p)
	p.collectEagerly(t)
	isGood := map[string]bool{}
	for _, version := range spread(3, "v1", doesNotBuild, "v2", "v3", "v2") {
		p.edit(t, code(version))
		require.Equal(t, version == doesNotBuild, release(t) != nil, version)
		isGood[version] = true
	}
	delete(isGood, doesNotBuild)
	p.serves(t)
	eventually(t, func() string {
		packages, functions := list(t, p.Namespace, fission.Package), list(t, p.Namespace, fission.Function)
		return unless(len(packages) == len(isGood) && len(functions) == 3,
			"three Functions and the good releases' Packages should stay: %v %v", functions.Names(), packages.Names())
	})
	for _, pkg := range list(t, p.Namespace, fission.Package) {
		assert.Equal(t, "succeeded", field(pkg, "status.buildstatus"))
	}
	assert.Empty(t, history.outages(t))
}

// TestOneStageHasOutages shows that the history can see what it is there to see.
func TestOneStageHasOutages(t *testing.T) {
	p := newProject(t)
	history := record(t, p.Namespace)
	apply(t, p.Run(t, "fission-krm", "render"))
	assert.NotEmpty(t, history.outages(t))
}
