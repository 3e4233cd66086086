// Package rollout decides how a function gets from the release that it has to the one that is wanted.
//
// Decide is a function of what is wanted, what is live and the time. It calls nothing and remembers nothing, so
// whoever runs it may be stopped at any moment. Package driver observes and acts for it, in the controller and in
// `apply` alike. Two rules hold throughout: no trigger is pointed at a Function that has not passed its check, and no
// Function is written while one of its triggers names it.
package rollout

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/rollout/api"
	"github.com/fission-krm/fission-krm/internal/rollout/judge"
)

// Options are what the one who runs the engine chooses.
type Options struct {
	// Controller is the value of api.AnnotationController. It is empty under `apply`.
	Controller string
	// SkipCheck sends no request to a new Function, but waits for the pods that it starts by itself.
	SkipCheck bool
	// SkipPods does not even do that, and lets no request end before it removes a Function.
	SkipPods bool
	// SkipObserving moves all traffic at once, and judges none.
	SkipObserving bool
	// SkipDrain removes a Function as soon as the routers have left it.
	SkipDrain bool
	// EndsWhenQuiet is for a run that somebody waits for. It does not observe a function that has no traffic.
	EndsWhenQuiet bool
	// KeepsTriggers leaves the triggers that are no longer wanted.
	KeepsTriggers bool
}

// State is all that a decision depends on.
type State struct {
	Options
	Now time.Time
	// Rollout has what is wanted, and the last status.
	Rollout *api.FissionRollout
	// Functions are the rollout's own. Triggers are its own, and those that have a name which it wants.
	Functions, Triggers []*kube.Object
	// Objects has the Packages and Environments that Needs names, as far as they exist.
	Objects map[fission.ID]*kube.Object
	// Pods has those of each Function, and GaveUp those of them whose fetcher has failed for good.
	Pods   map[types.UID][]corev1.Pod
	GaveUp []corev1.Pod
	// Builders has those of the Packages that are waiting for one.
	Builders map[fission.ID]Builder
	// Probes has how far each probe of the last decision has got.
	Probes map[ProbeKey]Progress
	// Traffic is a reading of the routers, if WantsTraffic. It is nil if TrafficErr says why there is none.
	Traffic    judge.Reading
	TrafficErr error
	// Others has the members of the rollout's group, and the rollouts that hold a trigger which this one wants.
	Others map[string]*api.FissionRollout
}

// Builder is that of one Environment.
type Builder struct {
	kube.Builder
	// IsBusy means that a build is running, which a restart would fail.
	IsBusy bool
}

// Decision is what to do now.
type Decision struct {
	Status  api.Status
	Actions []Action
	// Probes are those that should be running. Any other is stopped, and its outcome forgotten.
	Probes []Probe
	// After is when to decide again though nothing has changed, or zero.
	After time.Duration
	// Needed names the Functions that must stay although no trigger may name them.
	Needed []string
	// HasMoved means that the triggers are as they are wanted, so that any others may go.
	HasMoved bool
	// IsHeld means that a canary waits for requests, for as long as it takes.
	IsHeld bool
}

// Verb is the kind of an Action.
type Verb int

// The verbs.
const (
	// Create makes Object.
	Create Verb = iota
	// Replace gives Live the labels, annotations and spec of Object.
	Replace
	// Remake deletes Live, so that it can be created anew.
	Remake
	// Rebuild has Fission build the Package Live again.
	Rebuild
	// RestartBuilder has Fission make a new builder for the Environment Live.
	RestartBuilder
	// ReplacePod deletes Pod.
	ReplacePod
)

// Action is one write. A decision's are done in order, until one fails.
type Action struct {
	Verb   Verb
	Object fission.Object
	Live   *kube.Object
	Pod    corev1.Pod
	Reason string
	// IsBookkeeping means that it changes nothing that a user has asked for.
	IsBookkeeping bool
}

// Probe loads a Function's code, checks it and warms it. Once that has passed, it keeps the Function warm.
type Probe struct {
	ProbeKey
	Function *kube.Object
	// Triggers are those that are wanted, so that the check can send what they would.
	Triggers []fission.Object
	// Pods is how many the Function should have.
	Pods int
}

// ProbeKey tells probes apart.
type ProbeKey struct {
	UID     types.UID
	Release string
	// OnlyWarms is for a Function that has passed before.
	OnlyWarms bool
}

// Progress is how far a probe has got.
type Progress struct {
	// Phase is api.Loading or api.Checking, and Message what it waits for.
	Phase   api.Phase
	Message string
	// HasPassed comes with a Message if there is something that the check could not show.
	HasPassed bool
	Failure   *api.Failure
}

// Needs returns the Packages and Environments that a State must have, before those that the Packages name.
func Needs(r *api.FissionRollout) (ids []fission.ID) {
	if r.Validate() != nil { // or it has been removed
		return nil
	}
	for _, wanted := range r.Spec.Releases() {
		fn := NewRelease(r, wanted).Function
		ids = append(ids, fn.Refers(fission.Package), fn.Refers(fission.Environment))
	}
	return slices.DeleteFunc(append(ids, r.DeclaredEnvironment()), func(id fission.ID) bool { return id.Name == "" })
}

// WantsTraffic reports whether a decision could use a reading of the routers.
func (s State) WantsTraffic() bool {
	phase := s.Rollout.Status.Phase
	isPreparing := phase == api.Loading || phase == api.Checking || phase == api.Building
	return s.isJudged() && (isPreparing && len(s.Triggers) > 0 || s.record().Trial != nil)
}

func (s State) isJudged() bool {
	settings := s.Rollout.Spec.Settings.WithDefaults()
	return !s.SkipObserving && (settings.Observe.Duration > 0 || len(settings.Canary.Steps) > 0)
}

// record returns the newest that the rollout's own triggers have.
func (s State) record() (newest api.Record) {
	for _, trigger := range s.Triggers {
		record := api.RecordOf(trigger.Object)
		if api.RolloutOf(trigger.Object) == s.Rollout.Name && record.Sequence > newest.Sequence {
			newest = record
		}
	}
	return newest
}
