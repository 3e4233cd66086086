// Package status shows what a project does in a cluster: its state, its logs and its answers.
package status

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/collect"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/drift"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/fission/route"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Status is what `status --output json` prints. Its fields are a public interface.
type Status struct {
	// Healthy means that the cluster runs what the project renders, and that nothing is known to stall it.
	Healthy   bool             `json:"healthy"`
	Functions []FunctionStatus `json:"functions"`
	// Problems are those of objects that no function needs.
	Problems []Problem `json:"problems,omitempty"`
	// Unchecked says what could not be looked at, and why.
	Unchecked []string `json:"unchecked,omitempty"`
}

// FunctionStatus is the state of one Function. A function that has a canary has two.
type FunctionStatus struct {
	// Name has no hash, and Object is the whole name.
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Object    string `json:"object"`
	State     State  `json:"state"`
	// Phase is that of its last release, if that is known.
	Phase api.Phase `json:"phase,omitempty"`
	// Traffic is absent if the routers could not be asked.
	Traffic *Traffic `json:"traffic,omitempty"`
	// Restarts counts those of its pods.
	Restarts int `json:"restarts,omitempty"`
	// Build is the status of its Package: pending, running, succeeded, failed, or none if that needs no build.
	Build string `json:"build,omitempty"`
	// Weight is its percentage of requests, if its routes are split.
	Weight int `json:"weight,omitempty"`
	// Triggers describes each, as in "GET /orders" or "cron @daily".
	Triggers []string  `json:"triggers,omitempty"`
	Problems []Problem `json:"problems,omitempty"`
}

// State sums up a function's problems.
type State string

// The states.
const (
	Healthy State = "healthy"
	// Outdated means that another release or other settings are deployed, and Missing that none is.
	Outdated State = "outdated"
	Missing  State = "missing"
	// Undeclared means that it is deployed, and the project no longer has it.
	Undeclared State = "undeclared"
	// Waiting means that a build or a pod is on its way.
	Waiting State = "waiting"
	// Stalled means that it will not come right by itself.
	Stalled State = "stalled"
	// Failed means that its last release was held or turned back, and Failing that the one which serves fails requests.
	Failed  State = "failed"
	Failing State = "failing"
)

// Problem is one thing that is wrong.
type Problem struct {
	// Reason is one word for programs, such as NoBuilder.
	Reason  string `json:"reason"`
	Message string `json:"message"`
	Fix     string `json:"fix"`
	// Log is that of a failed build.
	Log string `json:"log,omitempty"`

	state State
}

// Options adjust Status.
type Options struct {
	// ProbeArchive, if set, looks for a remote archive, as publish.Probe does.
	ProbeArchive func(context.Context, fission.Remote) (isMissing bool, err error)
	// NeedsController means that the project is rendered for a deployer, with FissionRollouts.
	NeedsController bool
	// IsPushed means that Git has all of the project, so that no advice is to push it.
	IsPushed bool
	// TargetFlags are those that a command of advice needs to reach the same cluster.
	TargetFlags string
}

// Status compares the project with the cluster, and looks for what is known to stall Fission. It only reads.
func (c Cluster) Status(ctx context.Context, opts Options) (Status, error) {
	s, err := c.newSurvey(ctx)
	if err != nil {
		return Status{}, err
	}
	if s.ledgersErr != nil { // a release may have failed
		return Status{}, s.ledgersErr
	}
	e := &examination{
		survey: s, advice: s.chooseAdvice(opts.IsPushed), flags: opts.TargetFlags,
		triggers: map[fission.ID][]fission.Object{}, isCovered: map[fission.ID]bool{},
	}
	if err := e.gather(ctx, opts); err != nil {
		return Status{}, err
	}
	for _, o := range c.Project.Objects {
		for _, id := range o.Targets() {
			if o.Kind().IsTrigger() {
				e.triggers[id] = append(e.triggers[id], o)
			}
		}
	}
	status := Status{Functions: e.functions()}
	status.Problems = append(e.installProblems(ctx, opts.NeedsController), e.otherProblems()...)
	status.Unchecked = e.unchecked
	status.Healthy = len(status.Problems) == 0 &&
		!slices.ContainsFunc(status.Functions, func(fn FunctionStatus) bool { return fn.State != Healthy })
	return status, ctx.Err()
}

func (e *examination) functions() []FunctionStatus {
	all, isDeclared := []FunctionStatus{}, map[fission.ID]bool{}
	for _, r := range e.Project.Rollouts {
		isDeclared[r.ID()] = true
		for _, release := range r.Spec.Releases() {
			all = append(all, e.function(r, release))
		}
	}
	for id, functions := range e.serving {
		if len(functions) > 0 && !isDeclared[id] && e.isOurs(functions[0]) {
			all = append(all, FunctionStatus{
				Name: id.Name, Namespace: id.Namespace, Object: functions[0].Name(), State: Undeclared,
				Problems: []Problem{{Reason: "Undeclared", Fix: e.advice.prune,
					Message: "The function is deployed, and the project no longer declares it."}},
			})
		}
	}
	slices.SortStableFunc(all, func(a, b FunctionStatus) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return all
}

func (e *examination) function(r *api.FissionRollout, release api.Release) FunctionStatus {
	fn, serving := release.Function, e.serving[r.ID()]
	status := FunctionStatus{Name: r.Name, Namespace: fn.Namespace(), Object: fn.Name()}
	phase, ofRollout := e.rolloutProblems(r)
	problems := append(e.namespaceProblems(fn.Namespace()), e.withObstacles(r, ofRollout)...)
	deployed := e.byID[fn.ID()]
	switch {
	case deployed != nil:
		serving = []*kube.Object{e.liveOf(deployed)}
		status.Object = serving[0].Name()
		if ofRollout == nil {
			problems = slices.Concat(problems, e.driftProblems(fn),
				e.copyProblems(rollout.NewRelease(r, release), serving[0]))
		}
	case ofRollout != nil:
	case len(serving) > 0:
		problems = append(problems, Problem{state: Outdated, Reason: "Outdated", Fix: e.advice.deploy,
			Message: "The cluster runs another release than the project renders."})
	default:
		problems = append(problems, Problem{state: Missing, Reason: "Missing", Fix: e.advice.deploy,
			Message: "The function is not deployed."})
	}
	for _, live := range serving {
		problems = slices.Concat(problems, e.podProblems(live), e.trafficProblems(live))
		if u, isKnown := e.usage[live.UID]; isKnown {
			status.Traffic = &Traffic{Requests: u.Answers().Requests, Failed: u.Answers().Failed}
		}
		for _, p := range e.pods[string(live.UID)] {
			status.Restarts += kube.Exits(p)
		}
	}
	for _, id := range fn.Targets() {
		e.isCovered[id] = true
		if deployed != nil && (id.Kind == fission.Package || id.Kind == fission.Environment) {
			problems = append(problems, e.dependencyProblems(id)...)
		}
		if pkg := e.byID[id]; id.Kind == fission.Package && pkg != nil {
			status.Build, problems = pkg.BuildStatus(), append(problems, e.buildProblems(pkg)...)
		}
		problems = append(problems, e.archiveProblems[id]...)
	}
	for _, trigger := range e.triggers[fn.ID()] {
		e.isCovered[trigger.ID()] = true
		status.Triggers = append(status.Triggers, route.Describe(trigger))
		if live := e.byID[trigger.ID()]; live != nil {
			status.Weight = max(status.Weight, node.Number(live.Spec(), "functionref", "functionweights", fn.Name()))
		}
		if deployed != nil && ofRollout == nil {
			problems = append(problems, e.driftProblems(trigger)...)
		}
		problems = append(problems, e.routeProblems(trigger)...)
	}
	status.State, status.Phase, status.Problems = Healthy, phase, problems
	for _, state := range states() {
		if slices.ContainsFunc(problems, func(p Problem) bool { return p.state == state }) {
			status.State = state
		}
	}
	return status
}

// copyProblems compares the Environment that the engine runs a Function on with the one that it would now.
func (e *examination) copyProblems(release rollout.Release, live *kube.Object) []Problem {
	env := e.now.Object(live.Refers(fission.Environment))
	if env == nil || env.Annotation(api.AnnotationCopy) == "" || release.Copy.Node == nil {
		return nil
	}
	if fields := drift.Fields(release.Copy.Renamed(env.Name()), env.Object); len(fields) > 0 {
		return []Problem{{state: Outdated, Reason: "Outdated", Fix: e.advice.deploy,
			Message: fmt.Sprintf("It runs on an Environment that differs from the project's in %s.",
				text.List(fields))}}
	}
	return nil
}

// driftProblems compares one of the project's objects with the cluster's.
func (e *examination) driftProblems(o fission.Object) []Problem {
	deployed := e.byID[o.ID()]
	if deployed == nil {
		return []Problem{{state: Outdated, Reason: "Missing", Message: o.ID().String() + " is not deployed.",
			Fix: e.advice.deploy}}
	}
	if o.Kind() == fission.Package || o.IsEnvironmentCopy() { // its name covers its content
		return nil
	}
	if fields := drift.Fields(o, deployed.Object); len(fields) > 0 {
		return []Problem{{state: Outdated, Reason: "Outdated", Fix: e.advice.deploy,
			Message: fmt.Sprintf("%s differs from the project in %s.", o.ID(), text.List(fields))}}
	}
	return nil
}

func (e *examination) dependencyProblems(id fission.ID) []Problem {
	switch {
	case e.desired[id].Node != nil:
		return e.driftProblems(e.desired[id])
	case e.byID[id] == nil && slices.Contains(e.Project.Namespaces, id.Namespace):
		return []Problem{absent(id)}
	}
	return nil
}

func absent(id fission.ID) Problem {
	return Problem{state: Stalled, Reason: "No" + string(id.Kind), Message: id.String() + " does not exist.",
		Fix: "Declare it in the project, or have its owner deploy it. A preview uses that of its overlay."}
}

// otherProblems must come after functions.
func (e *examination) otherProblems() (problems []Problem) {
	hasFunctions := map[string]bool{}
	for _, o := range e.Project.Objects {
		hasFunctions[o.Namespace()] = hasFunctions[o.Namespace()] || o.Kind() == fission.Function
	}
	for _, namespace := range e.Project.Namespaces {
		if !hasFunctions[namespace] {
			problems = append(problems, e.namespaceProblems(namespace)...)
		}
	}
	for _, o := range e.Project.Objects {
		if id := o.ID(); slices.Contains(fission.Kinds(), o.Kind()) && o.Kind() != fission.Function &&
			!e.isCovered[id] {
			problems = slices.Concat(problems, e.driftProblems(o), e.routeProblems(o), e.archiveProblems[id])
			if pkg := e.byID[id]; pkg != nil && o.Kind() == fission.Package {
				problems = append(problems, e.buildProblems(pkg)...)
			}
		}
	}
	for _, l := range e.now.Objects {
		owner := e.ledgers[collect.RolloutOf(l.Object)]
		if owner != nil && owner.Hold != nil { // a rollback may have brought it back
			continue
		}
		if l.Kind().IsTrigger() && e.byID[l.ID()] != nil && e.isOurs(l) && e.desired[l.ID()].Node == nil {
			problems = append(problems, Problem{Reason: "Undeclared", Fix: e.advice.prune,
				Message: l.ID().String() + " is deployed, and the project no longer declares it."})
		}
	}
	return problems
}

func isFalse(c metav1.Condition) bool { return c.Status == metav1.ConditionFalse }
