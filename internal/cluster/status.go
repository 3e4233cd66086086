package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/drift"
	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/text"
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

// StatusOptions adjust Status.
type StatusOptions struct {
	// ProbeArchive, if set, looks for a remote archive, as publish.Probe does.
	ProbeArchive func(context.Context, fission.Remote) (isMissing bool, err error)
}

// Status compares a project with the cluster, and looks for what is known to stall Fission. It only reads.
func (c *Client) Status(ctx context.Context, objects []fission.Object, opts StatusOptions) (Status, error) {
	s, err := c.newSurvey(ctx, objects)
	if err != nil {
		return Status{}, err
	}
	e := &examination{survey: s, triggers: map[fission.ID][]fission.Object{}, isCovered: map[fission.ID]bool{}}
	if err := e.gather(ctx, opts); err != nil {
		return Status{}, err
	}
	for _, o := range s.objects {
		for _, id := range targets(o) {
			if o.Kind().IsTrigger() {
				e.triggers[id] = append(e.triggers[id], o)
			}
		}
	}
	status := Status{Functions: e.functions(), Problems: e.otherProblems(), Unchecked: e.unchecked}
	status.Healthy = len(status.Problems) == 0 &&
		!slices.ContainsFunc(status.Functions, func(fn FunctionStatus) bool { return fn.State != Healthy })
	return status, ctx.Err()
}

func (e *examination) functions() []FunctionStatus {
	all, serving, isDeclared := []FunctionStatus{}, e.serving(), map[series]bool{}
	for _, fn := range e.objects {
		if name := seriesOf(&live{Object: fn}); fn.Kind() == fission.Function {
			all, isDeclared[name] = append(all, e.function(fn, serving[name])), true
		}
	}
	for name, functions := range serving {
		if fn := functions[0]; !isDeclared[name] && e.desired[fn.id()].Node == nil {
			all = append(all, FunctionStatus{
				Name: fn.StableName(), Namespace: fn.Namespace(), Object: fn.Name(), State: Undeclared,
				Problems: []Problem{{Reason: "Undeclared", Fix: pruneFix,
					Message: "The function is deployed, and the project no longer declares it."}},
			})
		}
	}
	slices.SortStableFunc(all, func(a, b FunctionStatus) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return all
}

const (
	deployFix = "Run `fission-krm apply`, or push and wait for Flux or Argo CD. `fission-krm diff --against cluster` " +
		"shows what will change."
	pruneFix = "Run `fission-krm apply --prune`, or let Flux or Argo CD prune it."
)

func (e *examination) function(fn fission.Object, serving []*live) FunctionStatus {
	status := FunctionStatus{Name: fn.StableName(), Namespace: fn.Namespace(), Object: fn.Name()}
	problems := e.namespaceProblems(fn.Namespace())
	switch deployed := e.byID[fn.ID()]; {
	case deployed != nil:
		problems = slices.Concat(problems, e.driftProblems(fn), e.podProblems(deployed))
	case len(serving) > 0:
		problems = append(problems, Problem{state: Outdated, Reason: "Outdated", Fix: deployFix,
			Message: "The cluster runs another release than the project renders."})
	default:
		problems = append(problems, Problem{state: Missing, Reason: "Missing", Fix: deployFix,
			Message: "The function is not deployed."})
	}
	isDeployed := e.byID[fn.ID()] != nil
	for _, id := range targets(fn) {
		if e.isCovered[id] = true; isDeployed && (id.Kind == fission.Package || id.Kind == fission.Environment) {
			problems = append(problems, e.dependencyProblems(id)...)
		}
		if pkg := e.byID[id]; id.Kind == fission.Package && pkg != nil {
			status.Build, problems = pkg.buildStatus(), append(problems, e.buildProblems(pkg)...)
		}
		problems = append(problems, e.archiveProblems[id]...)
	}
	for _, trigger := range e.triggers[fn.ID()] {
		e.isCovered[trigger.ID()] = true
		status.Triggers = append(status.Triggers, describeTrigger(trigger))
		status.Weight = max(status.Weight, node.Number(trigger.Spec(), "functionref", "functionweights", fn.Name()))
		if isDeployed {
			problems = append(problems, e.driftProblems(trigger)...)
		}
		problems = append(problems, e.routeProblems(trigger)...)
	}
	status.State, status.Problems = Healthy, problems
	for _, state := range []State{Outdated, Missing, Waiting, Stalled} {
		if slices.ContainsFunc(problems, func(p Problem) bool { return p.state == state }) {
			status.State = state
		}
	}
	return status
}

func describeTrigger(trigger fission.Object) string {
	switch spec := trigger.Spec(); trigger.Kind() {
	case fission.HTTPTrigger:
		methods := strings.Fields(node.Text(spec, "method"))
		for _, method := range node.Items(spec, "methods") {
			methods = append(methods, method.Value)
		}
		path := node.Text(spec, "relativeurl")
		if prefix := node.Text(spec, "prefix"); prefix != "" {
			path = prefix + "*"
		}
		return strings.Join(methods, ",") + " " + node.Text(spec, "host") + path
	case fission.TimeTrigger:
		return "cron " + node.Text(spec, "cron")
	case fission.QueueTrigger:
		return "queue " + node.Text(spec, "topic")
	default:
		return "watch " + node.Text(spec, "type")
	}
}

// driftProblems compares one of the project's objects with the cluster's.
func (e *examination) driftProblems(o fission.Object) []Problem {
	deployed := e.byID[o.ID()]
	if deployed == nil {
		return []Problem{{state: Outdated, Reason: "Missing", Message: o.ID().String() + " is not deployed.",
			Fix: deployFix}}
	}
	if o.Kind() == fission.Package { // its name covers its content
		return nil
	}
	if fields := drift.Fields(o, deployed.Object); len(fields) > 0 {
		return []Problem{{state: Outdated, Reason: "Outdated", Fix: deployFix,
			Message: fmt.Sprintf("%s differs from the project in %s.", o.ID(), text.List(fields))}}
	}
	return nil
}

func (e *examination) dependencyProblems(id fission.ID) []Problem {
	switch {
	case e.desired[id].Node != nil:
		return e.driftProblems(e.desired[id])
	case e.byID[id] == nil && slices.Contains(fissionNamespaces(e.objects), id.Namespace):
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
	for _, o := range e.objects {
		hasFunctions[o.Namespace()] = hasFunctions[o.Namespace()] || o.Kind() == fission.Function
	}
	for _, namespace := range fissionNamespaces(e.objects) {
		if !hasFunctions[namespace] {
			problems = append(problems, e.namespaceProblems(namespace)...)
		}
	}
	for _, o := range e.objects {
		if id := o.ID(); slices.Contains(fission.Kinds(), o.Kind()) && o.Kind() != fission.Function &&
			!e.isCovered[id] {
			problems = slices.Concat(problems, e.driftProblems(o), e.routeProblems(o), e.archiveProblems[id])
			if pkg := e.byID[id]; pkg != nil && o.Kind() == fission.Package {
				problems = append(problems, e.buildProblems(pkg)...)
			}
		}
	}
	for _, l := range e.all {
		if l.Kind().IsTrigger() && e.isOurs(l) && e.desired[l.id()].Node == nil {
			problems = append(problems, Problem{Reason: "Undeclared", Fix: pruneFix,
				Message: l.id().String() + " is deployed, and the project no longer declares it."})
		}
	}
	return problems
}

func isFalse(c metav1.Condition) bool { return c.Status == metav1.ConditionFalse }
