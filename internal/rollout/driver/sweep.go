package driver

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/fission-krm/fission-krm/internal/collect"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/rollout"
	"github.com/fission-krm/fission-krm/internal/rollout/api"
)

// sweep deletes what a rollout has left behind, as far as that is due.
func (d *Driver) sweep(ctx context.Context, from Reader, seen rollout.Leftovers, outcome *Outcome) error {
	r := seen.Rollout
	unwanted := slices.DeleteFunc(slices.Clone(outcome.Status.Retained), func(reference api.Reference) bool {
		return slices.Contains(r.Spec.Retained, reference) || d.Controller == ""
	})
	if len(seen.Candidates()) == 0 && len(unwanted) == 0 {
		return nil
	}
	if d.Controller != "" { // which makes its own copy of the whole namespace for each sweep
		if !d.sweeping.TryLock() {
			outcome.decideAfter(wait.Jitter(time.Second, 2))
			return nil
		}
		defer d.sweeping.Unlock()
	}
	rollouts, err := Rollouts(ctx, from, r.Namespace)
	if err != nil {
		return err
	}
	var all []*kube.Object
	for _, kind := range slices.Concat(fission.Kinds(), fission.LaterKinds()) {
		found, err := from.Find(ctx, Query{Kind: kind, Namespace: r.Namespace, Key: ""})
		if err != nil {
			return err
		}
		all = append(all, found...)
	}
	plan := seen.Plan(all, rollouts)
	if !plan.NextDue.IsZero() {
		outcome.decideAfter(max(time.Until(plan.NextDue), time.Millisecond))
	}
	deleted, err := collect.Execute(ctx, d.Client, plan.Delete)
	outcome.Deleted = append(outcome.Deleted, deleted...)
	for _, o := range deleted {
		if !api.IsTemporary(o.Object) {
			d.Report(kube.Event{ID: o.ID(), Action: kube.Deleted})
		}
	}
	if len(plan.Delete) > 0 {
		outcome.decideAfter(time.Millisecond) // more may be free now
		return ignoreConflict(err)
	}
	return d.sweepRetained(ctx, r.Namespace, unwanted, all, rollout.Holders(rollouts), outcome)
}

func ignoreConflict(err error) error {
	if apierrors.IsConflict(err) {
		return nil
	}
	return err
}

func (o *Outcome) decideAfter(delay time.Duration) {
	if o.After == 0 || delay < o.After {
		o.After = delay
	}
}

// sweepRetained deletes the Secrets and ConfigMaps that were kept from pruning for a release that is gone. We may not
// read them, so they stand in the plan by their names. One that a deployer still declares is left to that deployer.
func (d *Driver) sweepRetained(
	ctx context.Context, namespace string, unwanted []api.Reference, all []*kube.Object,
	wanted map[fission.ID]string, outcome *Outcome,
) error {
	all = slices.Clone(all)
	for _, reference := range unwanted {
		o := fission.New("v1", string(reference.Kind), namespace, reference.Name, nil)
		all = append(all, &kube.Object{Object: o})
	}
	policy := collect.Policy{
		IsCandidate: func(o *kube.Object) bool { return !o.IsFission() },
		Holder:      func(o *kube.Object) string { return wanted[o.ID()] },
	}
	unused := policy.Plan(all).Delete
	if len(unused) == 0 {
		return nil
	}
	deployers, err := d.Client.ReadDeployers(ctx)
	if err != nil {
		return err
	}
	mounted, err := d.Client.UsedByOtherPods(ctx, namespace)
	if err != nil {
		return err
	}
	for _, o := range unused {
		if deployers.Holders[o.ID()] != "" || mounted[o.ID()] {
			outcome.decideAfter(10 * time.Minute)
			continue
		}
		if err := d.Client.Delete(ctx, o.ID(), metav1.DeleteOptions{}); err != nil {
			return err
		}
		d.Report(kube.Event{ID: o.ID(), Action: kube.Deleted})
		outcome.Status.Retained = slices.DeleteFunc(slices.Clone(outcome.Status.Retained), func(r api.Reference) bool {
			return r == api.Reference{Kind: o.Kind(), Name: o.Name()}
		})
	}
	return nil
}
