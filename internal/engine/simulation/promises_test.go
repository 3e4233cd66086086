package simulation_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/control"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// This file has what must always be true.

// promises is what is known of the history so far.
type promises struct {
	hasPassed map[checked]bool
	// promised has the routes that were served for a commit, and that every later commit has too.
	promised map[string]bool
	// rejected has the releases that were turned back since the last push or retry.
	rejected map[string]bool
	// readyAt has the last commit at which each function was Ready, and wasReady all objects that were needed then.
	// goodAt has the last at which it was so with good code.
	readyAt, goodAt map[string]int
	wasReady        map[fission.ID]bool
	// failures has what was last said of each function that has failed.
	failures map[string]string
	// disturbances counts what others have done to the engine's objects, and mishaps what has befallen the engine.
	disturbances, mishaps int
	disturbedAt           time.Time
	// These excuse the engine from what it can then not know.
	hadNoClients, hadOutage, wasRestored, hasLostALedger bool
	// wasLedgerRemade means that a new one has kept that of a backup from coming back.
	wasLedgerRemade bool
	// hasServedFailingCode means that some has got through, so that a way back may lead to it.
	hasServedFailingCode bool
	// wasShared means that a Secret has gone to a function of another name.
	wasShared bool

	// mayRetry means that a retry has been at work since the last push. lastExit is that of `apply`.
	mayRetry bool
	lastExit error

	// phases has those that each rollout has gone through, and functionsBefore is for a test to note.
	phases          map[string][]api.Phase
	functionsBefore []string
	// news has the Events that the controller has sent, and reasons those that `apply` has given.
	news    []control.News
	reasons string
	// reads counts the objects that the steps of rollouts have got from a cache.
	writes, steps, reads int
	lastWrite            time.Time
}

type checked struct {
	uid  types.UID
	code code
}

const mostWrites, mostSteps = 3000, 20_000

func (w *world) countStep() {
	if w.steps++; w.steps > mostSteps {
		w.breaks("the engine never comes to rest")
	}
}

func (w *world) notePush() {
	clear(w.rejected)
	w.mayRetry = w.retriesAtWork > 0
	maps.DeleteFunc(w.promised, func(route string, _ bool) bool { return !w.head().hasRoute(route) })
	isRemoved := func(name string, _ int) bool { return w.head().function(name) == nil }
	maps.DeleteFunc(w.readyAt, isRemoved)
	maps.DeleteFunc(w.goodAt, isRemoved)
}

// forgetRoutesThatARollbackMayDrop leaves those that the project has always had, whichever function has served them.
func (w *world) forgetRoutesThatARollbackMayDrop() {
	maps.DeleteFunc(w.promised, func(route string, _ bool) bool {
		return slices.ContainsFunc(w.commits, func(p project) bool { return !p.hasRoute(route) })
	})
}

// disturb is for what may take a route down with no fault of the engine's.
func (w *world) disturb() {
	w.disturbances, w.disturbedAt = w.disturbances+1, time.Now()
	clear(w.promised)
}

// checkRoutes holds that a route that both the old and the wanted state have is served.
func (w *world) checkRoutes() {
	for _, route := range slices.Sorted(maps.Keys(w.promised)) {
		if !w.isServed(route) {
			w.breaks("a route is down: %s", route)
		}
	}
}

// checkWrite looks at one of the engine's.
func (w *world) checkWrite(by *process, id fission.ID, before, after *stored) {
	if id.Kind == leaseKind {
		return
	}
	if w.isTraced {
		w.trace("%s %s", by.name, describeWrite(id, before, after))
	}
	if w.writes, w.lastWrite = w.writes+1, time.Now(); w.writes > mostWrites {
		w.breaks("the engine never stops writing")
	}
	switch {
	case id.Kind == fission.Rollout && after != nil:
		if node.Canonical(node.Get(before.Node, "status")) != node.Canonical(node.Get(after.Node, "status")) {
			w.checkStatus(after)
		}
	case id.Kind.IsTrigger() && after != nil:
		w.checkMove(before, after)
	case id.Kind == fission.Function && before != nil:
		// A backup may bring a trigger for one that has failed its check, between the last read and the write.
		isRace := w.wasRestored && time.Since(w.disturbedAt) < 50*time.Millisecond &&
			!w.hasPassed[checked{before.UID, codeOf(before)}]
		if w.isInUse(before) && !isRace {
			w.breaks("a Function that serves or drains is changed or deleted: %s", id.Name)
		}
	case after == nil:
		w.checkDeletion(id)
	}
}

func describeWrite(id fission.ID, before, after *stored) string {
	switch {
	case after == nil:
		return "deletes " + id.String()
	case id.Kind == fission.Rollout:
		return fmt.Sprintf("says that %s is %s: %s", id.Name, node.Text(after.Node, "status", "phase"),
			node.Text(after.Node, "status", "message"))
	}
	what := map[bool]string{true: "creates ", false: "changes "}[before == nil] + id.String()
	switch {
	case id.Kind.IsTrigger():
		return fmt.Sprint(what, " ", triggerOf(after).routes(), " ", after.fields["spec"].(fields)["functionref"])
	case id.Kind == fission.Function:
		return what + " " + string(codeOf(after))
	}
	l, _ := ledger.DataOf(after.Object.Object).Ledger()
	if l == nil {
		return what + " " + node.Text(after.Node, "data", "ledger")
	}
	what += fmt.Sprintf(" stable %d, candidate %d", l.Stable, l.Candidate)
	for _, r := range l.Revisions {
		what += fmt.Sprintf("; %d %s %s %d%%", r.Number, r.State, r.Function, r.Weight)
	}
	for _, e := range l.Objects {
		if !e.LeftAt.IsZero() {
			what += fmt.Sprintf("; left %s %s", e.Name, e.Holder)
		}
	}
	return what
}

func (w *world) isInUse(fn *stored) bool {
	w.count()
	if w.live.get(idOf(fission.QueueTrigger, kinesis)) != nil && fn.id.Name == "a" { // it is changed in place
		return false
	}
	return time.Since(w.lastRouted[fn.UID]) < functionTimeout*time.Second || w.isConsumer(fn.id) ||
		slices.ContainsFunc(w.live.list(fission.TriggerKinds()...), func(trigger *stored) bool {
			return slices.Contains(trigger.Targets(), fn.id)
		})
}

// checkMove holds that traffic moves only to code that has passed its check, and has not been turned back.
func (w *world) checkMove(before, after *stored) {
	for _, id := range functionsOf(after) {
		fn := w.live.get(id)
		isCopied := slices.ContainsFunc(w.live.list(after.id.Kind), func(other *stored) bool {
			return other != after && triggerOf(other).sharesARouteWith(triggerOf(after)) &&
				slices.Contains(other.Targets(), id)
		})
		switch {
		case isCopied || before != nil && slices.Contains(before.Targets(), id):
		case w.disturbances > 0 && time.Since(w.disturbedAt) < time.Minute && (fn == nil || codeOf(fn) == "edited"):
		case w.hasLostALedger && fn != nil && codeOf(fn) == "edited": // it served, and nothing said what it had been
		case fn == nil:
			w.breaks("traffic moves to a Function that does not exist: %s", id.Name)
		case !w.hasPassed[checked{fn.UID, codeOf(fn)}]:
			w.breaks("traffic moves to code that has not passed its check: %s", id.Name)
		case w.lacksApproval(codeOf(fn)):
			w.breaks("traffic moves to code that nobody has approved: %s", id.Name)
		case w.rejected[w.runs(fn)+api.RolloutOf(fn.Object.Object)]:
			w.breaks("a release that was turned back gets traffic again: %s", id.Name)
		}
	}
}

func (w *world) checkDeletion(id fission.ID) {
	for _, fn := range w.live.list(fission.Function) {
		if slices.Contains(fn.Targets(), id) && w.isInUse(fn) {
			w.breaks("what a serving Function needs is deleted: %s", id)
		}
	}
	if id.Kind == fission.Secret && slices.Contains(w.head().secrets, id.Name) {
		w.breaks("a Secret that Git declares is deleted: %s", id.Name)
	}
}

func (w *world) checkStatus(r *stored) {
	status := node.Get(r.Node, "status")
	if int64(node.Number(status, "observedGeneration")) != r.Generation {
		return
	}
	phase := api.Phase(node.Text(status, "phase"))
	w.phases[r.id.Name] = slices.Compact(append(w.phases[r.id.Name], phase))
	switch commit := w.deployedAt[r.id.Name]; phase {
	case api.Ready:
		// A cache may take a minute to show what someone has done.
		w.noteReady(commit, r.id.Name, w.disturbances == 0 || time.Since(w.disturbedAt) > 5*time.Minute)
	case api.Failed:
		w.noteFailure(commit, r.id.Name, node.Text(status, "message"))
	}
}

// noteReady holds that Ready means that what is wanted serves.
func (w *world) noteReady(commit int, name string, isUndisturbed bool) {
	p := w.commits[commit]
	delete(w.failures, name)
	if !isUndisturbed {
		return
	}
	if lack := w.lackOf(p, *p.function(name), nil); lack != "" {
		w.breaks("it is Ready, and what is wanted does not serve: %s", lack)
	}
	since := w.commits[commit:]
	if !p.function(name).code.is(good) && w.couldJudge(name) && w.goodAt[name] < commit {
		w.breaks("it is Ready with code that fails its requests: %s", name)
	}
	if w.wasRolledBack {
		defer w.forgetRoutesThatARollbackMayDrop()
	}
	w.hasServedFailingCode = w.hasServedFailingCode || !p.function(name).code.is(good) && w.goodAt[name] < commit
	isRemoved := slices.ContainsFunc(since, func(later project) bool { return later.function(name) == nil })
	if isRemoved || p.function(name).previous != "" { // a canary of `promote` may yet be taken back
		return
	}
	if w.readyAt[name] = commit; p.function(name).code.is(good) {
		w.goodAt[name] = commit
	}
	for _, o := range p.function(name).render("") {
		for _, id := range o.Targets() {
			w.wasReady[id] = true
		}
	}
	for _, t := range p.function(name).triggers {
		live, seen := w.live.get(idOf(t.kind, t.name)), w.seen.get(idOf(t.kind, t.name))
		if !isRoute(t) && (seen == nil || live == nil || seen.UID != live.UID || seen.Generation != live.Generation) {
			continue // Fission does not say when it has taken one of these up, so Ready cannot wait for that
		}
		if t.kind == fission.QueueTrigger || t.kind == fission.WatchTrigger && !w.followsWatchUpdates() {
			continue // its messages can wait, and a new watch begins with all that there is
		}
		for _, route := range t.routes() {
			isDropped := slices.ContainsFunc(since, func(later project) bool { return !later.hasRoute(route) })
			if !isDropped && w.isServed(route) && (w.disturbances == 0 || w.updates.last.Before(time.Now())) {
				w.promised[route] = true
			}
		}
	}
}

func (w *world) noteFailure(commit int, name, message string) {
	w.failures[name] = message
	if p := w.commits[commit]; commit == len(w.commits)-1 && strings.Contains(message, "was turned back") {
		isExcused := strings.Contains(message, "so it is tried") && !w.couldJudge(name)
		w.rejected[p.release(*p.function(name), p.function(name).code)+name] = !w.mayRetry && !isExcused
	}
}

// lackOf says how the cluster differs from a function of a commit. Of its triggers, it overlooks those that match.
func (w *world) lackOf(p project, f function, isOverlooked func(trigger) bool) string {
	var releases []string
	for _, c := range f.codes() {
		releases = append(releases, p.release(f, c))
	}
	isOwn := func(fn *stored) bool { return api.RolloutOf(fn.Object.Object) == f.name }
	if !slices.ContainsFunc(w.live.list(fission.Function), func(fn *stored) bool {
		return isOwn(fn) && w.runs(fn) == releases[0]
	}) {
		return fmt.Sprintf("%s has no Function with %s", f.name, releases[0])
	}
	for _, t := range f.triggers {
		if isOverlooked != nil && isOverlooked(t) {
			continue
		}
		live := w.live.get(idOf(t.kind, t.name))
		if live == nil || triggerOf(live) != t {
			return fmt.Sprintf("%s has no trigger %s for %s", f.name, t.name, t.routes())
		}
		var got []string
		for _, s := range sharesOf(w.live, live) {
			got = append(got, map[bool]string{true: w.runs(s.function), false: s.function.id.Name}[isOwn(s.function)])
		}
		want := releases
		if t.kind != fission.HTTPTrigger {
			want = releases[:1]
		}
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			return fmt.Sprintf("%s leads to %q, and not to %q", t.name, got, want)
		}
	}
	return ""
}

var failureLine = regexp.MustCompile(`(?m)^([a-z0-9]+): (.*)`)

// checkExit looks at how a run of `apply` has ended.
func (w *world) checkExit(p *process, commit int, err error, isUndisturbed bool) {
	switch {
	case err == nil:
		for _, f := range w.commits[commit].functions {
			w.noteReady(commit, f.name, isUndisturbed)
		}
	case p.ctx.Err() != nil && w.mishaps == 1 && w.disturbances == 0:
		if fault := w.failingCode(); fault != "" {
			w.breaks("`apply` is interrupted, and leaves a release that nobody watches: %s", fault)
		}
	default:
		clear(w.failures)
		for _, line := range failureLine.FindAllStringSubmatch(err.Error(), -1) {
			if w.commits[commit].function(line[1]) != nil {
				w.noteFailure(commit, line[1], line[2])
			}
		}
	}
	w.lastExit = err
}
