package rollout

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/rollout/api"
)

// decider holds one decision while it is made.
type decider struct {
	State
	Decision
	spec     api.Spec
	settings api.Settings
	// record is that of the live triggers, until a step changes it.
	record api.Record
	// releases are those that are wanted, the newer last. subjects has the live Function of each, by its rendered name.
	releases []Release
	subjects map[string]*kube.Object
	// evidence is what the traffic shows of the Function that is on trial.
	evidence evidence
	// isWaitedFor is false once a deployer should take the rollout for done, though it is still observed.
	isWaitedFor bool
}

// Decide takes a rollout one step further.
func Decide(s State) Decision {
	d := newDecider(s)
	// Each step reports whether the next may follow. If not, it has set the phase.
	for _, step := range []func() bool{
		d.validate,
		d.healPods,
		d.judgeTraffic,
		d.holdFailure,
		d.prepareFunctions,
		d.awaitGroup,
		d.moveTraffic,
		d.awaitRouter,
		d.awaitVerdict,
		d.restoreName,
		d.compareEnvironments,
	} {
		if !step() {
			return d.finish()
		}
	}
	d.Status.Phase, d.Status.Failure, d.Status.Observation = api.Ready, nil, nil
	return d.finish()
}

// Refuse amends a decision of which the API server has refused an action.
func Refuse(s State, decided Decision, refusal error) Decision {
	d := newDecider(s)
	d.Decision = decided
	d.failForNow(api.Failure{Reason: api.ReasonRefused, Message: refusal.Error(), MayPass: true})
	return d.finish()
}

func newDecider(s State) *decider {
	r := s.Rollout
	d := &decider{
		State: s, spec: r.Spec, settings: r.Spec.Settings.WithDefaults(), record: s.record(), isWaitedFor: true,
		subjects: map[string]*kube.Object{},
	}
	d.Status = r.Status
	d.Status.Conditions = slices.Clone(r.Status.Conditions)
	if target := r.Digest(); d.Status.Target != target {
		d.Status.Target, d.Status.Since = target, metav1.NewTime(s.Now)
		d.Status.Passed, d.Status.Failure, d.Status.Retries, d.Status.Message = "", nil, 0, ""
	}
	if d.Status.Phase != api.Ready { // what is said then is worth keeping
		d.Status.Message = ""
	}
	if failure := d.Status.Failure; failure != nil && !failure.MayPass && failure.Reason != api.ReasonCheckFailed {
		d.Status.Failure = nil // it follows from what is live, if it still holds
	}
	for _, reference := range r.Spec.Retained {
		if !slices.Contains(d.Status.Retained, reference) {
			d.Status.Retained = append(slices.Clone(d.Status.Retained), reference)
		}
	}
	return d
}

func (d *decider) validate() bool {
	if err := d.Rollout.Validate(); err != nil {
		for _, fn := range d.Functions {
			d.Needed = append(d.Needed, fn.Name())
		}
		return d.fail(api.Failure{Reason: api.ReasonInvalid, Message: err.Error()})
	}
	for _, wanted := range d.spec.Releases() {
		d.releases = append(d.releases, NewRelease(d.Rollout, wanted))
	}
	d.Status.Serving, d.Status.Weight = d.serving()
	for _, release := range d.releases {
		d.subjects[release.Function.Name()] = d.subjectOf(release)
		d.keepNamed(release)
	}
	return true
}

// release returns the newer one, and subject its live Function, if it has one.
func (d *decider) release() Release      { return d.releases[len(d.releases)-1] }
func (d *decider) subject() *kube.Object { return d.subjects[d.release().Function.Name()] }

// function returns one of the rollout's own, unless it is gone or going.
func (d *decider) function(name string) *kube.Object {
	i := slices.IndexFunc(d.Functions, func(fn *kube.Object) bool { return fn.Name() == name && !fn.IsTerminating })
	if i < 0 {
		return nil
	}
	return d.Functions[i]
}

// holdFailure keeps a release that has failed from being tried again, until its time has come.
func (d *decider) holdFailure() bool {
	if rejected := d.record.Rejected; rejected != nil && rejected.Target == d.Status.Target {
		return d.fail(rejected.Failure)
	}
	if member, hasFailed := d.failedMember(); hasFailed && d.wasHeldByGroup() {
		return d.fail(member)
	}
	failure := d.Status.Failure
	switch {
	case failure == nil, failure.Reason == api.ReasonBuildFailed: // which has its own attempts
		return true
	case failure.MayPass && d.isDue(d.nextAttempt(time.Minute)):
		return true
	}
	return d.fail(*failure)
}

// nextAttempt doubles a pause with each failure.
func (d *decider) nextAttempt(firstPause time.Duration) time.Time {
	const longestPause = 15 * time.Minute
	doublings := min(max(d.Status.Retries-1, 0), 10)
	return d.Status.RetriedAt.Add(min(firstPause<<doublings, longestPause))
}

func (d *decider) countAttempt() {
	d.Status.Retries, d.Status.RetriedAt = d.Status.Retries+1, metav1.NewTime(d.Now)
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

// wait ends a decision in a phase.
func (d *decider) wait(phase api.Phase, format string, args ...any) bool {
	d.Status.Phase, d.Status.Message = phase, fmt.Sprintf(format, args...)
	return false
}

func (d *decider) fail(failure api.Failure) bool {
	d.Status.Failure = &failure
	return d.wait(api.Failed, "%s", failure.Message)
}

// failForNow is fail for an attempt that has just ended.
func (d *decider) failForNow(failure api.Failure) bool {
	if failure.MayPass {
		d.countAttempt()
		d.isDue(d.nextAttempt(time.Minute))
	}
	return d.fail(failure)
}

// finish writes the conditions.
func (d *decider) finish() Decision {
	status := &d.Status
	if status.Failure != nil { // a failure stays in sight while it is tried again
		status.Phase, status.Message = api.Failed, status.Failure.Message
	}
	if d.record.Trial != nil {
		d.Needed = append(d.Needed, d.record.Trial.Old)
	} else if observation := status.Observation; status.Phase == api.Failed && observation != nil {
		status.Observation = nil
	}
	d.Needed = append(d.Needed, status.Serving)
	status.ObservedGeneration = d.Rollout.Generation
	status.LastHandledReconcileAt = d.Rollout.Annotations[api.AnnotationRetry]
	reason := string(status.Phase)
	ready, also := metav1.ConditionUnknown, api.ConditionReconciling
	switch {
	case status.Phase == api.Failed:
		ready, also, reason = metav1.ConditionFalse, api.ConditionStalled, status.Failure.Reason
	case status.Phase == api.Ready || !d.isWaitedFor:
		ready, also = metav1.ConditionTrue, api.ConditionReady
	}
	status.Conditions = slices.DeleteFunc(status.Conditions, func(c metav1.Condition) bool {
		return c.Type != api.ConditionReady && c.Type != also
	})
	for _, c := range []metav1.Condition{{Type: api.ConditionReady, Status: ready}, {Type: also, Status: "True"}} {
		c.Reason, c.Message, c.ObservedGeneration = reason, status.Message, d.Rollout.Generation
		c.LastTransitionTime = metav1.NewTime(d.Now)
		meta.SetStatusCondition(&status.Conditions, c)
	}
	return d.Decision
}
