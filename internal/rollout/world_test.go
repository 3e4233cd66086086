package rollout_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/rollout"
	"github.com/fission-krm/fission-krm/internal/rollout/api"
	"github.com/fission-krm/fission-krm/internal/rollout/fold"
	"github.com/fission-krm/fission-krm/internal/rollout/judge"
)

// code is what a release does. Its first word says how.
type code string

const (
	doesNotBuild  code = "unbuildable"
	doesNotLoad   code = "unloadable"
	failsRequests code = "failing"
)

// project is what a test pushes.
type project struct {
	code     code
	maxScale int
	isStable bool
	settings string
	// route is the name of the HTTPTrigger, and path its URL. The router refuses takenPath.
	route, path string
}

const takenPath = "/taken"

const manifests = `
{apiVersion: fission.io/v1, kind: Environment, metadata: {name: python, namespace: shop},
  spec: {version: 3, runtime: {image: python-env}}}
---
apiVersion: fission.io/v1
kind: Function
metadata:
  name: %[1]s
  namespace: shop
  annotations: {fission-krm.dev/name: orders, fission-krm.dev/generator: shop, fission-krm.dev/hash: %[2]q,
    fission-krm.dev/rollout-settings: '{%[5]s}'}
spec: {environment: {name: python}, package: {packageref: {name: %[3]s}}, concurrency: %[4]d}
---
{apiVersion: fission.io/v1, kind: HTTPTrigger, metadata: {name: %[6]s, namespace: shop},
  spec: {relativeurl: %[7]s, methods: [GET], functionref: {type: name, name: %[1]s}}}
---
{apiVersion: fission.io/v1, kind: TimeTrigger, metadata: {name: orders, namespace: shop},
  spec: {cron: "@daily", functionref: {type: name, name: %[1]s}}}
`

// world is a cluster with no clock of its own. It fails the test on any write that could hurt a request.
type world struct {
	t       require.TestingT
	now     time.Time
	wanted  *api.FissionRollout
	others  map[string]*api.FissionRollout
	objects map[fission.ID]*kube.Object
	probes  map[rollout.ProbeKey]rollout.Progress
	// hasPassed holds each UID and generation that a probe has found good, and lastRouted when each name had traffic.
	hasPassed  map[string]bool
	lastRouted map[string]time.Time
	unroutedAt time.Time
	counters   judge.Counters
	// requests is how many come with each step. failed counts those that have.
	requests, failed int64
	isRouterSilent   bool
	writes           int
	phases           []api.Phase
}

func newWorld(t require.TestingT, first project) *world {
	w := &world{
		t: t, now: time.Unix(1e9, 0), objects: map[fission.ID]*kube.Object{}, hasPassed: map[string]bool{},
		lastRouted: map[string]time.Time{}, counters: judge.Counters{}, requests: 10,
	}
	w.push(first)
	w.settle()
	return w
}

func (w *world) push(p project) {
	hash := api.Digest(string(p.code))
	name, pkg := "orders-"+hash, "orders-"+hash
	if p.isStable {
		name, hash = "orders", ""
	}
	docs, err := node.Parse(fmt.Appendf(nil, manifests, name, hash, pkg, p.maxScale, p.settings,
		cmp.Or(p.route, "orders"), cmp.Or(p.path, "/orders")))
	require.NoError(w.t, err)
	var objects []fission.Object
	for _, doc := range docs {
		objects = append(objects, fission.Object{Node: doc})
	}
	next := fold.Fold(objects, fold.Options{}).Rollouts[0]
	if w.wanted != nil {
		next.Status = w.wanted.Status
	}
	w.wanted, w.phases = next, nil
	o := fission.New(fission.APIVersion, string(fission.Package), "shop", pkg,
		node.Map(node.S("buildcmd", string(p.code))))
	o.SetAnnotation(fission.AnnotationName, "orders")
	node.SetText(o.Node, map[bool]string{true: "failed", false: "succeeded"}[p.code == doesNotBuild], "status", "buildstatus")
	if w.objects[o.ID()] == nil {
		w.store(o, nil)
	}
}

func (w *world) store(o fission.Object, earlier *kube.Object) {
	w.writes++
	stored := &kube.Object{Object: o.Clone(), UID: types.UID(strconv.Itoa(w.writes)), Generation: 2, Created: w.now}
	if earlier != nil {
		stored.UID, stored.Generation, stored.Created = earlier.UID, earlier.Generation+1, earlier.Created
	}
	stored.ResourceVersion = strconv.Itoa(w.writes)
	status := map[bool]string{false: "True", true: "False"}[node.Text(o.Spec(), "relativeurl") == takenPath]
	admitted := node.Map(node.S("type", "RouteAdmitted"), node.S("status", status),
		node.F("observedGeneration", node.Int(int(stored.Generation))))
	node.Set(stored.Node, node.List(admitted), "status", "conditions")
	w.objects[o.ID()] = stored
}

func (w *world) ofKind(kinds ...fission.Kind) []*kube.Object {
	all := slices.SortedFunc(maps.Values(w.objects), kube.NewestFirst)
	return slices.DeleteFunc(all, func(o *kube.Object) bool { return !slices.Contains(kinds, o.Kind()) })
}

func (w *world) codeOf(fn *kube.Object) code {
	return code(node.Text(w.objects[fn.Refers(fission.Package)].Spec(), "buildcmd"))
}

// routed returns the Functions that any trigger names.
func (w *world) routed() (functions []*kube.Object) {
	for _, trigger := range w.ofKind(fission.TriggerKinds()...) {
		for _, id := range trigger.Targets() {
			require.NotNil(w.t, w.objects[id], "%s names %s, which does not exist", trigger.ID(), id)
			if !slices.Contains(functions, w.objects[id]) {
				functions = append(functions, w.objects[id])
			}
		}
	}
	return functions
}

func version(fn *kube.Object) string { return fmt.Sprint(fn.UID, "/", fn.Generation) }

func (w *world) checkPromises() {
	for _, fn := range w.routed() {
		require.True(w.t, w.hasPassed[version(fn)], "%s has traffic, and has not passed", fn.Name())
		w.lastRouted[fn.Name()] = w.now
	}
	for _, fn := range w.ofKind(fission.Function) {
		for _, id := range fn.Targets() {
			require.NotNil(w.t, w.objects[id], "%s needs %s", fn.ID(), id)
		}
	}
}

func (w *world) sendRequests() {
	for _, route := range w.ofKind(fission.HTTPTrigger) {
		if route.RouteVerdict().Status == "True" {
			w.sendRequestsTo(route)
		}
	}
}

func (w *world) sendRequestsTo(route *kube.Object) {
	for _, id := range route.Targets() {
		count := w.requests * int64(cmp.Or(node.Number(route.Spec(), "functionref", "functionweights", id.Name),
			100)) / 100
		series := cmp.Or(w.counters[id], &judge.Series{})
		w.counters[id], series.Requests = series, series.Requests+count
		if w.codeOf(w.objects[id]) == failsRequests {
			series.Failed, w.failed = series.Failed+count, w.failed+count
		}
	}
}

func (w *world) state() rollout.State {
	s := rollout.State{
		Options: rollout.Options{Controller: "crd"}, Now: w.now, Rollout: w.wanted, Objects: w.objects, Probes: w.probes,
		Others:    w.others,
		Functions: w.ofKind(fission.Function), Triggers: w.ofKind(fission.TriggerKinds()...),
	}
	if s.WantsTraffic() && !w.isRouterSilent {
		s.Traffic = judge.Reading{"router": w.counters}
	}
	return s
}

// step takes a second. The engine is killed after so many writes, and then forgets all that it held in memory.
func (w *world) step(mayWrite int) {
	w.now = w.now.Add(time.Second)
	w.sendRequests()
	w.checkPromises()
	state := w.state()
	decision := rollout.Decide(state)
	for i, action := range decision.Actions {
		if i == mayWrite {
			w.probes = nil
			return
		}
		w.do(action)
		w.checkPromises()
	}
	w.runProbes(decision.Probes)
	w.wanted.Status = decision.Status
	w.phases = slices.Compact(append(w.phases, decision.Status.Phase))
	if len(decision.Actions) > 0 {
		return
	}
	if slices.ContainsFunc(state.Triggers, func(o *kube.Object) bool { return !rollout.Wants(w.wanted, o.ID()) }) {
		w.unroutedAt = w.now
	}
	leftovers := rollout.Leftovers{
		UnroutedAt: w.unroutedAt,
		State:      state, Decision: decision, Copies: w.ofKind(fission.Environment),
		Packages: w.ofKind(fission.Package),
	}
	for _, o := range leftovers.Plan(w.ofKind(fission.Kinds()...), []*api.FissionRollout{w.wanted}).Delete {
		if o.Kind() == fission.Function {
			require.Greater(w.t, w.now.Sub(w.lastRouted[o.Name()]), time.Minute, "%s may still be answering", o.Name())
		}
		delete(w.objects, o.ID())
		w.writes++
		w.checkPromises()
	}
}

func (w *world) do(action rollout.Action) {
	if action.Live != nil && action.Live.Kind() == fission.Function {
		require.NotContains(w.t, w.routed(), action.Live, "a Function that serves is written")
	}
	switch action.Verb {
	case rollout.Create:
		require.Nil(w.t, w.objects[action.Object.ID()], "%s exists", action.Object.ID())
		w.store(action.Object, nil)
	case rollout.Replace:
		w.store(action.Object, w.objects[action.Live.ID()])
	case rollout.Remake:
		delete(w.objects, action.Live.ID())
	default:
		require.FailNow(w.t, "nothing here needs healing")
	}
}

// runProbes lets each take two steps.
func (w *world) runProbes(wanted []rollout.Probe) {
	next := map[rollout.ProbeKey]rollout.Progress{}
	for _, p := range wanted {
		switch _, isRunning := w.probes[p.ProbeKey]; {
		case !isRunning:
			next[p.ProbeKey] = rollout.Progress{Phase: api.Checking}
		case w.codeOf(p.Function) == doesNotLoad:
			next[p.ProbeKey] = rollout.Progress{Failure: &api.Failure{Reason: api.ReasonCheckFailed, Message: "it does not load"}}
		default:
			next[p.ProbeKey] = rollout.Progress{HasPassed: true}
			w.hasPassed[version(p.Function)] = w.hasPassed[version(p.Function)] || !p.OnlyWarms
		}
	}
	w.probes = next
}

const unharmed = -1

// runUntil takes steps until the rollout is in a phase.
func (w *world) runUntil(phases ...api.Phase) {
	for range 1000 {
		w.step(unharmed)
		if slices.Contains(phases, w.wanted.Status.Phase) {
			return
		}
	}
	require.FailNow(w.t, "the rollout is stuck", "%+v", w.wanted.Status)
}

// settle lets the rollout end, and all requests to older releases too.
func (w *world) settle() {
	w.runUntil(api.Ready, api.Failed)
	for range 12 {
		w.step(unharmed)
		w.now = w.now.Add(10 * time.Second)
	}
}

// serving describes what has the traffic.
func (w *world) serving() (all string) {
	for _, fn := range w.routed() {
		all += fmt.Sprint(w.codeOf(fn), "@", node.Number(fn.Spec(), "concurrency"))
	}
	return all
}
