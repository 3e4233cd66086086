package status

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fission-krm/fission-krm/internal/cluster/apply"
	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/builderstamp"
	"github.com/fission-krm/fission-krm/internal/fission/freeze"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/fission/route"
	"github.com/fission-krm/fission-krm/internal/fission/runtimes"
	"github.com/fission-krm/fission-krm/internal/support/parallel"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// examination is a survey with all else that can say why a function stalls. It takes a few lists, whatever
// their number.
type examination struct {
	*survey
	advice advice
	// flags are Options.TargetFlags.
	flags string
	usage map[types.UID]*usage
	// deployments and pods have those of Fission's executor and builder manager, by the UID or name of their owner.
	// Each is nil if it could not be listed.
	deployments     map[string][]appsv1.Deployment
	pods            map[string][]corev1.Pod
	routeHolders    map[route.Claim][]*kube.Object
	archiveProblems map[fission.ID][]Problem
	// obstacles has those of each rollout.
	obstacles map[fission.ID][]Problem
	// triggers has the project's, by Function. isCovered has the objects that are reported with a function.
	triggers  map[fission.ID][]fission.Object
	isCovered map[fission.ID]bool
	unchecked []string
}

// ownerOf returns the key of a Deployment or a pod.
func ownerOf(m metav1.ObjectMeta) string {
	if m.Labels["owner"] == "buildermgr" {
		return m.Namespace + "/" + m.Labels["envName"]
	}
	return cmp.Or(m.Labels[kube.LabelFunctionUID], m.Labels["environmentUid"])
}

func (e *examination) builderKey(env fission.ID) string {
	return e.installations.BuilderNamespace(env.Namespace) + "/" + env.Name
}

func (e *examination) gather(ctx context.Context, opts Options) (err error) {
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
	triggers, err := e.Client.List(ctx, []string{""}, fission.HTTPTrigger)
	if apierrors.IsForbidden(err) {
		triggers, err = e.now.Objects, nil
	}
	e.routeHolders = apply.RouteHolders(triggers)
	return cmp.Or(err, e.probeArchives(ctx, opts), e.gatherObstacles(ctx), e.gatherTraffic(ctx))
}

func (e *examination) gatherWorkloads(ctx context.Context) error {
	var namespaces []string
	for _, n := range e.Project.Namespaces {
		namespaces = append(namespaces, e.installations.BuilderNamespace(n), e.installations.FunctionNamespace(n))
	}
	slices.Sort(namespaces)
	e.deployments, e.pods = map[string][]appsv1.Deployment{}, map[string][]corev1.Pod{}
	for _, namespace := range slices.Compact(namespaces) {
		deployments, err := kubeapi.ListAs[appsv1.Deployment](ctx, e.Client, kube.Deployment, namespace, "")
		if err != nil {
			return err
		}
		for _, d := range deployments {
			e.deployments[ownerOf(d.ObjectMeta)] = append(e.deployments[ownerOf(d.ObjectMeta)], d)
		}
		pods, err := e.Client.Pods(ctx, namespace, "")
		if err != nil {
			return err
		}
		for _, p := range pods {
			e.pods[ownerOf(p.ObjectMeta)] = append(e.pods[ownerOf(p.ObjectMeta)], p)
		}
	}
	return nil
}

// probeArchives looks for those that Fission is yet to fetch. A source is not needed once it is built.
func (e *examination) probeArchives(ctx context.Context, opts Options) error {
	packages := slices.DeleteFunc(slices.Clone(e.Project.Objects), func(o fission.Object) bool {
		deployed := e.byID[o.ID()]
		_, isRemote := o.Remote()
		return opts.ProbeArchive == nil || o.Kind() != fission.Package || !isRemote || deployed == nil ||
			o.Role() == fission.Source && deployed.IsBuilt()
	})
	isMissing, errs := make([]bool, len(packages)), make([]error, len(packages))
	remoteOf := func(pkg fission.Object) fission.Remote {
		remote, _ := e.byID[pkg.ID()].Remote()
		return remote
	}
	err := parallel.Limit(kubeapi.Parallelism, len(packages), func(i int) error {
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
	if e.installations.CheckWatched(namespace) == nil {
		return nil
	}
	return []Problem{{state: Stalled, Reason: "NamespaceNotWatched",
		Message: "Fission does not watch the namespace " + namespace + ", so nothing in it is built or served.",
		Fix: "Add it to additionalFissionNamespaces in the values of Fission's Helm chart, or deploy to one of: " +
			text.List(e.installations[0].Watched) + "."}}
}

func (e *examination) buildProblems(pkg *kube.Object) []Problem {
	switch status := pkg.BuildStatus(); {
	case pkg.IsBuilt() || e.namespaceProblems(pkg.Namespace()) != nil:
		return nil
	case status != "running":
		if problem, isStalled := e.builderProblem(pkg.Refers(fission.Environment), status == "failed"); isStalled {
			return []Problem{problem}
		}
	}
	if pkg.BuildStatus() == "failed" {
		return []Problem{{state: Stalled, Reason: "BuildFailed", Message: pkg.ID().String() + " failed to build.",
			Fix: "Correct the source, or change `rebuild` to try again.", Log: pkg.BuildLog()}}
	}
	return []Problem{{state: Waiting, Reason: "Building", Message: "The build has not finished.", Fix: "Wait for it."}}
}

func (e *examination) builderProblem(id fission.ID, hasFailed bool) (_ Problem, isStalled bool) {
	env, builders := e.byID[id], e.deployments[e.builderKey(id)]
	isCurrent := func(d appsv1.Deployment) bool { return d.Labels[kube.LabelBuilderVersion] == env.ResourceVersion }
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
			Fix: "Run `kubectl delete pod -n " +
				cmp.Or(e.installations.Serving(id.Namespace).Namespace, "fission") + " -l svc=buildermgr`."}, true
	}
	return e.troubleOf("BuilderNotStarting", "The builder of "+id.String(), e.builderKey(id))
}

// troubleOf reports the pods of some owners, if none is ready and something has said why.
func (e *examination) troubleOf(reason, subject string, owners ...string) (_ Problem, isStalled bool) {
	var w kube.Workload
	for _, owner := range owners {
		w.Deployments, w.Pods = append(w.Deployments, e.deployments[owner]...), append(w.Pods, e.pods[owner]...)
	}
	trouble := w.Trouble()
	problem := Problem{state: Stalled, Reason: reason, Message: subject + " does not start: " + trouble.Why,
		Fix: fmt.Sprintf("See `kubectl describe pod -n %s %s`.", trouble.Pod.Namespace, trouble.Pod.Name)}
	if trouble.Cure != "" {
		problem = problemOf(rollout.LackOfRoom(trouble))
	} else if trouble.Pod.Name == "" {
		problem.Fix = "Change the pod's settings, or what refuses them."
	}
	return problem, trouble.Why != ""
}

func (e *examination) podProblems(fn *kube.Object) []Problem {
	env, owners := e.now.Object(fn.Refers(fission.Environment)), []string{string(fn.UID)}
	subject := "Its pod"
	if fn.Executor() == fission.Poolmgr && env != nil {
		subject, owners = "The pool of "+env.ID().String(), append(owners, string(env.UID))
	}
	if problem, isStalled := e.troubleOf("PodNotStarting", subject, owners...); isStalled {
		return []Problem{problem}
	}
	hasLostItsCode := func(p corev1.Pod) bool { return kube.Exits(p) > 0 && !kube.IsEnding(p) }
	if env != nil && runtimes.Of(env.Runtime()).ForgetsOnRestart &&
		slices.ContainsFunc(e.pods[string(fn.UID)], hasLostItsCode) {
		return []Problem{{state: Failing, Reason: "Restarted",
			Fix:     "Delete that pod, as the controller does by itself.",
			Message: "One of its pods has restarted, and its runtime then answers 500 without the function's code."}}
	}
	if ready := fn.Condition("Ready"); isFalse(ready) && e.isBuilt(fn) {
		return []Problem{{state: Stalled, Reason: "NotReady",
			Fix:     "Run `fission-krm check`, which shows the pod's log.",
			Message: fmt.Sprintf("Fission says that it is not ready (%s): %s", ready.Reason, ready.Message)}}
	}
	if fn.Executor() == fission.Poolmgr || e.deployments == nil || e.namespaceProblems(fn.Namespace()) != nil {
		return nil
	}
	available := 0
	for _, d := range e.deployments[string(fn.UID)] {
		available += int(d.Status.AvailableReplicas)
		if isFrozen(fn, env, d) {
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

func (e *examination) isBuilt(fn *kube.Object) bool {
	return !slices.ContainsFunc(fn.Targets(), func(id fission.ID) bool {
		return id.Kind == fission.Package && (e.byID[id] == nil || !e.byID[id].IsBuilt())
	})
}

func isFrozen(fn, env *kube.Object, d appsv1.Deployment) bool {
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
		verdict = deployed.RouteVerdict()
	}
	for _, wanted := range route.Claims(trigger) {
		for _, holder := range e.routeHolders[wanted] {
			isSameRouter := e.installations.Router(holder.Namespace()) ==
				e.installations.Router(trigger.Namespace())
			if holder.ID() != trigger.ID() && isSameRouter && (isFalse(verdict) || !e.isOurs(holder)) {
				return []Problem{{state: Stalled, Reason: "RouteConflict",
					Message: fmt.Sprintf("The router serves %s for %s, which had it first.", wanted, holder.ID()),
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
