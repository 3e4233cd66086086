package driver

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/judge"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// patrolInterval is how often the routers are read for the releases that have passed.
const patrolInterval = 15 * time.Second

// decide reads the routers only for a decision that needs them, so that no way back waits for one. While nothing else
// changes, it goes by what the last decision has needed.
func (d *Driver) decide(ctx context.Context, m *memory, seen *observation) (decision rollout.Decision) {
	seen.LastWatch = m.watch
	if !m.needsTraffic || seen.isContested {
		if decision = rollout.Decide(seen.State); !decision.NeedsTraffic {
			m.needsTraffic, m.blindSince, m.watch = false, time.Time{}, judge.Watch{}
			return decision
		}
	}
	reading, err := d.Prober.ReadTraffic(ctx, seen.Rollout)
	if err == nil {
		seen.Traffic, m.blindSince = &reading, time.Time{}
	} else {
		m.blindSince = cmp.Or(m.blindSince, seen.Now)
	}
	seen.TrafficErr, seen.BlindSince = err, m.blindSince
	decision = rollout.Decide(seen.State)
	m.needsTraffic, m.watch = decision.NeedsTraffic, decision.Watch
	return decision
}

// patrol follows a release that has passed, at no cost of a step.
type patrol struct {
	rollout.Standard
	// of has only what it takes to find its router.
	of      *api.FissionRollout
	guard   judge.Guard
	trouble *rollout.Trouble
}

func (m *memory) trouble() *rollout.Trouble {
	m.Lock()
	defer m.Unlock()
	return m.patrol.trouble
}

func (m *memory) keepPatrol(r *api.FissionRollout, wanted *rollout.Standard) {
	m.Lock()
	defer m.Unlock()
	if wanted == nil || wanted.Function != m.patrol.Function {
		m.patrol = patrol{}
	}
	if wanted != nil {
		m.patrol.Standard, m.patrol.of = *wanted, r.WithOnlyItsRouter()
	}
}

// Patrol wakes each rollout whose release starts to do badly, or well again, until the context ends.
func (d *Driver) Patrol(ctx context.Context) {
	for kubeapi.Sleep(ctx, patrolInterval) == nil {
		d.mu.Lock()
		memories := maps.Clone(d.memories)
		d.mu.Unlock()
		readings := map[string]*judge.Reading{} // by their routers
		for id, m := range memories {
			d.patrolOne(ctx, id, m, readings)
		}
	}
}

func (d *Driver) patrolOne(ctx context.Context, id fission.ID, m *memory, readings map[string]*judge.Reading) {
	m.Lock()
	of := m.patrol.of
	m.Unlock()
	if of == nil {
		return
	}
	router := cmp.Or(of.Spec.Settings.Router, of.Namespace) // which may have a Fission of its own
	if _, isTried := readings[router]; !isTried {
		readings[router] = nil
		if reading, err := d.Prober.ReadTraffic(ctx, of); err == nil { // the next release says if it cannot
			readings[router] = &reading
		}
	}
	if readings[router] != nil && m.notePatrol(*readings[router]) {
		d.Wake(id)
	}
}

func (m *memory) notePatrol(reading judge.Reading) (isNews bool) {
	m.Lock()
	defer m.Unlock()
	p := &m.patrol
	if p.of == nil {
		return false
	}
	p.guard = p.guard.With(p.Subject, reading, p.Usual)
	isNews = p.guard.HasSeenEnough && (p.trouble == nil || p.trouble.Figures != p.guard.Trouble)
	if isNews {
		p.trouble = &rollout.Trouble{Function: p.Function, Figures: p.guard.Trouble}
	}
	return isNews
}
