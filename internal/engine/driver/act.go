package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/collect"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/support/parallel"
)

// A decision may rest on a cache that is behind, and another engine may be at work. So it is carried out in this order:
// its premises are checked with the API server, its ledger is stored unless another has been, and only then are its
// actions done, each unless its object has changed. All that has a time limit, after which a process that was paused
// must look again.

const (
	decisionLifetime = 15 * time.Second
	// freshness is how long a reading from the API server needs no second one.
	freshness = time.Second
)

var errStale = errors.New("it has changed since it was read")

// IsTransient reports whether a step that has failed only needs to be repeated.
func IsTransient(err error) bool {
	return errors.Is(err, errStale) || errors.Is(err, errRefused) || kubeapi.IsRace(err)
}

// errRefused is for a step whose refusal the next one will show.
var errRefused = errors.New("the API server refuses it")

func isRefusal(err error, isCreation bool) bool {
	return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsRequestEntityTooLargeError(err) || errors.Is(err, kubeapi.ErrNotServed) ||
		isCreation && apierrors.IsNotFound(err)
}

func (d *Driver) carryOut(parent context.Context, seen *observation, outcome *Outcome) (_ *rollout.Refusal, err error) {
	if outcome.Ledger == nil {
		return nil, nil
	}
	id, data := ledger.IDOf(seen.Rollout.ID()), outcome.Ledger.Data()
	stored := seen.read[id]
	isChanged := stored == nil && !outcome.IsGone || stored != nil && (outcome.IsGone ||
		!maps.Equal(data, ledger.DataOf(stored.Object)))
	if !isChanged && stored != nil {
		outcome.ledgerVersion = stored.ResourceVersion
	}
	last := seen.Rollout
	becomesReady := outcome.Status.Phase == api.Ready && (last.Status.Phase != api.Ready || !last.IsCurrent())
	contradicts := seen.isContested && outcome.Status.Message != last.Status.Message
	if !isChanged && len(outcome.Actions) == 0 && !becomesReady && !contradicts {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(parent, decisionLifetime)
	defer cancel()
	defer func() {
		if err != nil && ctx.Err() != nil && parent.Err() == nil {
			err = fmt.Errorf("%w: %w", errStale, err)
		}
	}()
	premises := outcome.Premises
	if !isChanged {
		premises = append(premises, id)
	}
	if seen.isContested { // two engines whose caches differ would undo each other's writes for as long as they do
		premises = slices.SortedFunc(maps.Keys(seen.read), func(a, b fission.ID) int {
			return cmp.Compare(a.String(), b.String())
		})
		premises = append(premises, outcome.Premises...)
	}
	if err := d.checkPremises(ctx, seen, premises, outcome.Dropped); err != nil {
		return nil, err
	}
	if outcome.IsGone {
		data = nil
	}
	if isChanged {
		if err := d.store(ctx, id, stored, data, outcome); isRefusal(err, stored == nil) {
			outcome.Probes, outcome.IsWatching = nil, false
			return &rollout.Refusal{Message: "its ledger cannot be written: " + err.Error()}, errRefused
		} else if err != nil {
			return nil, err
		}
	}
	return d.act(ctx, seen.Rollout, outcome)
}

// store makes a ConfigMap hold some data, or with none deletes it. It fails if that is no longer as it was read.
func (d *Driver) store(ctx context.Context, id fission.ID, read *kube.Object, data ledger.Data, into *Outcome) error {
	var written *kube.Object
	var err error
	switch {
	case data == nil:
		into.Deleted = append(into.Deleted, read)
		return d.Client.DeleteUnchanged(ctx, read)
	case read == nil:
		written, err = d.Client.Create(ctx, data.Object(id))
	default:
		written, err = d.Client.Replace(ctx, read, data.Object(id))
	}
	if err == nil {
		into.Written, into.ledgerVersion = append(into.Written, written), written.ResourceVersion
	}
	return err
}

func (d *Driver) checkPremises(ctx context.Context, seen *observation, ids []fission.ID, dropped []string) error {
	if seen.from.IsFresh() {
		return nil
	}
	r, versions := seen.Rollout, map[fission.ID]string{}
	for _, id := range ids {
		read, wasRead := seen.read[id]
		if !wasRead { // so it was taken not to exist, unless it is another's
			if read = seen.get(ctx, id); read != nil && api.RolloutOf(read.Object) == r.Name {
				read = nil
			}
		}
		versions[id] = cmp.Or(read, &kube.Object{}).ResourceVersion
	}
	if !d.IsApply() {
		ids, versions[r.ID()] = append(slices.Clip(ids), r.ID()), r.ResourceVersion
	}
	err := parallel.Limit(kubeapi.Parallelism, len(ids), func(i int) error {
		version, err := d.Client.Version(ctx, ids[i])
		if err == nil && version != versions[ids[i]] {
			return fmt.Errorf("%s: %w", ids[i], errStale)
		}
		return err
	})
	if err != nil || len(dropped) == 0 || d.IsApply() {
		return err
	}
	claimants, err := d.claimantsIn(ctx, r.Namespace)
	for _, key := range dropped {
		isNews := func(name string) bool { return name != r.Name && !slices.Contains(seen.declarers[key], name) }
		if slices.ContainsFunc(claimants[key], isNews) {
			return fmt.Errorf("who wants the %s: %w", key, errStale)
		}
	}
	return err
}

// claimantsIn names the rollouts of a namespace by their keys, from the API server.
func (d *Driver) claimantsIn(ctx context.Context, namespace string) (map[string][]string, error) {
	d.mu.Lock()
	recent := d.claimants[namespace]
	d.mu.Unlock()
	return recent.Get(freshness, func() (map[string][]string, error) {
		claimants := map[string][]string{}
		return claimants, d.Client.Each(ctx, fission.Rollout, namespace, "", func(u *unstructured.Unstructured) error {
			for _, key := range Keys(kube.View(u)) {
				claimants[key] = append(claimants[key], u.GetName())
			}
			return nil
		})
	})
}

// act writes the triggers first, and goes on after any write that fails, so that nothing keeps traffic from going back.
func (d *Driver) act(
	ctx context.Context, r *api.FissionRollout, outcome *Outcome,
) (refusal *rollout.Refusal, err error) {
	tidying := []rollout.Verb{rollout.Delete, rollout.SetHeldBack, rollout.ClearHeldBack} // no release waits for these
	isOfTrigger := func(action rollout.Action) bool { return action.Object.Kind().IsTrigger() }
	others := slices.DeleteFunc(slices.Clone(outcome.Actions), isOfTrigger)
	moves := slices.DeleteFunc(slices.Clone(outcome.Actions), func(a rollout.Action) bool { return !isOfTrigger(a) })
	for _, action := range slices.Concat(moves, others) {
		event, failure := d.do(ctx, r, action, outcome)
		switch isRefused := isRefusal(failure, action.Verb == rollout.Create); {
		case failure == nil:
			if event.Action != "" && !action.IsBookkeeping {
				d.Report(event)
			}
		case isRefused && slices.Contains(tidying, action.Verb):
			outcome.SweepErr = errors.Join(outcome.SweepErr, failure)
		case isRefused:
			if refusal == nil || action.Revision > refusal.Revision {
				refusal = &rollout.Refusal{Message: failure.Error(), Revision: action.Revision}
			}
		case err == nil, kubeapi.IsRace(err): // which would hide a worse error
			err = failure
		}
	}
	if refusal != nil {
		return refusal, errRefused
	}
	return nil, err
}

// do returns the zero Event if there was nothing to change.
func (d *Driver) do(
	ctx context.Context, r *api.FissionRollout, action rollout.Action, outcome *Outcome,
) (event kubeapi.Event, err error) {
	event = kubeapi.Event{Action: kubeapi.Configured, Reason: action.Reason}
	var written *kube.Object
	switch action.Verb {
	case rollout.Create:
		written, err = d.Client.Create(ctx, action.Object)
		event.Action = kubeapi.Created
		if apierrors.IsAlreadyExists(err) && action.Object.Kind() == fission.Environment {
			outcome.DecideAfter(freshness)
			return kubeapi.Event{}, nil // another function has made the same copy
		}
	case rollout.Replace:
		written, err = d.Client.Replace(ctx, action.Live, action.Object)
	case rollout.Rebuild:
		written, err = d.Client.Rebuild(ctx, action.Live)
	case rollout.RestartBuilder:
		written, err = d.Client.RestartBuilder(ctx, action.Live, nil)
	case rollout.SetHeldBack, rollout.ClearHeldBack:
		value := map[rollout.Verb]*string{rollout.SetHeldBack: new("true")}[action.Verb]
		written, err = d.Client.Merge(ctx, r.ID(), kubeapi.Change{Metadata: kubeapi.ChangedMetadata{
			ResourceVersion: r.ResourceVersion, Annotations: map[string]*string{api.AnnotationHeldBack: value},
		}})
	case rollout.Delete:
		if event.ID, event.Action = action.Live.ID(), kubeapi.Deleted; action.Live.UID == "" {
			err = d.Client.Delete(ctx, event.ID, metav1.DeleteOptions{})
		} else {
			_, err = collect.Execute(ctx, d.Client, []*kube.Object{action.Live})
		}
		if err == nil {
			outcome.Deleted = append(outcome.Deleted, action.Live)
		}
	case rollout.Remake:
		event.ID, event.Action = action.Live.ID(), kubeapi.Deleted
		if err = d.Client.DeleteWithDependents(ctx, action.Live); err == nil {
			outcome.DecideAfter(time.Millisecond)
		}
	case rollout.StopConnector:
		event.ID = action.Live.ID()
		err = d.Client.Scale(ctx, event.ID, action.Live.ResourceVersion, 0)
		if kubeapi.IsRace(err) || apierrors.IsForbidden(err) { // it only saves some messages
			return kubeapi.Event{}, nil
		}
	case rollout.ReplacePod:
		event.ID, event.Action = kube.PodID(action.Pod), kubeapi.Deleted
		err = d.Client.DeletePod(ctx, action.Pod, time.Second)
	}
	if written != nil && action.Live != nil && written.ResourceVersion == action.Live.ResourceVersion {
		return kubeapi.Event{}, nil
	}
	if written != nil {
		event.ID, outcome.Written = written.ID(), append(outcome.Written, written)
	}
	return event, err
}

// StepRound takes a group one step further, by the identity of its round.
func (d *Driver) StepRound(ctx context.Context, from Reader, id fission.ID) (outcome Outcome, _ error) {
	stored, err := from.Get(ctx, id)
	members, findErr := from.Find(ctx, Query{Kind: fission.ConfigMap, Namespace: id.Namespace, Key: groupKey(id.Name)})
	if err := cmp.Or(err, findErr); err != nil {
		return outcome, err
	}
	ledgers, isOurs := map[string]*ledger.Ledger{}, len(members) == 0
	for _, member := range members {
		owner, _ := ledger.RolloutOf(member.ID())
		ledgers[owner.Name], _ = ledger.DataOf(member.Object).Ledger() // it has been read to be found
		isOurs = isOurs || d.IsApply() || ledgers[owner.Name].Owner.Controller == d.Controller
	}
	last, earlier := &ledger.Round{}, (&ledger.Round{}).Data()
	if stored != nil {
		earlier = ledger.DataOf(stored.Object)
		opened, err := earlier.Round()
		last, isOurs = cmp.Or(opened, last), isOurs && !errors.Is(err, ledger.ErrTooNew)
	}
	next := rollout.DecideRound(id.Name, *last, ledgers, d.IsLeaving)
	data := next.Data()
	if len(members) == 0 && stored != nil {
		data = nil
	}
	if !isOurs || maps.Equal(data, earlier) {
		return outcome, nil
	}
	outcome.After = time.Millisecond
	if err = d.store(ctx, id, stored, data, &outcome); err != nil {
		outcome.After = freshness
	}
	return outcome, err
}
