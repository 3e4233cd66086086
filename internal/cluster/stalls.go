package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/builderstamp"
	"github.com/fission-krm/fission-krm/internal/fission/freeze"
	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/parallel"
	"github.com/fission-krm/fission-krm/internal/text"
)

// examination is a survey with all else that can say why a function stalls. It takes a few lists, whatever
// their number.
type examination struct {
	*survey
	installations installations
	// deployments and pods have those of Fission's executor and builder manager, by the UID or name of their owner.
	// Each is nil if it could not be listed.
	deployments     map[string][]deployment
	pods            map[string][]pod
	routeHolders    map[route][]*live
	archiveProblems map[fission.ID][]Problem
	// triggers has the project's, by Function. isCovered has the objects that are reported with a function.
	triggers  map[fission.ID][]fission.Object
	isCovered map[fission.ID]bool
	unchecked []string
}

// deployment is the part of a Deployment that says whose it is, and whether it serves.
type deployment struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Selector metav1.LabelSelector `json:"selector"`
	} `json:"spec"`
	Status struct {
		AvailableReplicas int `json:"availableReplicas"`
	} `json:"status"`
}

// ownerOf returns the key of a Deployment or a pod.
func ownerOf(m metav1.ObjectMeta) string {
	if m.Labels["owner"] == "buildermgr" {
		return m.Namespace + "/" + m.Labels["envName"]
	}
	return cmp.Or(m.Labels[labelFunctionUID], m.Labels["environmentUid"])
}

func (e *examination) builderKey(env fission.ID) string {
	return e.installations.builderNamespace(env.Namespace) + "/" + env.Name
}

func (e *examination) gather(ctx context.Context, opts StatusOptions) (err error) {
	if e.installations, err = e.findInstallations(ctx); err != nil {
		return err
	}
	if len(e.installations) == 0 {
		e.unchecked = append(e.unchecked, "whether Fission watches the namespace, as its executor was not found; "+
			"that needs the right to list Deployments in all namespaces")
	}
	if err := e.gatherWorkloads(ctx); apierrors.IsForbidden(err) {
		e.deployments, e.pods = nil, nil
		e.unchecked = append(e.unchecked, "builders, pods and frozen Functions; that needs the right to list "+
			"Deployments and pods")
	} else if err != nil {
		return err
	}
	triggers, err := e.read(ctx, []string{""}, fission.HTTPTrigger)
	if apierrors.IsForbidden(err) {
		triggers, err = e.all, nil
	}
	e.routeHolders = map[route][]*live{}
	for _, trigger := range triggers {
		if trigger.condition(conditionAdmitted).Status == metav1.ConditionTrue && !trigger.isTerminating() {
			for _, taken := range routesOf(trigger.Object) {
				e.routeHolders[taken] = append(e.routeHolders[taken], trigger)
			}
		}
	}
	return cmp.Or(err, e.probeArchives(ctx, opts))
}

func (e *examination) gatherWorkloads(ctx context.Context) error {
	var namespaces []string
	for _, n := range fissionNamespaces(e.objects) {
		namespaces = append(namespaces, e.installations.builderNamespace(n), e.installations.functionNamespace(n))
	}
	slices.Sort(namespaces)
	e.deployments, e.pods = map[string][]deployment{}, map[string][]pod{}
	for _, namespace := range slices.Compact(namespaces) {
		deployments, err := listAs[deployment](ctx, e.Client, "apps/v1", "Deployment", namespace, "")
		if err != nil {
			return err
		}
		for _, d := range deployments {
			e.deployments[ownerOf(d.Metadata)] = append(e.deployments[ownerOf(d.Metadata)], d)
		}
		pods, err := listAs[pod](ctx, e.Client, "v1", "Pod", namespace, "")
		if err != nil {
			return err
		}
		for _, p := range pods {
			e.pods[ownerOf(p.Metadata)] = append(e.pods[ownerOf(p.Metadata)], p)
		}
	}
	return nil
}

// probeArchives looks for those that Fission is yet to fetch. A source is not needed once it is built.
func (e *examination) probeArchives(ctx context.Context, opts StatusOptions) error {
	packages := slices.DeleteFunc(slices.Clone(e.objects), func(o fission.Object) bool {
		deployed := e.byID[o.ID()]
		_, isRemote := o.Remote()
		return opts.ProbeArchive == nil || o.Kind() != fission.Package || !isRemote || deployed == nil ||
			o.Role() == fission.Source && deployed.isBuilt()
	})
	isMissing, errs := make([]bool, len(packages)), make([]error, len(packages))
	remoteOf := func(pkg fission.Object) fission.Remote {
		remote, _ := e.byID[pkg.ID()].Remote()
		return remote
	}
	err := parallel.Limit(requests, len(packages), func(i int) error {
		if remote := remoteOf(packages[i]); remote != (fission.Remote{}) {
			isMissing[i], errs[i] = opts.ProbeArchive(ctx, remote)
		}
		return nil
	})
	e.archiveProblems = map[fission.ID][]Problem{}
	for i, pkg := range packages {
		if isMissing[i] {
			e.archiveProblems[pkg.ID()] = []Problem{{state: Stalled, Reason: "MissingArchive",
				Message: fmt.Sprintf("The archive of %s is not at %s (%v), so no new pod or build can start.",
					pkg, remoteOf(pkg), errs[i]),
				Fix: "Run `fission-krm publish`. For a lock, do that for the overlay that it was promoted from, " +
					"at the commit that the lock records."}}
		} else if errs[i] != nil {
			e.unchecked = append(e.unchecked, fmt.Sprintf("the archive of %s: %v", pkg, errs[i]))
		}
	}
	return err
}

func (e *examination) namespaceProblems(namespace string) []Problem {
	if e.installations.checkWatched([]string{namespace}) == nil {
		return nil
	}
	return []Problem{{state: Stalled, Reason: "NamespaceNotWatched",
		Message: "Fission does not watch the namespace " + namespace + ", so nothing in it is built or served.",
		Fix: "Add it to additionalFissionNamespaces in the values of Fission's Helm chart, or deploy to one of: " +
			text.List(e.installations[0].watched) + "."}}
}

func (e *examination) buildProblems(pkg *live) []Problem {
	switch status := pkg.buildStatus(); {
	case pkg.isBuilt() || e.namespaceProblems(pkg.Namespace()) != nil:
		return nil
	case status != "running":
		if problem, isStalled := e.builderProblem(environmentOf(pkg.Object), status == "failed"); isStalled {
			return []Problem{problem}
		}
	}
	if pkg.buildStatus() == "failed" {
		return []Problem{{state: Stalled, Reason: "BuildFailed", Message: pkg.id().String() + " failed to build.",
			Fix: "Correct the source, or change `rebuild` to try again.", Log: pkg.buildLog()}}
	}
	return []Problem{{state: Waiting, Reason: "Building", Message: "The build has not finished.", Fix: "Wait for it."}}
}

func (e *examination) builderProblem(id fission.ID, hasFailed bool) (_ Problem, isStalled bool) {
	env, builders := e.byID[id], e.deployments[e.builderKey(id)]
	isCurrent := func(d deployment) bool { return d.Metadata.Labels[labelBuilderVersion] == env.resourceVersion }
	switch {
	case env == nil:
		return absent(id), !hasFailed
	case !builderstamp.HasBuilder(env.Object):
		return Problem{state: Stalled, Reason: "NoBuilder",
			Message: id.String() + " has no builder, so source on it is never built.",
			Fix: "Give the Environment a builder image and version 3, or use `deployment` for code that is ready " +
				"to run.",
		}, true
	case hasFailed:
		return Problem{}, false
	case len(builders) > 0 && !slices.ContainsFunc(builders, isCurrent):
		return Problem{state: Stalled, Reason: "NoBuilder",
			Message: id.String() + " has lost its builder, as its labels or annotations changed after Fission made " +
				"that.",
			Fix: "Run `" + e.installations.repairCommand(id) + "`."}, true
	}
	return troubleOf("BuilderNotStarting", "The builder of "+id.String(), e.pods[e.builderKey(id)])
}

// troubleOf reports pods of which none is ready, and one has said why.
func troubleOf(reason, subject string, pods []pod) (_ Problem, isStalled bool) {
	for _, p := range pods {
		if why, _ := p.trouble(); why != "" && !p.isEnding() && !slices.ContainsFunc(pods, pod.isReady) {
			return Problem{state: Stalled, Reason: reason, Message: subject + " does not start: " + why,
				Fix: fmt.Sprintf("See `kubectl describe pod -n %s %s`.", p.Metadata.Namespace, p.Metadata.Name)}, true
		}
	}
	return Problem{}, false
}

func (e *examination) podProblems(fn *live) []Problem {
	env, pods := e.byID[environmentOf(fn.Object)], e.pods[string(fn.uid)]
	subject := "Its pod"
	if fn.Executor() == fission.Poolmgr && env != nil {
		subject, pods = "The pool of "+env.id().String(), slices.Concat(pods, e.pods[string(env.uid)])
	}
	if problem, isStalled := troubleOf("PodNotStarting", subject, pods); isStalled {
		return []Problem{problem}
	}
	if ready := fn.condition("Ready"); isFalse(ready) && e.isBuilt(fn) {
		return []Problem{{state: Stalled, Reason: "NotReady",
			Fix:     "Run `fission-krm check`, which shows the pod's log.",
			Message: fmt.Sprintf("Fission says that it is not ready (%s): %s", ready.Reason, ready.Message)}}
	}
	if fn.Executor() == fission.Poolmgr || e.deployments == nil || e.namespaceProblems(fn.Namespace()) != nil {
		return nil
	}
	available := 0
	for _, d := range e.deployments[string(fn.uid)] {
		if available += d.Status.AvailableReplicas; isFrozen(fn, env, d) {
			return []Problem{{state: Stalled, Reason: "Frozen",
				Message: "It is frozen: its labels or its Environment changed after Fission made its Deployment, " +
					"so Fission ignores every update and keeps the old pods.",
				Fix: "Give it a new name, as `naming: hashed` does, or undo that change."}}
		}
	}
	if minScale, _ := fn.Scale(); minScale > 0 && available == 0 && e.isBuilt(fn) {
		return []Problem{{state: Waiting, Reason: "NoPod", Message: "None of its pods is ready.",
			Fix: "Wait for one. If none comes, run `fission-krm check`, which shows the pod's log."}}
	}
	return nil
}

func (e *examination) isBuilt(fn *live) bool {
	return !slices.ContainsFunc(targets(fn.Object), func(id fission.ID) bool {
		return id.Kind == fission.Package && (e.byID[id] == nil || !e.byID[id].isBuilt())
	})
}

func isFrozen(fn, env *live, d deployment) bool {
	now := freeze.Release{Function: fn.Object}
	if env != nil {
		now.Environment = env.Object
	}
	return freeze.Has(now, d.Spec.Selector.MatchLabels)
}

func (e *examination) routeProblems(trigger fission.Object) []Problem {
	if trigger.Kind() != fission.HTTPTrigger {
		return nil
	}
	var verdict metav1.Condition
	if deployed := e.byID[trigger.ID()]; deployed != nil {
		verdict = deployed.condition(conditionAdmitted)
	}
	for _, wanted := range routesOf(trigger) {
		for _, holder := range e.routeHolders[wanted] {
			isSameRouter := e.installations.serving(holder.Namespace()).namespace ==
				e.installations.serving(trigger.Namespace()).namespace
			if holder.id() != trigger.ID() && isSameRouter && (isFalse(verdict) || !e.isOurs(holder)) {
				return []Problem{{state: Stalled, Reason: "RouteConflict",
					Message: fmt.Sprintf("The router serves %s for %s, which had it first.", wanted, holder.id()),
					Fix: "Change the path, host or methods of one of them. An overlay can move all its routes, " +
						`with triggers: {"*": {http: {pathPrefix: /dev}}}.`}}
			}
		}
	}
	if !isFalse(verdict) {
		return nil
	}
	return []Problem{{state: Stalled, Reason: verdict.Reason, Fix: "Correct the trigger, or deploy what it names.",
		Message: fmt.Sprintf("The router refuses %s: %s", trigger.ID(), verdict.Message)}}
}

// buildLog undoes Fission's storing of line breaks as \n.
func (l *live) buildLog() string {
	return strings.TrimRight(strings.ReplaceAll(node.Text(l.Node, "status", "buildlog"), `\n`, "\n"), "\n")
}
