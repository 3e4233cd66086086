package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/rollout/api"
	"github.com/fission-krm/fission-krm/internal/rollout/judge"
)

const (
	// readingInterval is how often the routers are read while a release is judged.
	readingInterval = 250 * time.Millisecond
	// quietTime is how long a function must go without a request to count as one that has no traffic.
	quietTime = 2 * time.Second
	// warmAfter is when the old Function starts to be kept warm. poolmgr ends an idle pod after two minutes.
	warmAfter = 30 * time.Second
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

// fallback returns the Function to judge the subject by, and to go back to. It is nil if there is nothing to judge.
func (d *decider) fallback() *kube.Object {
	old, trial := d.function(d.Status.Serving), d.record.Trial
	switch {
	case d.spec.Previous != nil:
		old = d.subjects[d.spec.Previous.Function.Name()]
	case trial != nil && (trial.New == d.subject().Name() || len(d.settings.Canary.Steps) == 0 ||
		trial.Old == d.subject().Name()):
		old = d.function(trial.Old) // what serves has not been found good yet
	}
	if !d.isJudged() || old == nil || old.Annotation(api.AnnotationRelease) == d.release().Digest {
		return nil
	}
	return old
}

func (d *decider) pair(old, newer string) judge.Pair {
	id := fission.ID{Kind: fission.Function, Namespace: d.Rollout.Namespace}
	return judge.Pair{Old: id.WithName(old), New: id.WithName(newer), MaxLatency: d.settings.MaxLatency.Duration}
}

// markTraffic notes the counters while a release is prepared, to know how the old one does just before the move.
func (d *decider) markTraffic() {
	isMarked := d.Status.Observation != nil && d.Status.Observation.Old == d.Status.Serving
	if d.Traffic != nil && d.record.Trial == nil && d.Status.Serving != "" && !isMarked {
		d.Status.Observation = &api.Observation{
			Old: d.Status.Serving, QuietSince: metav1.NewTime(d.Now),
			Marks: d.Traffic.Marks(d.pair(d.Status.Serving, "")),
		}
	}
}

// startTrial is called as the subject gains traffic.
func (d *decider) startTrial(old *kube.Object, weight int, wanted []fission.Object) {
	earlier := d.record.Trial
	d.record.Trial = nil
	if old == nil {
		return
	}
	d.record.Trial = &api.Trial{New: d.subject().Name(), Old: old.Name(), Triggers: d.specsReplacedBy(wanted)}
	if earlier != nil && earlier.Old == old.Name() {
		maps.Copy(d.record.Trial.Triggers, earlier.Triggers)
	}
	d.startObservation(weight)
}

// startObservation begins a stretch of time. Without a reading, the next decision that has one does.
func (d *decider) startObservation(weight int) {
	if d.Traffic == nil {
		return
	}
	trial, earlier := d.record.Trial, d.Status.Observation
	pair := d.pair(trial.Old, trial.New)
	next := &api.Observation{
		Old: trial.Old, New: trial.New, Weight: weight, QuietSince: metav1.NewTime(d.Now), Marks: d.Traffic.Marks(pair),
	}
	var lately api.Counts
	if earlier != nil && earlier.Old == trial.Old {
		lately, _ = d.Traffic.Since(earlier.Marks, pair)
		next.QuietSince = earlier.QuietSince
	}
	if lately.Requests > 0 {
		next.QuietSince = metav1.Time{}
	}
	next.Baseline = judge.Baseline(d.Traffic.Total(pair.Old, pair.MaxLatency), lately)
	d.Status.Observation = next
}

// judgeTraffic takes the traffic back from a Function that is on trial, if it fails requests or is no longer wanted.
// It runs whatever is wanted now, since the next release may be long in coming.
func (d *decider) judgeTraffic() bool {
	if rejected := d.record.Rejected; rejected != nil && d.shareOf(rejected.New) > 0 &&
		d.function(rejected.Old) != nil {
		d.route(d.triggersBefore(rejected.Trial)) // the engine was stopped between two triggers
		return d.wait(api.Moving, "the traffic goes back to %s", rejected.Old)
	}
	trial := d.record.Trial
	if trial == nil {
		return true
	}
	old, isWanted := d.function(trial.Old), d.subject() != nil && d.subject().Name() == trial.New
	if old == nil || d.shareOf(trial.New) == 0 || !d.isJudged() {
		d.record.Trial = nil
		return true
	}
	weight := cmp.Or(d.splitOf(trial.New), 100)
	d.weighEvidence(weight)
	member, hasFailed := d.failedMember()
	switch {
	case d.evidence.IsWorse:
		return d.turnBack(isWanted, api.Failure{Reason: api.ReasonTurnedBack, Message: fmt.Sprintf(
			"%s was turned back: %s", trial.New, d.evidence.Figures)})
	case isWanted && hasFailed:
		return d.turnBack(isWanted, member)
	case !isWanted && weight < 100:
		return d.turnBack(isWanted, api.Failure{})
	case !isWanted && d.isObserved():
		d.record.Trial = nil
		d.route(d.liveTriggers(func(fission.Object) *node.Node { return nil }))
		return d.wait(api.Observing, "%s has done well", trial.New)
	}
	if weight == 100 && d.isDue(d.record.At.Add(warmAfter)) && !d.SkipCheck {
		key := ProbeKey{UID: old.UID, Release: old.Annotation(api.AnnotationRelease), OnlyWarms: true}
		d.Decision.Probes = append(d.Decision.Probes,
			Probe{key, old, d.spec.Triggers, max(1, kube.CountServing(d.Pods[old.UID]))})
	}
	return true
}

func (d *decider) weighEvidence(weight int) {
	trial := d.record.Trial
	d.decideAfter(readingInterval)
	if d.Traffic == nil {
		d.evidence.gap = fmt.Sprint("the router's metrics cannot be read: ", d.TrafficErr)
		return
	}
	observation := d.Status.Observation
	if observation == nil || observation.New != trial.New || observation.Old != trial.Old ||
		observation.Weight != weight {
		d.startObservation(weight)
		observation = d.Status.Observation
	}
	older, newer := d.Traffic.Since(observation.Marks, d.pair(trial.Old, trial.New))
	if older.Requests+newer.Requests > 0 && !observation.QuietSince.IsZero() {
		changed := *observation
		changed.QuietSince = metav1.Time{}
		observation, d.Status.Observation = &changed, &changed
	}
	if weight == 100 { // during a canary both have the same moments, and so the same outages
		older = observation.Baseline
	}
	d.evidence = evidence{
		Verdict: judge.Compare(older, newer, judge.LimitsOf(d.settings)), requests: newer.Requests,
		isQuiet: !observation.QuietSince.IsZero() && d.Now.Sub(observation.QuietSince.Time) >= quietTime,
	}
}

func (d *decider) turnBack(isWanted bool, why api.Failure) bool {
	trial := *d.record.Trial
	d.record.Trial, d.record.Rejected = nil, &api.Rejection{Trial: trial, Failure: why}
	d.Status.Serving, d.Status.Weight, d.Status.Observation = trial.Old, 0, nil
	if isWanted {
		d.record.Rejected.Target = d.Status.Target
	}
	d.route(d.triggersBefore(trial))
	if isWanted {
		return d.fail(why)
	}
	return d.wait(api.Moving, "the traffic goes back to %s", trial.Old)
}

func (d *decider) hasEnoughRequests() bool {
	return d.evidence.requests >= int64(*d.settings.MinRequests)
}

// canaryStep returns the percentage that the subject should have now, given what it has.
func (d *decider) canaryStep(share int) int {
	canary := d.settings.Canary
	hasRoute := slices.ContainsFunc(d.Triggers, func(trigger *kube.Object) bool {
		return trigger.Kind() == fission.HTTPTrigger && shareIn(trigger.Object, d.Status.Serving) > 0
	})
	holds := canary.OnLowTraffic == "hold" && !d.hasEnoughRequests()
	isOnTrial := d.record.Trial != nil && share > 0
	switch {
	case len(canary.Steps) == 0 || !hasRoute || share == 100:
		return 100
	case isOnTrial && d.EndsWhenQuiet && d.evidence.isQuiet && !holds:
		return 100
	case isOnTrial && (!d.isDue(d.record.At.Add(canary.Interval.Duration)) || holds):
		return share
	}
	for _, step := range canary.Steps {
		if step > share {
			return step
		}
	}
	return 100
}

func (d *decider) awaitStep() bool {
	isOver := d.isDue(d.record.At.Add(d.settings.Canary.Interval.Duration))
	d.IsHeld = d.settings.Canary.OnLowTraffic == "hold" && (isOver || d.evidence.isQuiet)
	message := fmt.Sprintf("%s has %d%% of the traffic", d.subject().Name(), d.Status.Weight)
	if d.IsHeld {
		message += fmt.Sprintf(", and holds there until it has had %d requests", *d.settings.MinRequests)
	}
	return d.wait(api.Observing, "%s", strings.TrimSuffix(message+"; "+d.evidence.gap, "; "))
}

// observeFor returns how long the Function on trial is watched. One that has not answered at all may be hanging,
// which the router counts only when a request times out.
func (d *decider) observeFor() time.Duration {
	duration, fn := d.settings.Observe.Duration, d.function(d.record.Trial.New)
	if duration > 0 && fn != nil && d.evidence.requests == 0 && !d.evidence.isQuiet && d.evidence.gap == "" {
		return max(duration, api.DrainTime(fn.Object)+quietTime)
	}
	return duration
}

// isObserved reports whether the Function on trial has been watched for long enough.
func (d *decider) isObserved() bool {
	duration := d.observeFor()
	switch {
	case d.hasEnoughRequests() && !d.evidence.LooksWorse, d.EndsWhenQuiet && d.evidence.isQuiet:
		return true
	case d.evidence.LooksWorse && !d.hasEnoughRequests() && !d.EndsWhenQuiet,
		d.evidence.gap != "" && d.Status.Observation != nil: // the readings that came before may have looked bad
		duration *= longestDoubt
	}
	return d.isDue(d.record.At.Add(duration))
}

// awaitVerdict reports whether the subject, and the rest of its group, has done well with the traffic.
func (d *decider) awaitVerdict() bool {
	trial := d.record.Trial
	if trial == nil {
		d.Status.Passed = api.GateTraffic
		return true
	}
	if !d.isObserved() {
		// A stable Function is not done before it has its name back.
		isStandIn := d.release().KeepsName && trial.New != d.release().Function.Name()
		isOverdue := d.isDue(d.record.At.Add(d.observeFor()))
		d.isWaitedFor = isStandIn || !d.evidence.isQuiet && !isOverdue
		return d.wait(api.Observing, "%s", cmp.Or(d.evidence.gap, trial.New+" is being compared with "+trial.Old))
	}
	d.Status.Passed = api.GateTraffic
	if member := d.awaitedMember(api.GateTraffic); member != "" {
		return d.wait(api.Observing, "%s of its group is still being observed", member)
	}
	d.record.Trial = nil
	d.route(d.wantedTriggers())
	d.Status.Message = "it was not judged, as " + cmp.Or(d.evidence.gap, "it had no requests")
	if d.evidence.requests > 0 {
		d.Status.Message = d.evidence.Figures
	}
	return true
}
