package simulation_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/cluster/apply"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// This file has what a history is written with, if it is not drawn at random.

// The functions that a project starts with. a has the route /a, a schedule and a Secret, and b has the route /b.
const a, b = 0, 1

const settled = 5 * time.Minute

// change returns an edit of a function. The other is the other one.
func change(function int, e edit) step {
	return step{edit: e, isEdit: true, function: function, other: 1 - function}
}

// happen returns an event, which befalls a if it befalls any one function.
func happen(e edit) step { return step{edit: e, function: a} }

func (s step) and(then time.Duration) step { s.then = then; return s }
func (s step) with(n int) step             { s.n = n; return s }

// do runs a part of the test, once what was edited before it is pushed.
func do(part func(w *world)) step {
	return happen(func(w *world, _, _ *function, _ int) string {
		part(w)
		return ""
	})
}

// lay gives each world that plays the step a trap of its own.
func lay(t trap) step {
	return do(func(w *world) { w.traps = append(w.traps, new(t)) })
}

func killAfterWriting(kind fission.Kind, lasts time.Duration) step {
	return lay(trap{mishap: killed, kind: kind, lasts: lasts})
}

func restoreLast(kinds ...fission.Kind) step {
	return do(func(w *world) { w.tell("%s", w.restore(kinds...)) })
}

func stopCacheOf(kind fission.Kind, lasts time.Duration) step {
	return do(func(w *world) { w.stopCache(kind, lasts) })
}

// until lets time pass until the routes are served so.
func until(serving string) step {
	return do(func(w *world) {
		for start := time.Now(); !strings.Contains(w.whatServes(), serving) && !w.isOver; w.sleep(10 * time.Millisecond) {
			if time.Since(start) > settled {
				w.breaks("it never comes to %s, and stays at %s", serving, w.whatServes())
			}
		}
	})
}

// whatServes names the code behind each route.
func (w *world) whatServes() string {
	var all []string
	for _, r := range w.routes {
		var codes []string
		for _, s := range r.shares {
			codes = append(codes, fmt.Sprint(api.RolloutOf(s.function.Object.Object), ".", codeOf(s.function)))
		}
		slices.Sort(codes)
		all = append(all, r.name+"="+strings.Join(codes, "+"))
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

func (w *world) statusOfA() api.Status { return w.rolloutOf("a").Status }

// rolloutOf returns the cluster's, or the one that `apply` makes.
func (w *world) rolloutOf(name string) (r *api.FissionRollout) {
	if live := w.live.get(idOf(fission.Rollout, name)); live != nil {
		r, _ = api.Decode(live.Object.Object)
		return r
	}
	project, _ := apply.NewProject(w.head().render(w.rolloutSettings), namespace, config.Rollout{})
	r, _ = project.Find(name)
	return r
}

func (w *world) names(kinds ...fission.Kind) (names []string) {
	for _, o := range w.live.list(kinds...) {
		names = append(names, o.id.Name)
	}
	return names
}

const untouched = "/a=a.good /b=b.good @daily=a.good"

type row struct {
	// tools are all three unless some are named.
	tools    []tool
	settings string
	adjust   func(*setting)
	steps    []step
	// serves is whatServes in the end.
	serves string
	then   func(*testing.T, *world)
}

// play tries a row with several seeds, and so with its writes in several orders.
func (r row) play(t *testing.T, all *installations) {
	t.Parallel()
	if r.tools == nil {
		r.tools = []tool{byFlux, byArgo, byApply}
	}
	for i := range max(6/playedOneIn, 1) {
		seed := i + len(t.Name()) // so that a single one does not always choose the same tool
		h := history{seed: uint64(seed), steps: r.steps, setting: setting{
			tool: pick(seed, r.tools...), rolloutSettings: r.settings, methods: get, requestsPerSecond: 10,
			longestBuild: time.Second, longestSync: 2 * time.Second, longestRouterLag: 200 * time.Millisecond,
			longestRestart: 3 * time.Second,
		}}
		if r.adjust != nil {
			r.adjust(&h.setting)
		}
		w := all.play(t, h, *isTraced, h.take)
		require.Empty(t, w.broken, w.report())
		require.Zero(t, w.unsprung, "a mishap has not come about\n%s", w.report())
		require.Equal(t, r.serves, w.whatServes(), w.report())
		if r.then != nil {
			r.then(t, w)
		}
	}
}

func playRows(t *testing.T, rows map[string]row) {
	t.Helper()
	var all installations
	for name, r := range rows {
		t.Run(name, func(t *testing.T) { r.play(t, &all) })
	}
}

func onlyApply() []tool         { return []tool{byApply} }
func onlyController() []tool    { return []tool{byFlux, byArgo} }
func inAGroup(s *setting)       { s.isGroup = true }
func shareASchedule(s *setting) { s.sharesASchedule = true }

func hasFailed(name, says string) func(*testing.T, *world) {
	return func(t *testing.T, w *world) {
		assert.True(t, w.hasFailed(name), w.report())
		assert.Contains(t, w.failures[name], says, w.report())
	}
}

func (w *world) ledgerText(name string) string {
	return node.Text(w.live.get(ledgerOf(name)).Node, "data", "ledger")
}
