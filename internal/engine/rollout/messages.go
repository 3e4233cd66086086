package rollout

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/judge"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// This file is about a release that fails a queue's messages.

// losesMessages is true at the first sign that a queue's release fails, since nobody sends a message again. If no more
// signs follow, countMessages gives it another trial, which takes proof.
func (d *decider) losesMessages(trial *ledger.Revision) bool {
	charge := d.evidence.Charge
	return d.evidence.Finding >= judge.Doubtful && trial.EarlierTrials == 0 && charge.Route == judge.Unrouted &&
		(charge.Sign == judge.Failed || charge.Sign == judge.Rejected) && d.isCalledBy(trial, fission.QueueTrigger)
}

// countMessages adds to a verdict how many have failed, once no more can. It reports whether that is done.
func (d *decider) countMessages(rev *ledger.Revision) bool {
	since := rev.Evidence
	e := cmp.Or(d.ledger.Entry(ledger.Ref{Kind: fission.Function, Name: since.New}), &ledger.Entry{LeftAt: rev.LeftAt})
	switch {
	case since.Uncounted.At.IsZero():
		return true
	case d.Traffic == nil || e.LeftAt.IsZero() || !d.Traffic.At.After(e.LeftAt.Add(api.RouterDelay)):
		return false
	}
	whole := since.Uncounted.Watch().With(d.subjectOf(rev, since), *d.Traffic)
	if _, calls := whole.AnswersOn(judge.Unrouted); calls.Requests > 0 {
		rev.Failure.Message += "; " +
			describeMessages(d.releases[rev.Number].Triggers, calls.Failed+calls.Rejected, calls.Requests)
	}
	if since.IsOnSuspicion && whole.Judge(since.Usual).Finding < judge.FailsAll {
		since.Charge.IsSudden = true
	}
	since.Uncounted = judge.Start{}
	return true
}

// describeMessages words how many a release has failed, of so many calls without a route.
func describeMessages(triggers []fission.Object, failed, calls int64) string {
	var attempts []int64
	isOnlyQueues := true
	for _, trigger := range triggers {
		if trigger.Kind() == fission.QueueTrigger {
			attempts = append(attempts, 1+int64(max(node.Number(trigger.Spec(), "maxRetries"), 0)))
		}
		isOnlyQueues = isOnlyQueues && (trigger.Kind() == fission.QueueTrigger || trigger.Kind() == fission.HTTPTrigger)
	}
	if attempts == nil { // the trigger is no longer its own
		attempts, isOnlyQueues = []int64{1}, false
	}
	if isOnlyQueues && slices.Max(attempts) == 1 {
		return fmt.Sprintf("in all it has failed %d of %d messages", failed, calls)
	}
	// The router counts neither retries nor schedules apart.
	return fmt.Sprintf("in all it has failed %d of %d calls, and so up to %d messages", failed, calls,
		failed/slices.Min(attempts))
}
