package rollout

import (
	"slices"
	"time"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
)

// decider holds one decision while it is made.
type decider struct {
	State
	Decision
	ledger   *ledger.Ledger
	settings api.Settings
	// releases has what the stable revision, the candidate and the one on trial make, by their numbers.
	releases map[int]Release
	// kept has the Functions that must stay although no trigger may name them.
	kept map[string]bool
	// plan has the triggers as they should be. isRouted means that they are so.
	plan     []fission.Object
	isRouted bool
	evidence evidence
	// isRetried means that someone has just asked for another attempt, and wasHeld that the ledger came with a Hold.
	isRetried, wasHeld bool
	// needsNoWait means that a deployer should take the rollout for done, though it is still observed.
	needsNoWait bool
}

// Decide takes a rollout one step further.
func Decide(s State) Decision {
	d := &decider{
		State: s, settings: s.Rollout.Spec.Settings.WithDefaults(), releases: map[int]Release{},
		kept: map[string]bool{},
	}
	if d.openLedger() {
		// Every step runs in every phase, so nothing that is wanted next stands in the way of what serves.
		for _, step := range []func(){
			d.adoptServing,
			d.adoptLateTriggers,
			d.noteWanted,
			d.noteRefusal,
			d.repairStable,
			d.judgeTrial,
			d.reviewVerdict,
			d.prepareCandidate,
			d.startTrial,
			d.restoreName,
			d.route,
			d.advanceTrial,
			d.stopConnectors,
			d.healPods,
			d.noteLog,
			d.collect,
			d.markRollout,
		} {
			step()
		}
		d.closeLedger()
	}
	d.report()
	return d.Decision
}

func (d *decider) stable() *ledger.Revision    { return d.ledger.Revision(d.ledger.Stable) }
func (d *decider) candidate() *ledger.Revision { return d.ledger.Revision(d.ledger.Candidate) }

// end closes a revision that has not become stable. If it has traffic, that goes back.
func (d *decider) end(rev *ledger.Revision) {
	if rev == d.ledger.Trial() {
		rev.LeftAt = d.Now
		d.noteUnseenTriggers(rev)
	}
	rev.State, rev.Weight, rev.Group, rev.Evidence = ledger.Withdrawn, 0, "", nil
	if rev.Failure != nil {
		rev.State = ledger.Failed
	}
}

// noteRefusal ends the revision whose write the API server has refused, so that none is left half done. But
// half a way back is better than none, so that goes on trying.
func (d *decider) noteRefusal() {
	if d.Refusal == nil {
		return
	}
	rev := d.ledger.Revision(d.Refusal.Revision)
	if rev != nil && (isPending(rev) || rev.State == ledger.OnTrial && !d.isWantedWayBack(rev)) {
		d.failAttempt(rev, api.Failure{Reason: api.ReasonRefused, Message: d.Refusal.Message, IsTransient: true})
		d.end(rev)
	}
}

func (d *decider) isWantedWayBack(rev *ledger.Revision) bool {
	return rev == d.candidate() && d.ledger.IsWayBack(rev)
}

// failAttempt notes a failure, and when to try again if that may help.
func (d *decider) failAttempt(rev *ledger.Revision, failure api.Failure) {
	failure.IsTransient = failure.IsTransient || rev.State == ledger.Good // nothing else would serve in its place
	if rev.Failure = &failure; failure.IsTransient {
		d.countAttempt(rev)
		d.isDue(nextAttempt(rev, time.Minute))
	}
}

// mayTry keeps a revision that has failed from being tried again, until its time has come.
func (d *decider) mayTry(rev *ledger.Revision) bool {
	switch failure := rev.Failure; {
	case failure == nil:
		return rev.State != ledger.Withdrawn
	case failure.Reason == api.ReasonBuildFailed, failure.Reason == api.ReasonCannotJudge, isObstacle(failure.Reason),
		failure.Reason == api.ReasonRouteFailed && isPending(rev):
		return true // these follow from what is live
	}
	return rev.Failure.IsTransient && d.isDue(nextAttempt(rev, time.Minute))
}

// nextAttempt doubles a pause with each failure.
func nextAttempt(rev *ledger.Revision, firstPause time.Duration) time.Time {
	const longestPause = 15 * time.Minute
	doublings := min(max(rev.Retries-1, 0), 10)
	return rev.RetriedAt.Add(min(firstPause<<doublings, longestPause))
}

func (d *decider) countAttempt(rev *ledger.Revision) {
	rev.Retries, rev.RetriedAt = rev.Retries+1, d.Now
}

// function returns one of the rollout's own, unless it is gone or going.
func (d *decider) function(name string) *kube.Object {
	i := slices.IndexFunc(d.Functions, func(fn *kube.Object) bool { return fn.Name() == name && !fn.IsTerminating })
	if i < 0 {
		return nil
	}
	return d.Functions[i]
}

func (d *decider) idOf(kind fission.Kind, name string) fission.ID {
	return fission.ID{Kind: kind, Namespace: d.Rollout.Namespace, Name: name}
}

// relyOn adds to the decision's premises.
func (d *decider) relyOn(ids ...fission.ID) {
	for _, id := range ids {
		if id.Name != "" && !slices.Contains(d.Premises, id) {
			d.Premises = append(d.Premises, id)
		}
	}
}

// isDue reports whether a time has come, and if not, asks for a decision then.
func (d *decider) isDue(at time.Time) bool {
	d.DecideAfter(at.Sub(d.Now))
	return !d.Now.Before(at)
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

func (d *decider) act(action Action) { d.Actions = append(d.Actions, action) }

// isWritten reports whether the decision has an action for an object already.
func (d *decider) isWritten(id fission.ID) bool {
	return slices.ContainsFunc(d.Actions, func(a Action) bool {
		return a.Live != nil && a.Live.ID() == id || a.Verb == Create && a.Object.ID() == id
	})
}
