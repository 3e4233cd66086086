package rollout

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/judge"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
)

// This file takes a revision through its trial: from its first share of the traffic until it is stable, or has ended.
// Every revision has one, if only to see that the router takes its routes. Nothing here touches a trigger.

const (
	// routerPatience is how long to wait for the router's word on a trigger. Before 1.24 it gives none.
	routerPatience = 10 * time.Second
	// refusalPatience is how long a refusal must last: a route that changes hands is in conflict for a moment.
	refusalPatience = 15 * time.Second
	// warmAfter is when the stable Function starts to be kept warm. poolmgr ends an idle pod after two minutes.
	warmAfter = 30 * time.Second
)

// startTrial gives the candidate its first share. A revision that is still on trial gives way to it, unless a canary
// would send that one's traffic back to the stable one.
func (d *decider) startTrial() {
	candidate, earlier := d.candidate(), d.ledger.Trial()
	if candidate == nil || candidate.State != ledger.Checked || candidate.Function == "" {
		return
	}
	weight := d.nextWeight(candidate, 0)
	if earlier != nil && earlier.FunctionDigest == candidate.FunctionDigest {
		weight = d.nextWeight(candidate, earlier.Weight)
	}
	switch {
	case earlier != nil && (earlier.Group != "" || earlier.FunctionDigest != candidate.FunctionDigest && weight < 100):
		d.wait(candidate, api.Checking, "it waits for the verdict on %s", earlier.Function)
	case earlier != nil && d.isOvertakenAndGood(earlier): // so it becomes the way back, in this very decision
	case weight < 100 && d.stable().Function == "":
		d.wait(candidate, api.Checking, "it waits for the release that is to keep the rest of the traffic")
	case d.ledger.Group.Name != "" && d.roundOf(d.ledger.Group.Name, candidate) != ledger.OnTrial:
		d.awaitGroup(candidate)
	case d.ledger.Group.Name == "" && d.isJudged(candidate) && d.traffic() == nil:
		d.wait(candidate, api.Checking, "%s", d.whyBlind())
	default:
		if earlier != nil {
			d.end(earlier)
		}
		candidate.State, candidate.Group, candidate.MovedAt = ledger.OnTrial, d.ledger.Group.Name, d.Now
		if candidate.Inherited = d.inheritedBy(candidate); candidate.Group != "" {
			candidate.Move = d.Rounds[candidate.Group].Move
		}
		d.noteDropped(candidate)
		d.setWeight(candidate, weight)
	}
}

// nextWeight returns the step of a canary that follows a weight. A pin is a step after which none comes.
func (d *decider) nextWeight(rev *ledger.Revision, weight int) int {
	if rev.Pin > 0 {
		return rev.Pin
	}
	isShared := func(trigger fission.Object) bool { return d.isShared(trigger, rev) }
	if d.isJudged(rev) && slices.ContainsFunc(d.releases[d.ledger.Stable].Triggers, isShared) {
		for _, step := range d.settings.Canary.Steps {
			if step > weight {
				return min(step, 100)
			}
		}
	}
	return 100
}

func (d *decider) setWeight(rev *ledger.Revision, weight int) {
	rev.Weight, d.evidence = weight, evidence{}
	d.wait(rev, api.Moving, "%d%% of the traffic moves to %s", weight, rev.Function)
	d.startEvidence(rev)
	rev.Evidence.Watched, rev.Evidence.WatchedAt = 0, d.Now
	var served []string
	for _, trigger := range d.Triggers {
		if trigger.RouteVerdict().Status != metav1.ConditionFalse {
			served = append(served, RouteKeys(trigger.Object)...)
		}
	}
	rev.Evidence.HasNewRoute = !includes(served, routesOf(d.releases[rev.Number].Triggers))
}

// judgeTrial ends a trial that has gone badly, or that has lost its point.
func (d *decider) judgeTrial() {
	trial := d.ledger.Trial()
	if trial == nil {
		return
	}
	if trial.Group != "" {
		switch state := d.roundOf(trial.Group, trial); {
		case state == ledger.Passed && trial.State == ledger.Passed:
			trial.Group = ""
			d.promote(trial)
		case state != ledger.OnTrial:
			d.end(trial)
		}
	}
	// Once it has told its group that it has passed, only the group can take that back.
	isBound := trial.State == ledger.Passed && trial.Group != ""
	switch {
	case trial.State == ledger.Good:
		d.repairStable()
	case trial != d.ledger.Trial():
	case !isBound && !d.mayGoOn(trial):
		d.end(trial)
	case trial.State == ledger.OnTrial && d.isJudged(trial) && d.weighEvidence(trial) == judge.Worse,
		d.losesMessages(trial):
		d.accuse(trial)
	case d.evidence.isBlind && d.blindness() != nil && trial.Approval.Weight == trial.Weight:
		trial.Approval.Overrules, d.kept[trial.Function] = true, true
	case d.evidence.isBlind && d.blindness() != nil && (trial.Weight == 100 || d.IsApply()):
		d.turnBack(trial, *d.blindness())
	default:
		d.kept[trial.Function] = true
		d.repairEnvironment(trial)
		d.keepStableWarm(trial)
	}
}

func (d *decider) mayGoOn(trial *ledger.Revision) bool {
	if !d.hasItsFunction(trial) {
		d.relyOn(d.idOf(fission.Function, trial.Function))
		return false
	}
	candidate := d.candidate()
	switch {
	case d.isDeniedATrigger(trial): // which was free when the trial began
		return false
	case candidate == nil, d.IsRemoved, d.hold != nil && candidate != trial,
		d.IsLeaving && trial.State == ledger.OnTrial && d.isJudged(trial):
		return false
	case trial.IsRenewal && d.stable() != nil && d.stable().Function == trial.Function: // a repair has taken that
		return false
	case trial.Weight < 100:
		return candidate.FunctionDigest == trial.FunctionDigest && d.stable().Function != "" &&
			(candidate == trial || trial.Pin > 0 || candidate.Failure == nil)
	}
	return true
}

func (d *decider) turnBack(trial *ledger.Revision, why api.Failure) {
	trial.Failure = &why
	d.end(trial)
}

// keepStableWarm gives up on a function that has had no request for as long as an observation takes.
func (d *decider) keepStableWarm(trial *ledger.Revision) {
	if d.stable() == nil || !d.isJudged(trial) || trial.Weight < 100 || d.Care != Checked || d.evidence.isIdle ||
		!d.isDue(trial.MovedAt.Add(warmAfter)) {
		return
	}
	if fn := d.function(d.stable().Function); fn != nil {
		d.probe(ProbeKey{UID: fn.UID, Release: fn.Annotation(api.AnnotationRelease), OnlyWarms: true}, d.stable(), fn)
	}
}

// advanceTrial takes a revision that has its traffic to its next step, once it has been watched for long enough.
func (d *decider) advanceTrial() {
	trial := d.ledger.Trial()
	if trial == nil {
		return
	}
	before := *trial
	if trial.State == ledger.OnTrial && d.haveConnectorsRolled(trial) && d.isRouted {
		if d.watchTrial(trial); trial.State == ledger.Passed {
			d.relyOnTriggers() // what an earlier trial has left must be undone while that can be
		}
	}
	switch {
	case trial.State == ledger.Passed && trial.Group != "":
		d.AwaitsGroup, d.needsNoWait = true, d.mayReleaseDeployer(trial)
		d.wait(trial, api.Observing, "it has done well, and waits for the rest of its group")
	case trial.State == ledger.Passed:
		d.promote(trial)
	}
	if trial.State != before.State && trial.State != ledger.Passed || trial.Weight != before.Weight {
		d.IsWatching = false
		d.restoreName()
		d.route()
	}
	if trial == d.ledger.Trial() && (trial.State == ledger.OnTrial || trial.Group != "") && !d.AwaitsRequests {
		d.IsBusy = true
	}
}

func (d *decider) watchTrial(trial *ledger.Revision) {
	watched := d.watch(trial)
	refused, hasSpoken := d.routersWord(trial, watched)
	spoilt := first(refused, func(trigger *kube.Object) bool { return d.isSpoilt(trigger, trial) })
	switch {
	case spoilt != nil:
		d.turnBack(trial, refusalOf(spoilt))
	case !hasSpoken:
	case !d.isJudged(trial) && (trial.Weight == 100 || trial.Pin > 0):
		trial.State, trial.Evidence = ledger.Passed, &ledger.Evidence{}
	case !d.isJudged(trial):
		d.setWeight(trial, 100)
	case !d.evidence.isWeighed:
		d.DecideAfter(time.Millisecond)
	case trial.Weight < 100 && trial.Pin == 0:
		d.awaitStep(trial, watched)
	default:
		d.observe(trial, watched)
	}
}

// promote makes a revision that has passed the stable one, unless it is pinned.
func (d *decider) promote(trial *ledger.Revision) {
	if trial.Pin > 0 {
		return
	}
	earlier := d.stable()
	if trial.Evidence.Usual != nil || earlier != nil && earlier.FunctionDigest != trial.FunctionDigest {
		d.ledger.Usual = trial.Evidence.Usual // nothing is known of a release that was not judged
	}
	if earlier != nil {
		earlier.LeftAt, earlier.Failure = trial.MovedAt, nil
		if trial.IsRollback {
			earlier.WasRolledBack, earlier.LogFrom = true, earlier.Function
		}
	}
	if trial.IsRenewal {
		d.retire(d.releases[trial.Number], trial.Function)
	}
	if d.hold != nil && trial.IsRollback && trial.Number == d.ledger.Candidate {
		d.hold = new(*d.hold)
		d.hold.To, d.hold.Without, d.ledger.Hold = trial.Number, nil, d.hold
	}
	trial.Verdict = d.wholeVerdict(trial)
	trial.State, trial.Weight, trial.Evidence, trial.Retries = ledger.Good, 0, nil, 0
	if d.ledger.Stable = trial.Number; d.ledger.Candidate == trial.Number {
		d.ledger.Candidate = 0
	} else if d.ledger.Candidate == 0 { // what was stable is wanted, and is now a candidate like any other
		d.noteWanted()
	}
	d.adoptRelatives(trial.CreatedAt.Add(-graceTime))
}

// wholeVerdict adds to that of a trial what it has not shown, and what else its release has changed.
func (d *decider) wholeVerdict(trial *ledger.Revision) string {
	parts, release := []string{trial.Verdict, trial.Caveat}, d.releases[trial.Number]
	if d.isJudged(trial) && release.KeepsName && slices.ContainsFunc(release.Triggers,
		fission.Object.ReplaysOnRestart) {
		parts = append(parts, "it is not judged by its stream")
	}
	if trial.Dropped != "" {
		parts = append(parts, "it drops "+trial.Dropped)
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; ")
}

// routersWord says whether the router has had its say on each route, after so long, and which it refuses.
func (d *decider) routersWord(rev *ledger.Revision, waited time.Duration) (refused []*kube.Object, hasSpoken bool) {
	for _, planned := range d.plan {
		live := d.trigger(planned.ID())
		if planned.Kind() != fission.HTTPTrigger || live == nil {
			continue
		}
		verdict, patience := live.RouteVerdict(), routerPatience
		if verdict.Status != "" {
			patience = refusalPatience
		}
		switch {
		case verdict.Status == metav1.ConditionTrue:
		case waited < patience:
			d.DecideAfter(patience - waited)
			d.wait(rev, api.Moving, "the router does not serve %s yet", live.ID())
			return nil, false
		case verdict.Status != "":
			d.relyOn(live.ID())
			refused = append(refused, live)
		}
	}
	return refused, true
}

func refusalOf(trigger *kube.Object) api.Failure {
	verdict := trigger.RouteVerdict()
	return api.Failure{Reason: api.ReasonRouteFailed, Message: fmt.Sprintf("%s: the router refuses it (%s): %s",
		trigger.ID(), verdict.Reason, verdict.Message)}
}

// isSpoilt reports whether a trial has put a refused trigger in the place of one of the stable revision's. One that is
// only added, or that was refused before, holds back no release: it may be waiting for another to go.
func (d *decider) isSpoilt(refused *kube.Object, trial *ledger.Revision) bool {
	if before := d.stableVersionOf(refused.ID()); before.Node != nil {
		return before.Annotation(api.AnnotationRelease) != refused.Annotation(api.AnnotationRelease)
	}
	return slices.ContainsFunc(d.releases[d.ledger.Stable].Triggers, func(trigger fission.Object) bool {
		return trigger.Kind() == fission.HTTPTrigger && !slices.Contains(trial.Makes, ledger.RefTo(trigger.ID()))
	})
}
