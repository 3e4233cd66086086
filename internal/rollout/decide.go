package rollout

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/rollout/api"
	"github.com/fission-krm/fission-krm/internal/rollout/ledger"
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
	// isRetried means that someone has just asked for another attempt.
	isRetried bool
	// mayNotWait means that a deployer should take the rollout for done, though it is still observed.
	mayNotWait bool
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
			d.prepareCandidate,
			d.startTrial,
			d.restoreName,
			d.route,
			d.advanceTrial,
			d.healPods,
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

// wanted returns the revision that the status is about.
func (d *decider) wanted() *ledger.Revision { return cmp.Or(d.candidate(), d.stable()) }

// nextRelease returns the one to get now. A canary of `promote --weight` comes only once the release beside it
// is stable, with the same triggers.
func (s State) nextRelease(l *ledger.Ledger) Release {
	if stable := l.Revision(l.Stable); stable == nil || stable.Digest != s.Wanted[0].Revision {
		return s.Wanted[0]
	}
	return s.Wanted[len(s.Wanted)-1]
}

// attempt returns the ledger.Revision.Attempt of a release.
func (d *decider) attempt(release Release) string {
	settings, _ := json.Marshal(d.Rollout.Spec.Settings) // it holds only numbers and text
	return api.Digest(release.Revision, string(settings), d.ledger.Group.Digest)
}

// noteWanted makes what is wanted the candidate, unless it is stable.
func (d *decider) noteWanted() {
	next := d.candidate()
	if !d.IsRemoved {
		next = d.revisionFor(d.nextRelease(d.ledger))
	} else if next != nil && (next.State != ledger.Failed || d.stable() == nil) {
		next = nil // but a verdict outlasts `kubectl replace`
	}
	if last := d.candidate(); last != next && last != nil && isPending(last) {
		d.end(last)
	}
	if d.ledger.Candidate = 0; next != nil && next != d.stable() {
		d.ledger.Candidate = next.Number
	}
}

// isPending is true of a revision that may yet get traffic.
func isPending(rev *ledger.Revision) bool {
	return rev.State == ledger.Preparing || rev.State == ledger.Checked
}

func (d *decider) revisionFor(release Release) *ledger.Revision {
	request := d.Rollout.Annotations[api.AnnotationRetry]
	d.isRetried, d.ledger.Retry = request != "" && request != d.ledger.Retry, cmp.Or(request, d.ledger.Retry)
	attempt := d.attempt(release)
	inPlay := []*ledger.Revision{d.stable(), d.ledger.Trial(), d.candidate()}
	i := slices.IndexFunc(inPlay, func(rev *ledger.Revision) bool {
		return rev != nil && rev.Digest == release.Revision && (rev.State != ledger.Withdrawn || d.IsLeaving) &&
			(rev.Failure == nil || rev.State == ledger.Good || rev.Attempt == attempt && !d.isRetried)
	})
	if i < 0 {
		inPlay[0], i = d.ledger.Add(ledger.Preparing, d.Now), 0
	}
	rev := inPlay[i]
	rev.Attempt = attempt
	d.describe(rev, release)
	// To run `apply` again is to ask for that. Only a release that has had traffic needs a `retry` too.
	isNewRun := d.IsApply() && d.Rollout.Status.Phase == ""
	if rev.Failure != nil && (d.isRetried || isNewRun && (rev.State != ledger.Failed || rev.Failure.MayPass)) {
		rev.Failure, rev.Retries = nil, 0
		if rev.State == ledger.Failed {
			rev.State = ledger.Preparing
		}
	}
	return rev
}

// describe writes into a revision what it makes and needs.
func (d *decider) describe(rev *ledger.Revision, release Release) {
	d.releases[rev.Number] = release
	rev.Digest, rev.Release, rev.Pin = release.Revision, release.Digest, release.Pin
	rev.Manifests, rev.Makes = release.manifests, release.makes()
	for _, ref := range release.needs {
		addNeed(rev, ref)
	}
}

func addNeed(rev *ledger.Revision, ref ledger.Ref) {
	if !slices.Contains(rev.Needs, ref) {
		rev.Needs = append(slices.Clip(rev.Needs), ref)
	}
}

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

// noteRefusal ends the revision whose write the API server has refused, so that none is left half done.
func (d *decider) noteRefusal() {
	if d.Refusal == nil {
		return
	}
	rev := d.ledger.Revision(d.Refusal.Revision)
	if rev != nil && (isPending(rev) || rev.State == ledger.OnTrial) {
		d.failAttempt(rev, api.Failure{Reason: api.ReasonRefused, Message: d.Refusal.Message, MayPass: true})
		d.end(rev)
	}
}

// failAttempt notes a failure, and when to try again if that may help.
func (d *decider) failAttempt(rev *ledger.Revision, failure api.Failure) {
	failure.MayPass = failure.MayPass || rev.State == ledger.Good // nothing else would serve in its place
	if rev.Failure = &failure; failure.MayPass {
		d.countAttempt(rev)
		d.isDue(nextAttempt(rev, time.Minute))
	}
}

// mayTry keeps a revision that has failed from being tried again, until its time has come.
func (d *decider) mayTry(rev *ledger.Revision) bool {
	switch failure := rev.Failure; {
	case failure == nil:
		return rev.State != ledger.Withdrawn
	case failure.Reason == api.ReasonBuildFailed, failure.Reason == api.ReasonRouteFailed && isPending(rev):
		return true // these follow from what is live
	}
	return rev.Failure.MayPass && d.isDue(nextAttempt(rev, time.Minute))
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
	d.decideAfter(at.Sub(d.Now))
	return !d.Now.Before(at)
}

func (d *decider) decideAfter(delay time.Duration) {
	if delay > 0 && (d.After == 0 || delay < d.After) {
		d.After = delay
	}
}

func (d *decider) act(action Action) { d.Actions = append(d.Actions, action) }

// isWritten reports whether the decision has an action for an object already.
func (d *decider) isWritten(id fission.ID) bool {
	return slices.ContainsFunc(d.Actions, func(a Action) bool {
		return a.Live != nil && a.Live.ID() == id || a.Verb == Create && a.Object.ID() == id
	})
}
