// Package driver runs the engine: it observes what rollout.Decide needs, and does what that decides. The controller
// and `apply` differ only in where they read from, and in what they do with the status.
package driver

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/judge"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
)

// Driver takes rollouts a step at a time. It is safe for concurrent use, with one step at a time for each rollout.
// What it holds in memory may be lost: that only repeats a check, a write or a wait.
type Driver struct {
	rollout.Options
	Client *kubeapi.Client
	Prober Prober
	// Declared, if set, replaces what the cluster's deployers declare.
	Declared *kube.Deployers
	// Commit is the one that `apply` deploys.
	Commit string
	// Report is told of each write, and of each check that passes.
	Report func(kubeapi.Event)
	// Wake is called when a probe has news for a rollout.
	Wake func(fission.ID)

	mu        sync.Mutex
	memories  map[fission.ID]*memory
	lively    map[fission.ID]bool
	slots     map[string]chan struct{}                        // by namespace
	claimants map[string]*kubeapi.Recent[map[string][]string] // by namespace
	deployers kubeapi.Recent[*kube.Deployers]
	probing   sync.WaitGroup
}

// memory is what the driver knows of one rollout beyond the cluster.
type memory struct {
	// The lock guards probes and patrol.
	sync.Mutex
	probes map[rollout.ProbeKey]*runningProbe
	patrol patrol

	// The rest is about the last steps.
	steppedAt, watchingSince time.Time
	refusal                  *rollout.Refusal
	deleted                  []fission.ID
	// needsTraffic and watch are those of the last decision. No router has answered since blindSince.
	needsTraffic bool
	watch        judge.Watch
	blindSince   time.Time
	// agreedVersion is the ledger's when a decision last wrote it, or had nothing to change.
	agreedVersion string
	// agreedMessage is the status's after the last step that went well.
	agreedMessage string
	// failures counts those in a row that have not done all that was decided. The first was at failingSince.
	failures     int
	failingSince time.Time
	decoded
}

// decoded saves work while a rollout is under way.
type decoded struct {
	// wanted is the releases of the spec that has this Function.
	function fission.Object
	wanted   []rollout.Release
	// inPlay and ledger are those of the last decision, and the ledger is stored at ledgerVersion.
	inPlay        []rollout.Release
	ledger        *ledger.Ledger
	ledgerVersion string
}

// Outcome is what a step has done.
type Outcome struct {
	rollout.Decision
	// Written holds the objects as the step has left them, and Deleted as they were.
	Written, Deleted []*kube.Object
	// Log explains a failure: it is the end of the log of a build or of a pod.
	Log string
	// SweepErr says why a leftover could not be deleted. The Decision stands all the same.
	SweepErr error
	// IsLively means that the same rollout is worth keeping for the next step, if it has not changed by then.
	IsLively bool

	// ledgerVersion is that of the ConfigMap, if it holds the Decision's ledger.
	ledgerVersion string
}

// Step takes a rollout one step further. After an error, all of the Decision but After is to be ignored.
func (d *Driver) Step(ctx context.Context, from Reader, r *api.FissionRollout) (Outcome, error) {
	m := d.memoryOf(r.ID())
	if m.function != r.Spec.Function {
		m.function, m.wanted, m.needsTraffic = r.Spec.Function, rollout.Releases(r), false
	}
	outcome, err := d.step(ctx, from, m, rollout.State{
		Options: d.Options, Rollout: r, Wanted: m.wanted,
		Deployer: kube.DeployedBy(r.Labels, func(key string) string { return r.Annotations[key] }),
	})
	if outcome.IsLively = d.noteLively(r.ID(), outcome.After > 0 || len(outcome.Probes) > 0); !outcome.IsLively {
		m.decoded = decoded{}
	}
	return outcome, err
}

// Resume is Step for a function of `apply`, without its project. The rollout needs only a name and the last status.
func (d *Driver) Resume(ctx context.Context, from Reader, r *api.FissionRollout) (Outcome, error) {
	return d.step(ctx, from, d.memoryOf(r.ID()), rollout.State{Options: d.Options, Rollout: r, IsFromLedger: true})
}

// noteLively reports whether a rollout is among the few that keep what they have decoded. A thousand would need more
// memory for that than the whole cache does.
func (d *Driver) noteLively(id fission.ID, isUnderWay bool) bool {
	const most = 32
	d.mu.Lock()
	defer d.mu.Unlock()
	if delete(d.lively, id); isUnderWay && len(d.lively) < most {
		d.lively[id] = true
	}
	return d.IsApply() || d.lively[id]
}

// Remove takes away what belongs to a rollout that is no longer wanted: all of it, or with keepsServing only what
// another has taken over.
func (d *Driver) Remove(ctx context.Context, from Reader, id fission.ID, keepsServing bool) (Outcome, error) {
	s := rollout.State{Options: d.Options, IsRemoved: true, Rollout: api.New(id)}
	s.KeepsTriggers = keepsServing
	outcome, err := d.step(ctx, from, d.memoryOf(id), s)
	if err == nil && outcome.IsGone {
		d.Forget(id)
	}
	return outcome, err
}

func (d *Driver) step(ctx context.Context, from Reader, m *memory, s rollout.State) (outcome Outcome, _ error) {
	// longestBlink is the longest time between two steps that still counts as watched.
	const longestBlink = 12 * time.Second
	s.Probes, s.Refusal, s.Deleted = m.progress(), m.refusal, m.deleted // first, so that all else is at least as new
	s.Decoded, s.Trouble = m.inPlay, m.trouble()
	seen := observeObjects(ctx, from, s, m.decoded)
	if seen.Now.Sub(m.steppedAt) <= longestBlink {
		seen.WatchingSince = m.watchingSince
	}
	if stored := seen.read[ledger.IDOf(s.Rollout.ID())]; stored != nil {
		seen.isContested = m.agreedVersion != "" && m.agreedVersion != stored.ResourceVersion
	}
	seen.isContested = seen.isContested || m.agreedMessage != "" && m.agreedMessage != s.Rollout.Status.Message
	d.observePods(ctx, seen)
	d.observeBuilders(ctx, seen)
	d.observePlatform(ctx, seen)
	d.observeOrigins(ctx, seen)
	outcome.SweepErr = d.observeHolders(ctx, seen)
	var refusal *rollout.Refusal
	err := seen.err
	if err == nil {
		outcome.Decision = d.decide(ctx, m, seen)
		refusal, err = d.carryOut(ctx, seen, &outcome)
		m.inPlay, m.ledger, m.ledgerVersion = outcome.Releases, outcome.Ledger, outcome.ledgerVersion
		m.agreedVersion = cmp.Or(outcome.ledgerVersion, m.agreedVersion)
	}
	if err = m.remember(seen.State, &outcome, refusal, err); err != nil {
		return outcome, err
	}
	m.agreedMessage = outcome.Status.Message
	m.keepPatrol(seen.Rollout, outcome.Patrol)
	d.runProbes(ctx, seen.Rollout, m, outcome.Probes)
	outcome.Log = explain(seen.State, outcome.Decision)
	return outcome, nil
}

// remember notes how a step has gone, and says when the next is due. An error that lasts comes to show in the status.
func (m *memory) remember(s rollout.State, outcome *Outcome, refusal *rollout.Refusal, err error) error {
	const firstPause, longestPause, enoughFailures, patience = 50 * time.Millisecond, 30 * time.Second, 6, time.Minute
	m.steppedAt, m.watchingSince, m.deleted = s.Now, time.Time{}, nil
	if outcome.IsWatching {
		m.watchingSince = cmp.Or(s.WatchingSince, s.Now)
	}
	for _, o := range outcome.Deleted {
		m.deleted = append(m.deleted, o.ID())
	}
	isStale := errors.Is(err, errStale) || apierrors.IsConflict(err)
	if err != nil && !isStale && m.failures >= enoughFailures && outcome.Ledger != nil {
		refusal = &rollout.Refusal{Message: err.Error()}
	}
	isFirstRefusal := refusal != nil && (s.Refusal == nil || s.Refusal.Revision != refusal.Revision)
	hasWritten, isNoLongerRefused := len(outcome.Written)+len(outcome.Deleted) > 0, refusal == nil && s.Refusal != nil
	if isFirstRefusal || err == nil && (hasWritten || isNoLongerRefused) {
		outcome.DecideAfter(time.Millisecond) // what has been observed is out of date
	}
	if err == nil && refusal == nil && outcome.SweepErr == nil {
		m.failures, m.refusal = 0, nil
		return nil
	}
	if m.failures++; m.failures == 1 {
		m.failingSince = s.Now
	}
	outcome.DecideAfter(min(firstPause<<min(m.failures-1, 10), longestPause))
	outcome.IsBusy = outcome.IsBusy && s.Now.Sub(m.failingSince) < patience
	if err == nil || refusal != nil {
		m.refusal = refusal
	}
	if refusal != nil && !isFirstRefusal { // the status has it
		return nil
	}
	return err
}

// Forget stops the probes of a rollout.
func (d *Driver) Forget(id fission.ID) {
	d.memoryOf(id).stopProbes(nil)
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.memories, id)
	delete(d.lively, id)
}

// Close stops every probe, and waits until each has removed what it made.
func (d *Driver) Close() {
	d.mu.Lock()
	ids := slices.Collect(maps.Keys(d.memories))
	d.mu.Unlock()
	for _, id := range ids {
		d.Forget(id)
	}
	d.probing.Wait()
}

func (d *Driver) memoryOf(id fission.ID) *memory {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.memories == nil {
		d.memories, d.slots = map[fission.ID]*memory{}, map[string]chan struct{}{}
		d.claimants, d.lively = map[string]*kubeapi.Recent[map[string][]string]{}, map[fission.ID]bool{}
	}
	if d.memories[id] == nil {
		d.memories[id] = &memory{probes: map[rollout.ProbeKey]*runningProbe{}}
	}
	if d.claimants[id.Namespace] == nil {
		d.slots[id.Namespace] = make(chan struct{}, checksAtOnce)
		d.claimants[id.Namespace] = &kubeapi.Recent[map[string][]string]{}
	}
	return d.memories[id]
}

// explain returns Outcome.Log. Of a build, that is more than the ledger keeps.
func explain(s rollout.State, decided rollout.Decision) string {
	failure, l := decided.Status.Failure, decided.Ledger
	if failure == nil || l == nil {
		return ""
	}
	if pkg := s.Objects[s.Rollout.Spec.Function.Refers(fission.Package)]; pkg != nil &&
		failure.Reason == api.ReasonBuildFailed {
		return pkg.BuildLog()
	}
	return l.WantedLog()
}
