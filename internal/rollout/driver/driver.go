// Package driver runs the engine: it observes what rollout.Decide needs, and does what that decides. The controller
// and `apply` differ only in where they read from, and in what they do with the status.
package driver

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/rollout"
	"github.com/fission-krm/fission-krm/internal/rollout/api"
)

// Driver takes rollouts a step at a time. It is safe for concurrent use, with one step at a time for each rollout.
// What it holds in memory may be lost: that only repeats a check, or a wait.
type Driver struct {
	rollout.Options
	Client *kube.Client
	Prober Prober
	// Report is told of each write, and of each check that passes.
	Report func(kube.Event)
	// Wake is called when a probe has news for a rollout.
	Wake func(fission.ID)

	mu       sync.Mutex
	memories map[fission.ID]*memory
	slots    map[string]chan struct{} // by namespace
	probing  sync.WaitGroup
	sweeping sync.Mutex
}

// memory is what the driver knows of one rollout beyond the cluster.
type memory struct {
	sync.Mutex
	probes map[rollout.ProbeKey]*runningProbe
	// log is that of the pod which has shown the last failure.
	log                   string
	removedAt, unroutedAt time.Time
	retained              []api.Reference
}

// Outcome is what a step has done.
type Outcome struct {
	rollout.Decision
	// Written holds the objects as the step has left them, and Deleted as they were.
	Written, Deleted []*kube.Object
	// Log explains a failure: it is the end of the log of a build or of a pod.
	Log string
	// SweepErr says why leftovers could not be deleted. The Decision stands all the same.
	SweepErr error
	// IsRemoved means that Remove is done.
	IsRemoved bool
}

// Step takes a rollout one step further. After an error the Decision is to be ignored, and the step to be repeated.
func (d *Driver) Step(ctx context.Context, from Reader, r *api.FissionRollout) (outcome Outcome, _ error) {
	m := d.memoryOf(r.ID())
	seen, err := d.observe(ctx, from, r, m)
	if err != nil {
		return outcome, err
	}
	outcome.Decision = rollout.Decide(seen.State)
	err = d.act(ctx, &outcome)
	isRefusal := apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err)
	if isRefusal {
		outcome.Decision, err = rollout.Refuse(seen.State, outcome.Decision, err), nil
	}
	if err != nil {
		return outcome, err
	}
	d.runProbes(ctx, r, m, outcome.Probes)
	outcome.Log = m.explain(seen.State, outcome.Status)
	m.removedAt, m.retained = time.Time{}, outcome.Status.Retained
	if slices.ContainsFunc(seen.Triggers, func(o *kube.Object) bool { return !rollout.Wants(r, o.ID()) }) {
		m.unroutedAt = seen.Now
	}
	if len(outcome.Written) > 0 { // what has been observed is out of date
		outcome.After = time.Millisecond
		return outcome, nil
	}
	seen.Decision, seen.UnroutedAt = outcome.Decision, m.unroutedAt
	outcome.SweepErr = d.sweep(ctx, from, seen, &outcome)
	return outcome, nil
}

// Remove takes away what belongs to a rollout that is no longer wanted.
func (d *Driver) Remove(ctx context.Context, from Reader, id fission.ID) (outcome Outcome, _ error) {
	m := d.memoryOf(id)
	r := &api.FissionRollout{ObjectMeta: metav1.ObjectMeta{Namespace: id.Namespace, Name: id.Name}}
	d.runProbes(ctx, r, m, nil)
	seen, err := d.observeOwn(ctx, from, r)
	if err != nil {
		return outcome, err
	}
	m.removedAt = cmp.Or(m.removedAt, seen.Now)
	if len(seen.Triggers) > 0 || m.unroutedAt.Before(m.removedAt) {
		m.unroutedAt = seen.Now
	}
	seen.RemovedAt, seen.UnroutedAt, outcome.Status.Retained = m.removedAt, m.unroutedAt, m.retained
	err = d.sweep(ctx, from, seen, &outcome)
	m.retained = outcome.Status.Retained
	outcome.IsRemoved = err == nil && outcome.After == 0 && len(seen.Triggers)+len(seen.Functions) == 0
	if outcome.IsRemoved {
		d.Forget(id)
	}
	return outcome, err
}

// Forget stops the probes of a rollout.
func (d *Driver) Forget(id fission.ID) {
	d.memoryOf(id).stopProbes(nil)
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.memories, id)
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
	}
	if d.memories[id] == nil {
		d.memories[id] = &memory{probes: map[rollout.ProbeKey]*runningProbe{}}
	}
	return d.memories[id]
}

func (d *Driver) act(ctx context.Context, outcome *Outcome) error {
	for _, action := range outcome.Actions {
		event := kube.Event{Action: kube.Configured, Reason: action.Reason}
		var written *kube.Object
		var err error
		switch action.Verb {
		case rollout.Create:
			written, err = d.Client.Create(ctx, action.Object)
			event.Action = kube.Created
			if apierrors.IsAlreadyExists(err) && action.Object.Kind() == fission.Environment {
				continue // another function has made the same copy
			}
		case rollout.Replace:
			written, err = d.Client.Replace(ctx, action.Live, action.Object)
		case rollout.Rebuild:
			written, err = d.Client.Rebuild(ctx, action.Live)
		case rollout.RestartBuilder:
			written, err = d.Client.RestartBuilder(ctx, action.Live, nil)
		case rollout.Remake:
			event.ID, event.Action, err = action.Live.ID(), kube.Deleted, d.Client.DeleteUnchanged(ctx, action.Live)
			outcome.Deleted = append(outcome.Deleted, action.Live)
		case rollout.ReplacePod:
			event.ID, event.Action = kube.PodID(action.Pod), kube.Deleted
			err = d.Client.DeletePod(ctx, action.Pod, time.Second)
		}
		if err != nil {
			return err
		}
		if written != nil && action.Live != nil && written.ResourceVersion == action.Live.ResourceVersion {
			continue // the server has found nothing to change
		}
		if written != nil {
			event.ID, outcome.Written = written.ID(), append(outcome.Written, written)
		}
		if !action.IsBookkeeping {
			d.Report(event)
		}
	}
	return nil
}

func (m *memory) explain(s rollout.State, status api.Status) string {
	switch {
	case status.Failure == nil:
		return ""
	case status.Failure.Reason == api.ReasonBuildFailed:
		if pkg := s.Objects[s.Rollout.Spec.Function.Refers(fission.Package)]; pkg != nil {
			return pkg.BuildLog()
		}
	}
	m.Lock()
	defer m.Unlock()
	return m.log
}
