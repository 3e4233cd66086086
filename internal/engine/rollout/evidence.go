package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/judge"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// This file keeps count of a trial's requests, and of the time that it has been watched.

const (
	// ReadingInterval is how often the routers are read while a release is judged, until it has done well.
	ReadingInterval = 250 * time.Millisecond
	// idleInterval is how often they are once no request has come for a whole observation, or no reading.
	idleInterval = 5 * time.Second
	// blindPatience is how long no router may answer before that is a failure.
	blindPatience = 15 * time.Second
)

// HowToDeployUnjudged ends each message that says that the routers cannot be read.
const HowToDeployUnjudged = "to deploy without judging, set `rollout: {observe: 0}` and no canary"

// evidence is what the routers have counted since the last move.
type evidence struct {
	judge.Verdict
	watch   judge.Watch
	answers judge.Counts
	// isQuiet means that no request is expected, and isIdle that none has come for as long as an observation takes.
	isQuiet, isIdle bool
	// isWeighed is false in the decision that begins a step.
	isWeighed, isBlind bool
}

func (e evidence) summary() string {
	switch {
	case e.isBlind:
		return "it was not judged, as the routers could not be read"
	case e.answers.Requests == 0:
		return "it was not judged, as it had no requests"
	}
	return e.Figures
}

// record returns what the next release is to be held to, or nil if nothing is known.
func (e evidence) record(trial *ledger.Revision) judge.Baseline {
	if e.isBlind {
		return nil
	}
	return e.watch.Record(trial.Evidence.Usual)
}

// isJudged is false of a revision that has no other release to be compared with, or no trigger. It is also false
// of a way back, since what that would be compared with is what someone wants to leave.
func (d *decider) isJudged(rev *ledger.Revision) bool {
	if !d.Judges(d.settings) || len(d.releases[rev.Number].Triggers) == 0 || rev.IsReturn() || rev.Approval.Overrules {
		return false
	}
	if stable := d.stable(); stable != nil {
		return stable.FunctionDigest != rev.FunctionDigest || rev.IsRenewal
	}
	return d.inheritsARoute(rev)
}

// WouldJudge reports whether a rollout that has a stable revision wants a release that is yet to be judged.
func WouldJudge(l *ledger.Ledger, r *api.FissionRollout) bool {
	wanted := Releases(r)
	next, candidate := State{Wanted: wanted}.nextRelease(l), cmp.Or(l.Revision(l.Candidate), &ledger.Revision{})
	isDecided := candidate.Digest == next.Digest && (candidate.Approval.Overrules || candidate.Failure != nil &&
		!candidate.Failure.IsTransient) || l.Hold != nil && l.Wanted.Digest == WantedDigest(r, wanted)
	return l.Revision(l.Stable).FunctionDigest != next.FunctionDigest &&
		l.PassedAs(next.FunctionDigest, next.Digest) == 0 && !isDecided
}

// traffic returns the reading of the routers, or else nil, and then asks for another decision.
func (d *decider) traffic() *judge.Reading {
	d.NeedsTraffic = true
	if d.Traffic == nil && d.blindness() != nil {
		d.DecideAfter(idleInterval)
	} else if d.Traffic == nil {
		d.DecideAfter(ReadingInterval)
	}
	return d.Traffic
}

// awaitNextReading counts from the last, so that rollouts which share one reading share the next too.
func (d *decider) awaitNextReading(interval time.Duration) {
	d.DecideAfter(interval - max(d.Now.Sub(d.Traffic.At), 0)%interval)
}

func (d *decider) whyBlind() string {
	return fmt.Sprintf("no router's metrics can be read (%v); %s", d.TrafficErr, HowToDeployUnjudged)
}

// blindness returns the failure of a release that cannot be judged, once that has lasted.
func (d *decider) blindness() *api.Failure {
	if d.TrafficErr == nil || d.Now.Sub(d.BlindSince) < blindPatience {
		return nil
	}
	return &api.Failure{
		Reason: api.ReasonCannotJudge, Message: "it is held back, as " + d.whyBlind(), IsTransient: true,
	}
}

// markTraffic notes the counters while a revision is prepared, to know how its routes do just before the move.
// Those of a Function that no trigger names would make a busy function look quiet.
func (d *decider) markTraffic(rev *ledger.Revision) {
	if !d.isJudged(rev) || d.ledger.Trial() != nil {
		return
	}
	before, isRouted := d.servedBefore(rev)
	next := *cmp.Or(rev.Evidence, &ledger.Evidence{})
	switch {
	case !isRouted:
		next.Start, next.QuietSince = judge.Start{}, time.Time{}
	case next.Start.At.IsZero() && d.traffic() != nil:
		next.Before, next.QuietSince = before, d.Traffic.At
		next.Start = d.Traffic.StartOf(d.subjectOf(rev, &next))
	}
	if rev.Evidence = nil; !next.Start.At.IsZero() || next.IsUsualGiven {
		rev.Evidence = &next
	}
}

// startEvidence begins a stretch of time. Without a reading, the next decision that has one does.
func (d *decider) startEvidence(rev *ledger.Revision) {
	rev.Evidence = cmp.Or(rev.Evidence, &ledger.Evidence{})
	if !d.isJudged(rev) || d.traffic() == nil {
		return
	}
	earlier := rev.Evidence
	next := &ledger.Evidence{
		New: rev.Function, Weight: rev.Weight, QuietSince: d.Traffic.At, WatchedAt: d.Now,
		HasNewRoute: earlier.HasNewRoute, Usual: earlier.Usual, IsUsualGiven: earlier.IsUsualGiven,
	}
	if next.Before, _ = d.servedBefore(rev); d.stable() == nil && earlier.Before != nil {
		next.Before = earlier.Before // their triggers may have been taken by now
	}
	subject := d.subjectOf(rev, next)
	if next.Start = d.Traffic.StartOf(subject); !next.IsUsualGiven {
		next.Usual = d.usualOf(subject)
	}
	if !earlier.Start.At.IsZero() && slices.EqualFunc(earlier.Before, next.Before, judge.Source.Equal) {
		lately := earlier.Start.Watch().With(d.subjectOf(rev, earlier), *d.Traffic)
		if next.QuietSince = earlier.QuietSince; !lately.IsQuiet() {
			next.QuietSince = time.Time{}
		}
		if !next.IsUsualGiven {
			next.Usual = next.Usual.Updated(lately)
		}
	}
	rev.Evidence = next
	d.awaitNextReading(ReadingInterval)
}

// watchSince returns all that has been read since a Start.
func (d *decider) watchSince(start judge.Start, subject judge.Subject) judge.Watch {
	if d.Watch = d.LastWatch; !d.Watch.IsFrom(start) {
		d.Watch = start.Watch()
	}
	if d.traffic() != nil {
		d.Watch = d.Watch.With(subject, *d.Traffic)
	}
	return d.Watch
}

// weighEvidence says how the revision on trial does.
func (d *decider) weighEvidence(trial *ledger.Revision) judge.Finding {
	if trial.Evidence.Weight != trial.Weight || trial.Evidence.Start.At.IsZero() {
		d.startEvidence(trial)
	}
	since, observe := trial.Evidence, d.settings.Observe.Duration
	watch := d.watchSince(since.Start, d.subjectOf(trial, since))
	if d.Traffic == nil {
		d.evidence = evidence{isWeighed: true, isBlind: true}
		return judge.NoWorse
	}
	if !watch.IsQuiet() {
		since.QuietSince = time.Time{}
	}
	quietSince := since.QuietSince
	if since.HasNewRoute && !quietSince.IsZero() {
		quietSince = cmp.Or(d.WatchingSince, d.Now)
	}
	d.evidence = evidence{
		Verdict: watch.Judge(since.Usual), watch: watch, answers: watch.Answers(), isWeighed: true,
		isQuiet: !quietSince.IsZero() && d.Traffic.At.Sub(quietSince) >= since.Usual.QuietTime(observe),
	}
	d.evidence.isIdle = trial.Weight == 100 && watch.Duration() > observe && watch.IsStill()
	switch {
	case d.evidence.isIdle:
		d.DecideAfter(idleInterval)
	case d.evidence.isQuiet, d.hasDoneWell():
		d.awaitNextReading(time.Second)
	default:
		d.awaitNextReading(ReadingInterval)
	}
	return d.evidence.Finding
}

// watch returns for how long an engine has looked on at the present step. It notes that in the ledger each time it has
// doubled, so one that is killed loses half at most, and a long trial costs few writes.
func (d *decider) watch(trial *ledger.Revision) time.Duration {
	const shortestNoted = 15 * time.Second
	if d.IsWatching = true; !d.evidence.isWeighed { // which has its own pace
		d.DecideAfter(time.Second)
	}
	noted := trial.Evidence
	lately := d.watchedSince(noted.WatchedAt)
	watched := noted.Watched + lately
	if lately >= max(shortestNoted, noted.Watched) {
		noted.Watched, noted.WatchedAt = watched, d.Now
	}
	return watched
}

// watchedSince returns how much of the time since a moment this engine has looked on without a break.
func (d *decider) watchedSince(at time.Time) time.Duration {
	return max(0, min(d.Now.Sub(cmp.Or(d.WatchingSince, d.Now)), d.Now.Sub(at)))
}

// noteDropped says how many requests the routes have had that a revision drops, and that nobody takes over. No way
// back waits for that.
func (d *decider) noteDropped(rev *ledger.Revision) {
	if d.stable() == nil || rev.IsReturn() || !d.Judges(d.settings) {
		return
	}
	before := d.releases[d.ledger.Stable].Triggers
	dropped := DroppedRoutes(before, d.isWanted)
	if dropped != nil && d.traffic() != nil {
		subject := SubjectOf(d.idOf(fission.Function, rev.Function), before, d.settings)
		subject.Old = []judge.Source{{Function: d.stable().Function}}
		subject.New = nil // it may be the same Function
		rev.Dropped = d.usualOf(subject).Describe(dropped)
	}
}
