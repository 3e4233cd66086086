package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
)

// This file writes the status, which is a view of the ledger and of what the steps wait for.

// wait says what a revision waits for. The status shows the first that is said of the one that is wanted.
func (d *decider) wait(rev *ledger.Revision, phase api.Phase, format string, args ...any) {
	if rev == d.wanted() && d.Status.Phase == "" {
		d.Status.Phase, d.Status.Message = phase, fmt.Sprintf(format, args...)
	}
}

// fail shows a failure that the ledger does not hold, since it follows from what is live.
func (d *decider) fail(reason, format string, args ...any) {
	if d.Status.Failure == nil {
		d.Status.Failure = &api.Failure{Reason: reason, Message: fmt.Sprintf(format, args...)}
	}
}

func (d *decider) report() {
	status, last := &d.Status, d.Rollout.Status
	switch {
	case d.IsRemoved && d.Refusal != nil:
		d.fail(api.ReasonRefused, "%s", d.Refusal.Message)
		return
	case d.IsRemoved:
		return
	case d.Decision.Ledger == nil: // what was last known of it may yet be needed
		status.Serving, status.Stable, status.Weight = last.Serving, last.Stable, last.Weight
		status.Retained = last.Retained
	default:
		d.showLedger()
		d.keepPatrol()
	}
	if status.Failure != nil { // a failure stays in sight while it is tried again
		status.Phase, status.Message = api.Failed, status.Failure.Message
	}
	status.ObservedGeneration = d.Rollout.Generation
	status.LastHandledReconcileAt = d.Rollout.Annotations[api.AnnotationRetry]
	status.LastHandledRequest = cmp.Or(d.State.Ledger, &ledger.Ledger{}).Request.ID
	d.setConditions()
}

func (d *decider) showLedger() {
	status, wanted := &d.Status, d.wanted()
	if wanted == nil {
		d.showHold()
		return
	}
	status.Target, status.Since = wanted.Attempt, metav1.NewTime(wanted.CreatedAt.Truncate(time.Second))
	status.Failure, status.Dropped = cmp.Or(wanted.Failure, status.Failure), wanted.Dropped
	if d.Refusal != nil && status.Failure == nil && (d.Refusal.Revision == 0 || d.Refusal.Revision == wanted.Number) {
		status.Failure = &api.Failure{Reason: api.ReasonRefused, Message: d.Refusal.Message, IsTransient: true}
	}
	if stable := d.stable(); stable != nil {
		status.Serving, status.Stable = stable.Function, stable.Function
	}
	if trial := d.ledger.Trial(); trial != nil && trial.Weight == 100 {
		status.Serving = trial.Function
	} else if trial != nil {
		status.Weight = trial.Weight
	}
	for _, e := range d.ledger.Objects {
		if e.IsOurs && e.IsData() {
			status.Retained = append(status.Retained, api.Reference(e.Ref))
		}
	}
	isLast := wanted.Digest == d.Wanted[len(d.Wanted)-1].Digest || d.isFrozen
	if trial := d.ledger.Trial(); trial != nil && trial != wanted { // only its group can take that back
		d.wait(wanted, api.Moving, "it waits for the verdict on %s", trial.Function)
	}
	d.awaitConnectors(wanted)
	if !d.isRouted || !isLast || wanted.State != ledger.Good && wanted.State != ledger.Passed {
		d.wait(wanted, api.Moving, "the traffic moves to %s", status.Serving)
	}
	lastCheck := d.compareEnvironments
	if d.isHeldBack {
		lastCheck = d.showHold
	}
	for _, check := range []func(){d.showObstacle, d.awaitRouter, lastCheck} {
		if status.Phase == "" && status.Failure == nil {
			check()
		}
	}
	if status.Phase == "" {
		status.Phase, status.Message = api.Ready, wanted.Verdict
		d.relyOnTriggers()
	}
}

// awaitRouter holds back Ready until the router serves every route of a revision that has no trial left to fail.
func (d *decider) awaitRouter() {
	movedAt := d.wanted().MovedAt
	for _, trigger := range d.Triggers {
		movedAt = latest(movedAt, trigger.Created, trigger.Written)
	}
	if refused, _ := d.routersWord(d.wanted(), d.Now.Sub(movedAt)); refused != nil {
		d.Status.Failure = new(refusalOf(refused[0]))
		if d.isHeldBack {
			d.Status.Failure.Message += "; it was rolled back, and `fission-krm retry " + d.Rollout.Name + "` ends that"
		}
	}
}

func (d *decider) setConditions() {
	status := &d.Status
	reason := string(status.Phase)
	ready, also := metav1.ConditionUnknown, api.ConditionReconciling
	switch {
	case status.Phase == api.Failed:
		ready, also, reason = metav1.ConditionFalse, api.ConditionStalled, status.Failure.Reason
	case status.Phase == api.Ready || status.Phase == api.Observing && d.needsNoWait:
		ready, also = metav1.ConditionTrue, api.ConditionReady
	}
	status.Conditions = slices.DeleteFunc(slices.Clone(d.Rollout.Status.Conditions), func(c metav1.Condition) bool {
		isOfThisRelease := d.Patrol != nil && status.Serving == d.Rollout.Status.Serving
		return c.Type != api.ConditionReady && c.Type != also && (c.Type != api.ConditionFailing || !isOfThisRelease)
	})
	d.showTrouble()
	for _, c := range []metav1.Condition{{Type: api.ConditionReady, Status: ready}, {Type: also, Status: "True"}} {
		c.Reason, c.Message, c.ObservedGeneration = reason, status.Message, d.Rollout.Generation
		c.LastTransitionTime = metav1.NewTime(d.Now)
		meta.SetStatusCondition(&status.Conditions, c)
	}
}
