package rollout

import (
	"cmp"
	"fmt"
	"time"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/rollout/api"
	"github.com/fission-krm/fission-krm/internal/rollout/judge"
	"github.com/fission-krm/fission-krm/internal/rollout/ledger"
)

// This file keeps count of a trial's requests, and of the time that it has been watched.

const (
	// readingInterval is how often the routers are read while a release is judged.
	readingInterval = 250 * time.Millisecond
	// quietTime is how long a function must go without a request to count as one that has no traffic.
	quietTime = 2 * time.Second
	// longestDoubt is how many times as long as usual an observation may go on, if few requests have come, and badly.
	longestDoubt = 10
)

// evidence is what the routers have counted since the last move.
type evidence struct {
	judge.Verdict
	requests int64
	isQuiet  bool
	// gap says why there is no reading.
	gap string
}

func (e evidence) summary() string {
	if e.requests > 0 {
		return e.Figures
	}
	return "it was not judged, as " + cmp.Or(e.gap, "it had no requests")
}

// WantsTraffic reports whether a decision could use a reading of the routers.
func (s State) WantsTraffic() bool {
	l := s.Ledger
	if l == nil || l.Stable == 0 || len(s.Wanted) == 0 || !s.judges() || s.hold != nil {
		return false
	}
	next, candidate := s.nextRelease(l), l.Revision(l.Candidate)
	if trial := l.Trial(); trial != nil {
		return trial.State == ledger.OnTrial && !trial.IsReturn() || trial.Digest != next.Revision
	}
	if candidate != nil && candidate.Digest == next.Revision {
		isAnother := l.Revision(l.Stable).Release != next.Digest || candidate.IsRenewal
		return isAnother && candidate.Failure == nil && !candidate.IsReturn()
	}
	return l.Revision(l.Stable).Release != next.Digest && l.PassedAs(next.Digest, next.Revision) == 0
}

func (s State) judges() bool {
	settings := s.Rollout.Spec.Settings.WithDefaults()
	return !s.SkipObserving && (settings.Observe.Duration > 0 || len(settings.Canary.Steps) > 0)
}

// isJudged is false of a revision that has no other release to be compared with, or no trigger. It is also false
// of a way back, since what that would be compared with is what someone wants to leave.
func (d *decider) isJudged(rev *ledger.Revision) bool {
	return d.judges() && d.stable() != nil && (d.stable().Release != rev.Release || rev.IsRenewal) &&
		len(d.releases[rev.Number].Triggers) > 0 && !rev.IsReturn() && !rev.Approval.Overrules
}

func (d *decider) pairOf(rev *ledger.Revision) judge.Pair {
	return judge.Pair{
		Old: d.idOf(fission.Function, d.stable().Function), New: d.idOf(fission.Function, rev.Function),
		MaxLatency: d.settings.MaxLatency.Duration,
	}
}

// markTraffic notes the counters while a revision is prepared, to know how the stable one does just before the move.
// Those of a Function that no trigger names would make a busy function look quiet.
func (d *decider) markTraffic(rev *ledger.Revision) {
	switch {
	case !d.isJudged(rev) || d.ledger.Trial() != nil:
	case !d.hasTraffic(d.stable().Function):
		rev.Evidence = nil
	case d.Traffic != nil && rev.Evidence == nil:
		pair := d.pairOf(rev)
		rev.Evidence = &ledger.Evidence{Old: pair.Old.Name, Marks: d.Traffic.Marks(pair), QuietSince: d.TrafficAt}
	}
}

// startEvidence begins a stretch of time. Without a reading, the next decision that has one does.
func (d *decider) startEvidence(rev *ledger.Revision) {
	rev.Evidence = cmp.Or(rev.Evidence, &ledger.Evidence{})
	if d.Traffic == nil || !d.isJudged(rev) {
		return
	}
	pair, earlier := d.pairOf(rev), rev.Evidence
	next := &ledger.Evidence{
		Marks: d.Traffic.Marks(pair), Old: pair.Old.Name, Weight: rev.Weight, QuietSince: d.TrafficAt,
		WatchedAt: d.Now, HasNewRoute: earlier.HasNewRoute,
	}
	var lately judge.Counts
	if earlier.Marks != nil && earlier.Old == next.Old {
		lately, _ = d.Traffic.Since(earlier.Marks, pair)
		next.QuietSince = earlier.QuietSince
	}
	if lately.Requests > 0 {
		next.QuietSince = time.Time{}
	}
	next.Baseline = judge.Baseline(d.Traffic.Total(pair.Old, pair.MaxLatency), lately)
	rev.Evidence = next
}

// weighEvidence reports whether the revision on trial does worse than the stable one.
func (d *decider) weighEvidence(trial *ledger.Revision) (isWorse bool) {
	if d.Traffic == nil {
		if d.decideAfter(readingInterval); d.TrafficErr != nil { // else the ledger is new, so none was asked for
			d.evidence.gap = fmt.Sprint("the router's metrics cannot be read: ", d.TrafficErr)
		}
		return false
	}
	if trial.Evidence.Weight != trial.Weight {
		d.startEvidence(trial)
	}
	since, pair := trial.Evidence, d.pairOf(trial)
	pair.Old.Name = since.Old
	older, newer := d.Traffic.Since(since.Marks, pair)
	if older.Requests+newer.Requests > 0 {
		since.QuietSince = time.Time{}
	}
	if trial.Weight == 100 { // during a canary both have the same moments, and so the same outages
		older = since.Baseline
	}
	quietSince := since.QuietSince
	if since.HasNewRoute && !quietSince.IsZero() {
		quietSince = cmp.Or(d.WatchingSince, d.Now)
	}
	d.evidence = evidence{
		Verdict: judge.Compare(older, newer, judge.LimitsOf(d.settings)), requests: newer.Requests,
		isQuiet: !quietSince.IsZero() && d.TrafficAt.Sub(quietSince) >= quietTime,
	}
	if d.evidence.isQuiet {
		d.decideAfter(4 * readingInterval)
	} else {
		d.decideAfter(readingInterval)
	}
	return d.evidence.IsWorse
}

// watch returns for how long an engine has looked on at the present step. It notes that in the ledger each time it has
// doubled, so one that is killed loses half at most, and a long trial costs few writes.
func (d *decider) watch(trial *ledger.Revision) time.Duration {
	const shortestNoted = 15 * time.Second
	d.IsWatching = true
	d.decideAfter(time.Second)
	noted := trial.Evidence
	lately := max(0, min(d.Now.Sub(cmp.Or(d.WatchingSince, d.Now)), d.Now.Sub(noted.WatchedAt)))
	watched := noted.Watched + lately
	if lately >= max(shortestNoted, noted.Watched) {
		noted.Watched, noted.WatchedAt = watched, d.Now
	}
	return watched
}

func (d *decider) hasEnoughRequests() bool {
	return d.evidence.requests >= int64(*d.settings.MinRequests)
}

// observeFor returns how long the revision on trial is watched. One that has not answered at all may be hanging, which
// the router counts only when a request times out.
func (d *decider) observeFor(trial *ledger.Revision) time.Duration {
	duration := d.settings.Observe.Duration
	if duration > 0 && d.evidence.requests == 0 && !d.evidence.isQuiet && d.evidence.gap == "" {
		return max(duration, api.DrainTime(d.releases[trial.Number].Function)+quietTime)
	}
	return duration
}

// isObserved reports whether the revision on trial has been watched for long enough.
func (d *decider) isObserved(trial *ledger.Revision, watched time.Duration) bool {
	duration := d.observeFor(trial)
	switch {
	case d.hasEnoughRequests() && !d.evidence.LooksWorse, d.IsApply() && d.evidence.isQuiet:
		return true
	case d.evidence.LooksWorse && !d.hasEnoughRequests() && !d.IsApply(),
		d.evidence.gap != "" && trial.Evidence.Marks != nil: // the readings that came before may have looked bad
		duration *= longestDoubt
	}
	return watched >= duration
}
