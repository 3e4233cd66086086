package simulation_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/judge"
	"github.com/fission-krm/fission-krm/internal/engine/probe"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// This file is Fission. Each comment names the test of `make stack` that shows the same of the real one.

// router has the routes, a moment after the API server. Its clients call each of them at a steady rate.
type router struct {
	seen    objects
	updates watch
	routes  []route
	counters
	// lastRouted is when each Function last had a route.
	lastRouted map[types.UID]time.Time
	// The images of a function cannot be pulled until its time.
	unpullableUntil map[string]time.Time
	// nextBuildLogs make the next builds fail.
	nextBuildLogs []string
	// watched has the Function that each watch calls.
	watched map[types.UID]fission.ID
	// obstacle is in the way of each queue, and queuesCalls is rollout.Platform.QueuesCalls.
	obstacle    *rollout.Obstacle
	queuesCalls bool
	// standInsWinDraws is the worst luck that a trial can have on an older router.
	standInsWinDraws bool
}

// route is one of a trigger's routes that is served.
type route struct {
	name    string
	counted judge.Route
	shares  []share
}

type share struct {
	function *stored
	percent  int
}

func triggerOf(o *stored) trigger {
	spec := o.Spec()
	t := trigger{
		kind: o.id.Kind, name: o.id.Name,
		address: cmp.Or(o.Annotation("job"), node.Text(spec, "relativeurl"), node.Text(spec, "cron"),
			node.Text(spec, "topic"), node.Text(spec, "type")),
	}
	for _, method := range node.Items(spec, "methods") {
		t.methods = strings.TrimSpace(t.methods + " " + method.Value)
	}
	return t
}

// sharesOf is nil if one of the Functions is missing, as the router then drops the trigger
// (TestWhatServesIsRepairedWhileARolloutHasFailed).
func sharesOf(all objects, trigger *stored) (shares []share) {
	for _, id := range functionsOf(trigger) {
		if all.get(id) == nil {
			return nil
		}
		weight := node.Number(trigger.Spec(), "functionref", "functionweights", id.Name)
		shares = append(shares, share{all.get(id), cmp.Or(weight, 100)})
	}
	return shares
}

func functionsOf(trigger *stored) []fission.ID {
	return slices.DeleteFunc(trigger.Targets(), func(id fission.ID) bool { return id.Kind != fission.Function })
}

func codeOf(fn *stored) code { return code(node.Text(fn.Spec(), "package", "functionName")) }

// runFission reacts to a change.
func (w *world) runFission(id fission.ID, before, after *stored) {
	isNew := before == nil && after != nil
	switch {
	case id.Kind == fission.Package && after != nil && !after.IsBuilt() && after.BuildStatus() != "failed":
		w.after(w.between(id.Name, 10*time.Millisecond, w.longestBuild), func() { w.build(id) })
	case id.Kind == fission.Function && isNew && w.addsFinalizers():
		// The executor writes it back whole (TestFissionsOwnWritesAreNoChange).
		w.after(w.between(id.Name, time.Millisecond, 20*time.Millisecond), func() {
			w.patch(id, fields{"spec": fields{"onceOnly": false}})
		})
	case id.Kind == fission.Function && !isNew && (after == nil ||
		after.Generation > before.Generation && (before.Generation > 1 || !w.addsFinalizers())):
		w.remove(nil, idOf(kube.Pod, string(before.UID)))
	}
	w.runQueues(id, before, after)
	isRouted := id.Kind == fission.Function || id.Kind.IsTrigger()
	if isRouted && (before == nil || after == nil || before.Generation != after.Generation) {
		w.updates.deliver(w, w.between("router", time.Millisecond, w.longestRouterLag), func() {
			if id.Kind == fission.WatchTrigger && after != nil && (isNew || w.followsWatchUpdates()) {
				w.watched[after.UID] = after.Refers(fission.Function)
			}
			w.seen.set(id, after)
			w.reroute()
		})
	}
}

func (w *world) build(id fission.ID) {
	status := fields{"buildstatus": "succeeded"}
	if pkg := w.live.get(id); pkg != nil && code(node.Text(pkg.Spec(), "buildcmd")).is(unbuildable) {
		status = fields{"buildstatus": "failed", "buildlog": "SyntaxError"}
	}
	if logs := w.nextBuildLogs; len(logs) > 0 {
		status, w.nextBuildLogs = fields{"buildstatus": "failed", "buildlog": logs[0]}, logs[1:]
	}
	w.patch(id, fields{"status": status})
}

// reroute gives each method of a path to its oldest trigger. One that has lost any serves the rest, and is told so
// only if it has lost to the oldest of the whole path (TestRoutesChangeHands, TestOneMethodOfAPathChangesHands).
func (w *world) reroute() {
	w.count()
	triggers := w.seen.list(fission.TriggerKinds()...)
	slices.SortStableFunc(triggers, func(a, b *stored) int { return a.Created.Compare(b.Created) })
	if !w.rulesOnRoutes() {
		slices.SortFunc(triggers, func(a, b *stored) int { return cmp.Compare(w.lotOf(a), w.lotOf(b)) })
	}
	w.routes = nil
	oldestOfPath := map[string]trigger{}
	for _, trigger := range triggers {
		t, shares, refusal := triggerOf(trigger), sharesOf(w.seen, trigger), ""
		if t.kind == fission.QueueTrigger || t.kind == fission.WatchTrigger {
			if shares = nil; w.seen.get(w.calleeOf(trigger)) != nil {
				shares = []share{{w.seen.get(w.calleeOf(trigger)), 100}}
			}
		}
		for _, name := range t.routes() {
			switch {
			case shares == nil:
				refusal = "FunctionNotFound"
			case node.Get(trigger.Spec(), "corsConfig") != nil:
				refusal = "InvalidCorsConfig"
			case isRoute(t) && (t.address == takenPath || w.isServed(name)):
				if t.address == takenPath || slices.Contains(oldestOfPath[t.address].routes(), name) {
					refusal = "RouteConflict"
				}
			default:
				oldestOfPath[t.address] = cmp.Or(oldestOfPath[t.address], t)
				w.routes = append(w.routes, route{name, countedAs(t, name), shares})
				for _, s := range shares {
					w.startPod(s.function)
				}
			}
		}
		live, status := w.live.get(trigger.id), map[bool]string{true: "True", false: "False"}[refusal == "" || !w.rulesOnRoutes()]
		isCurrent := live != nil && live.UID == trigger.UID && live.Generation == trigger.Generation
		if isCurrent && trigger.id.Kind == fission.HTTPTrigger && string(live.RouteVerdict().Status) != status {
			w.patch(trigger.id, fields{"status": fields{"conditions": []any{fields{
				"type": "RouteAdmitted", "status": status, "reason": refusal, "observedGeneration": trigger.Generation,
			}}}})
		}
	}
	w.checkRoutes()
}

// calleeOf returns the Function that a queue's or a watch's events go to, whatever its trigger says.
func (w *world) calleeOf(trigger *stored) fission.ID {
	if trigger.id.Kind == fission.WatchTrigger {
		return w.watched[trigger.UID]
	}
	return w.consumerOf(trigger.id.Name)
}

func (w *world) isServed(name string) bool {
	return slices.ContainsFunc(w.routes, func(r route) bool { return r.name == name })
}

// prober is what the engine learns from pods and routers.
type prober struct{ *process }

func (prober) Reach(context.Context, *api.FissionRollout) error { return nil }
func (prober) HasGivenUp(context.Context, corev1.Pod) bool      { return false }

func (prober) ReadLog(context.Context, []corev1.Pod) string { return "Traceback\nKeyError: 'total'" }

// Check loads a Function in a pod (TestEachFaultIsHeldBack).
func (p prober) Check(
	ctx context.Context, r *api.FissionRollout, request rollout.Probe, _ func(api.Phase, string),
) (found rollout.Finding, keepWarm func(), _ error) {
	w := p.w
	if err := kubeapi.Sleep(ctx, w.between(request.Function.Name(), 100*time.Millisecond, 2*time.Second)); err != nil {
		return found, nil, err
	}
	w.Lock()
	defer w.Unlock()
	fn := w.live.get(request.Function.ID())
	switch {
	case fn == nil || fn.UID != request.UID || p.isDead:
		return found, nil, errors.New("the Function is gone")
	case time.Now().Before(w.unpullableUntil[r.Name]):
		return found, nil, &probe.Error{Cause: "the image cannot be pulled", IsTransient: true}
	case codeOf(fn).is(unloadable):
		return found, nil, &probe.Error{Cause: "its code does not load"}
	}
	for _, id := range fn.Targets() {
		if needed := w.live.get(id); needed == nil || id.Kind == fission.Package && !needed.IsBuilt() {
			return found, nil, &probe.Error{Cause: fmt.Sprint(id, " is missing"), IsTransient: true}
		}
	}
	if !request.OnlyWarms {
		w.hasPassed[checked{fn.UID, codeOf(fn)}] = true
	}
	w.startPod(fn)
	found.Image = fmt.Sprint("runtime@", fn.UID)
	return found, func() {}, nil
}

func (w *world) startPod(fn *stored) {
	id := idOf(kube.Pod, string(fn.UID))
	if live := w.live.get(fn.id); w.live.get(id) == nil && live != nil && live.UID == fn.UID {
		w.put(nil, id, fields{
			"apiVersion": "v1", "kind": "Pod",
			"metadata": fields{"name": id.Name, "namespace": namespace, "labels": fields{kube.LabelFunctionUID: id.Name}},
			"status":   fields{"containerStatuses": []any{fields{"name": "runtime", "ready": true}}},
		})
	}
}

// runs describes what a live Function runs, as function.release does for a project's.
func (w *world) runs(fn *stored) string {
	image := "no Environment"
	if env := w.live.get(fn.Refers(fission.Environment)); env != nil {
		image = node.Text(env.Spec(), "runtime", "image")
	}
	return describeRelease(codeOf(fn), node.Number(fn.Spec(), "concurrency"), fn.Refers(fission.Secret).Name, image)
}

func describeRelease(c code, maxScale int, secret, image string) string {
	return strings.TrimSpace(fmt.Sprintf("%s x%d on %s %s", c, maxScale, image, secret))
}
