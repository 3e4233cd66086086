package rollout

import (
	"fmt"
	"slices"
	"time"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/judge"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
)

// This file says when a step of a judged trial has been watched for long enough.

// observe ends the last step of a trial.
func (d *decider) observe(trial *ledger.Revision, watched time.Duration) {
	e, duration := d.evidence, d.settings.Observe.Duration
	isOver, goesBack := e.Ends(watched, duration)
	if duration > 0 && !e.isBlind && !e.isQuiet &&
		e.watch.MayBeHanging(trial.Evidence.Usual, d.isCalledBy(trial, fission.TimeTrigger, fission.QueueTrigger)) {
		isOver = isOver && watched >= duration+api.DrainTime(d.releases[trial.Number].Function)
	}
	isUnneeded := d.IsApply() && e.isQuiet || d.isOvertakenAndGood(trial) || d.holdsUpItsGroup(trial, watched)
	switch {
	case trial.Approval.Weight == trial.Weight:
		d.pass(trial, "it was approved; until then "+e.summary())
	case e.isBlind && duration > 0:
		d.holdBlind(trial)
	case goesBack:
		d.accuse(trial)
	case isOver && d.hasLostTheDraw(trial):
		trial.LostDraws = d.drawsLostBefore(trial) + 1
		d.end(trial)
	case isOver && d.isOvertaken(trial) && e.answers.Requests > 0 && !e.watch.HasAnsweredWell(trial.Evidence.Usual):
		d.end(trial)
	case isUnneeded, isOver && !d.awaitsFirstCalls(trial, watched):
		d.pass(trial, e.summary())
	default:
		d.needsNoWait = d.mayReleaseDeployer(trial) && (d.hasDoneWell() || e.isQuiet || watched >= duration)
		message := trial.Function + " is being compared with the release before"
		if e.isIdle {
			message = trial.Function + " serves, and is judged by its first calls"
		}
		d.wait(trial, api.Observing, "%s", message)
	}
}

// hasLostTheDraw is true of a trial whose route an older router has left with the trigger that is to hand it over. Its
// next one has another chance. There is an end to that, since the counters tell no hosts apart.
func (d *decider) hasLostTheDraw(trial *ledger.Revision) bool {
	const mostDraws = 7
	if d.Platform.Version.RulesOnRoutes() || trial.Pin > 0 || d.drawsLostBefore(trial) >= mostDraws {
		return false
	}
	isUncontested := func(trigger fission.Object) bool { return len(d.sharingRoutesWith(trigger)) == 0 }
	wentToTheOld := func(route judge.Route) bool {
		ofOld, ofNew := d.evidence.watch.AnswersOn(route)
		return ofNew.Requests < min(ofOld.Requests, int64(*d.settings.MinRequests))
	}
	contested := slices.DeleteFunc(slices.Clone(d.plan), isUncontested)
	return slices.ContainsFunc(countedRoutes(contested, func(string) bool { return true }), wentToTheOld)
}

func (d *decider) drawsLostBefore(trial *ledger.Revision) int {
	if last := d.ledger.Revision(trial.Number - 1); last != nil && last.Digest == trial.Digest {
		return last.LostDraws
	}
	return 0
}

func (d *decider) mayReleaseDeployer(trial *ledger.Revision) bool {
	return !d.mustDeployerWait(trial) && len(d.Wanted) > 0 && trial.Digest == d.Wanted[len(d.Wanted)-1].Digest
}

// mustDeployerWait is true of a trial whose end the deployer must wait for: `apply` is the one that watches it, its
// Function has yet to get its name back, or its way back was deployed without the engine. Argo CD prunes such a
// Function as soon as the rollout is ready.
func (d *decider) mustDeployerWait(trial *ledger.Revision) bool {
	release, stable := d.releases[trial.Number], d.stable()
	return d.IsApply() || release.KeepsName && trial.Function != release.Function.Name() ||
		stable != nil && stable.FunctionDigest == ""
}

func (d *decider) isCalledBy(trial *ledger.Revision, kinds ...fission.Kind) bool {
	return slices.ContainsFunc(d.Triggers, func(trigger *kube.Object) bool {
		return slices.Contains(kinds, trigger.Kind()) && shareIn(trigger.Object, trial.Function) > 0
	})
}

func (d *decider) pass(trial *ledger.Revision, verdict string) {
	trial.State, trial.Verdict = ledger.Passed, verdict
	trial.Evidence = &ledger.Evidence{Usual: d.evidence.record(trial)}
}

func (d *decider) awaitStep(trial *ledger.Revision, watched time.Duration) {
	canary := d.settings.Canary
	holds := canary.OnLowTraffic == "hold" && !d.hasEnoughRequests()
	isOver, goesBack := d.evidence.Ends(watched, canary.Interval.Duration)
	switch {
	case trial.Approval.Weight == trial.Weight:
		d.setWeight(trial, d.nextWeight(trial, trial.Weight))
	case d.evidence.isBlind:
		d.holdBlind(trial)
	case goesBack:
		d.accuse(trial)
	case !holds && d.IsApply() && d.evidence.isQuiet:
		d.setWeight(trial, 100)
	case !holds && isOver:
		d.setWeight(trial, d.nextWeight(trial, trial.Weight))
	default:
		message := fmt.Sprintf("%s has %d%% of the traffic", trial.Function, trial.Weight)
		if d.AwaitsRequests = holds && (isOver || d.evidence.isQuiet); d.AwaitsRequests {
			message += fmt.Sprintf(", and holds there until it has had %d requests", *d.settings.MinRequests)
		}
		if isOver && trial.Evidence.Watched < canary.Interval.Duration { // so that no other run waits for it again
			trial.Evidence.Watched, trial.Evidence.WatchedAt = watched, d.Now
		}
		d.wait(trial, api.Observing, "%s", message)
	}
}

func (d *decider) hasEnoughRequests() bool {
	return d.evidence.answers.Requests >= int64(*d.settings.MinRequests)
}

// hasDoneWell is all that a deployer or a later commit waits for.
func (d *decider) hasDoneWell() bool {
	return d.hasEnoughRequests() && d.evidence.Finding == judge.NoWorse
}

// isOvertaken is true of a trial once the next release is ready to move.
func (d *decider) isOvertaken(trial *ledger.Revision) bool {
	next := d.candidate()
	return next != nil && next != trial && next.State == ledger.Checked
}

// isOvertakenAndGood means that it is a better way back for that than the release before it.
func (d *decider) isOvertakenAndGood(trial *ledger.Revision) bool {
	return d.isOvertaken(trial) && !d.candidate().IsReturn() && trial.Weight == 100 &&
		trial.Group == "" && !d.WatchingSince.IsZero() && d.hasDoneWell()
}

// holdsUpItsGroup is true of a trial that a later commit waits for, since a group makes one move at a time.
func (d *decider) holdsUpItsGroup(trial *ledger.Revision, watched time.Duration) bool {
	round := d.Rounds[trial.Group]
	return round != nil && round.Digest != d.ledger.Group.Digest &&
		(d.hasDoneWell() || d.evidence.isQuiet && watched >= api.RouterDelay)
}

// awaitsFirstCalls keeps the trial of a rarely called function open until it has answered well. Nothing may be waiting
// for its end: not the deployer, a group, the next release, or a trigger that is to go or change hands.
func (d *decider) awaitsFirstCalls(trial *ledger.Revision, watched time.Duration) bool {
	claims := func(number int) []string {
		return slices.Sorted(slices.Values(ClaimsOf(d.releases[number].Triggers)))
	}
	isAwaited := d.mustDeployerWait(trial) || trial.Group != "" || trial.Pin > 0 || d.isOvertaken(trial) ||
		!slices.Equal(claims(trial.Number), claims(d.ledger.Stable))
	if isAwaited || d.settings.Observe.Duration == 0 || d.evidence.watch.HasAnsweredWell(trial.Evidence.Usual) {
		return false
	}
	return d.isCalledBy(trial, fission.TimeTrigger) || watched < trial.Evidence.Usual.Silence()
}

// holdBlind leaves a trial where it is. After a while that shows as a failure, and the time no longer counts.
func (d *decider) holdBlind(trial *ledger.Revision) {
	d.wait(trial, api.Observing, "%s", d.whyBlind())
	if failure := d.blindness(); failure != nil {
		d.IsWatching = false
		d.fail(failure.Reason, "%s holds at %d%% of the traffic, as %s", trial.Function, trial.Weight, d.whyBlind())
	}
}
