package rollout

import (
	"slices"
	"time"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/judge"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// This file checks a verdict by how the old release does with the same clients, and tries the new one again if the
// cause may have been outside it.

// outagePatience is how long `apply` waits for an outage to end. Its next run goes on waiting.
const outagePatience = 2 * time.Minute

// accuse turns back the revision on trial, and begins the review of that.
func (d *decider) accuse(trial *ledger.Revision) {
	review := &ledger.Evidence{
		New: trial.Function, Before: trial.Evidence.Before, Usual: trial.Evidence.Usual, Charge: d.evidence.Charge,
	}
	review.Start = d.Traffic.StartOf(d.subjectOf(trial, review).Reversed())
	hasQueue := d.isCalledBy(trial, fission.QueueTrigger)
	if hasQueue {
		review.Uncounted, review.IsOnSuspicion = trial.Evidence.Start, d.evidence.Finding < judge.FailsAll
	}
	d.entry(ledger.Ref{Kind: fission.Function, Name: trial.Function}).Passed = ""
	trial.LogFrom = trial.Function
	failure := api.Failure{
		Reason: api.ReasonTurnedBack, Message: trial.Function + " was turned back: " + d.evidence.Figures,
		IsProvisional: trial == d.candidate() && (trial.EarlierTrials < judge.MostRetries || hasQueue),
	}
	if d.turnBack(trial, failure); failure.IsProvisional {
		trial.Evidence, d.IsBusy = review, true
	}
}

func (d *decider) reviewVerdict() {
	rev := d.candidate()
	if rev == nil || rev.Failure == nil || !rev.Failure.IsProvisional || d.IsLeaving || d.IsRemoved {
		return
	}
	since, failure := rev.Evidence, *rev.Failure
	rev.Failure = &failure
	if since == nil || !d.Judges(d.settings) {
		failure.IsProvisional = false
		return
	}
	watch, wasOpen := d.watchOldRelease(rev), since.Review == judge.Open
	if d.countMessages(rev) && wasOpen && d.Traffic != nil {
		since.Review = watch.Review(since.Charge, since.Usual, rev.EarlierTrials)
		failure.Message += map[judge.Review]string{
			judge.Outside:  "; the old code does as badly, so it is tried again once that has recovered",
			judge.Unproven: "; that may have been a short outage, so it is tried once more",
		}[since.Review]
	}
	switch {
	case since.Review == judge.Confirmed:
		failure.IsProvisional, rev.Evidence = false, nil
		return
	case since.Review != judge.Open && wasOpen: // it says so before it tries
		d.IsBusy = true
	case since.Review != judge.Open && d.Traffic != nil:
		if usual, isTime := watch.Recovery(since.Charge, since.Usual, since.Review); isTime {
			failure.IsProvisional, rev.Evidence = false, nil
			d.tryAgain(rev, usual)
			return
		}
	}
	d.IsWatching = true
	d.IsBusy = d.IsBusy || d.watchedSince(rev.LeftAt) < outagePatience && d.blindness() == nil
	d.DecideAfter(min(max(watch.Duration()/30, ReadingInterval), idleInterval))
}

// watchOldRelease starts anew if that has got another Function.
func (d *decider) watchOldRelease(rev *ledger.Revision) judge.Watch {
	since := rev.Evidence
	before, isRouted := d.servedBefore(rev)
	isAnother := isRouted && d.stable() != nil && !slices.EqualFunc(before, since.Before, judge.Source.Equal)
	if isAnother && d.traffic() != nil {
		since.Before = before
		since.Start = d.Traffic.StartOf(d.subjectOf(rev, since).Reversed())
	}
	return d.watchSince(since.Start, d.subjectOf(rev, since).Reversed())
}

// tryAgain makes another revision of the same release the candidate, as `retry` would.
func (d *decider) tryAgain(rev *ledger.Revision, usual judge.Baseline) {
	add := d.addRevision
	if rev.IsRenewal {
		add = d.addRenewal
	}
	release := d.releases[rev.Number]
	next := add(release)
	d.describe(next, release)
	next.Attempt, next.EarlierTrials = rev.Attempt, rev.EarlierTrials+1
	next.Evidence = &ledger.Evidence{Usual: usual, IsUsualGiven: true}
	d.ledger.Candidate, d.ledger.Wanted.Revision = next.Number, next.Number
}
