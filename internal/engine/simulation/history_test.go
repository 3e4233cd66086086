package simulation_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/control"
	"github.com/fission-krm/fission-krm/internal/engine/judge"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// history is all that happens to one project.
type history struct {
	seed uint64
	setting
	steps []step
}

// setting is what a history starts with.
type setting struct {
	tool
	// rolloutSettings are JSON.
	rolloutSettings   string
	isGroup, isStable bool
	// sharesASchedule gives b a job at the same time as a's.
	sharesASchedule bool
	// hasEvents gives a a queue and a watch too. isOlder makes Fission 1.24.
	hasEvents, isOlder bool
	// methods are those of each function's route.
	methods           string
	requestsPerSecond float64

	// longestRestart is that of a connector.
	longestBuild, longestSync, longestRouterLag, longestRestart time.Duration
}

// step is an edit or an event, and the time until the next. Edits with no time between them are one commit.
type step struct {
	edit
	isEdit bool
	// function and other choose among the functions.
	function, other, n int
	then               time.Duration
}

const (
	quickly   = `{"observe": "3s", "minRequests": 8}`
	inSteps   = `{"observe": "3s", "minRequests": 8, "canary": {"steps": [50], "interval": "1s"}}`
	byDefault = ""
)

// choices has each edit or event as often as it is to be chosen.
type choices []edit

func (c choices) and(times int, edits ...edit) choices {
	return append(c, slices.Repeat(edits, times)...)
}

func edits() choices {
	return choices{}.and(6, setCode(good)).and(5, setCode(failing)).and(3, setCode(unloadable), revert).
		and(2, onlyToAnotherTime(moveTrigger), onlyToAnotherTime(moveAddress), onTrigger(swapPaths),
			onTrigger(dropTrigger),
			onTrigger(renameTrigger), addTrigger(fission.HTTPTrigger), renameFunction, setSecret, promote(good),
			finishPromotion, onTrigger(splitMethods), onTrigger(changeMethods)).
		and(1, setCode(unbuildable), promote(failing), setMaxScale, setImage, leaveSecret, switchNaming,
			addTrigger(fission.TimeTrigger), addTrigger(fission.QueueTrigger), addTrigger(fission.WatchTrigger),
			onTrigger(changeAddress),
			onTrigger(takeForeignPath), addFunction, removeFunction, removeProject, switchApproval, switchApproval)
}

func events() choices {
	return choices{}.and(5, setTrap(killed)).and(3, setTrap(paused), lagCache, startSecondEngine).
		and(3, rollBack, retry).
		and(2, setTrap(interrupted), stopScaler, refuseWrites, restore, spoilLedger, rollBackToNumber,
			rollBackCommit, approve).
		and(1, setTrap(conflicted), setTrap(unanswered), restartRouter, blindJudge, breakDatabase, breakRegistry,
			collectGarbage, replaceRollout, blinkPackage, deleteServing(fission.HTTPTrigger),
			deleteServing(fission.Function), deleteServing(fission.Environment), editServing(fission.HTTPTrigger),
			editServing(fission.Function), editServing(fission.Environment))
}

func randomHistory(seed uint64) history {
	random := rand.New(rand.NewPCG(seed, 0)) //nolint:gosec // It must repeat.
	n := func() int { return random.IntN(1 << 30) }
	h := history{seed: seed, setting: setting{
		tool:            pick(n(), byFlux, byFlux, byArgo, byApply),
		rolloutSettings: pick(n(), quickly, quickly, quickly, quickly, inSteps, inSteps, inSteps, byDefault),
		isGroup:         n()%4 == 0, isStable: n()%4 == 0, methods: pick(n(), get, getAndPost), requestsPerSecond: 10,
		longestBuild:     pick(n(), time.Second, time.Second, time.Second, 40*time.Second),
		longestSync:      pick(n(), 50*time.Millisecond, 10*time.Second),
		longestRouterLag: pick(n(), 20*time.Millisecond, 500*time.Millisecond),
	}}
	h.hasEvents, h.isOlder = n()%3 == 0, n()%5 == 0
	h.longestRestart = pick(n(), time.Second, 3*time.Second, 20*time.Second)
	h.sharesASchedule = h.methods == getAndPost // so that there are few installations
	if h.rolloutSettings != byDefault && n()%10 == 0 {
		h.requestsPerSecond = 0
	}
	allEdits, allEvents := edits(), events()
	for range 2 + n()%6 {
		s := step{isEdit: n()%5 < 3, function: n(), other: n(), n: n()}
		s.edit = pick(n(), allEvents...)
		if s.isEdit {
			s.edit = pick(n(), allEdits...)
		}
		s.then = pick(n(), 0, 0, time.Duration(n())*3, time.Duration(n())*6, time.Duration(n())*40, 2*time.Minute)
		h.steps = append(h.steps, s)
	}
	return h
}

func newWorld(h history) *world {
	w := &world{setting: h.setting, seed: h.seed, start: time.Now()}
	w.live, w.seen, w.deployedAt = objects{}, objects{}, map[string]int{}
	w.calls, w.hung, w.countedAt = map[call]float64{}, map[judge.Route]float64{}, w.start
	w.lastRouted, w.unpullableUntil = map[types.UID]time.Time{}, map[string]time.Time{}
	w.lastSeen, w.watched = map[string]*stored{}, map[types.UID]fission.ID{}
	w.refusals, w.lagUntil = map[fission.Kind]refusal{}, map[fission.Kind]time.Time{}
	w.promises = promises{
		hasPassed: map[checked]bool{}, promised: map[string]bool{}, rejected: map[string]bool{},
		readyAt: map[string]int{}, goodAt: map[string]int{}, wasReady: map[fission.ID]bool{},
		failures: map[string]string{}, phases: map[string][]api.Phase{},
	}
	w.held, w.approved, w.waiting = map[string]heldAt{}, map[code]bool{}, map[string]bool{}
	w.draft.image = "python"
	for _, name := range []string{"a", "b"} {
		f := function{name: name, code: good, maxScale: 1}
		f.triggers = []trigger{{fission.HTTPTrigger, name, "/" + name, h.methods}}
		if h.isGroup {
			f.group = "shop"
		}
		w.draft.functions = append(w.draft.functions, f)
	}
	a := w.draft.function("a")
	a.isStable, a.secret = h.isStable, "a-secret"
	a.triggers = append(a.triggers, trigger{fission.TimeTrigger, "nightly", "@daily", ""})
	if h.hasEvents {
		a.triggers = append(a.triggers, trigger{fission.QueueTrigger, "in", "orders", ""},
			trigger{fission.WatchTrigger, "on", "pod", ""})
	}
	if b := w.draft.function("b"); h.sharesASchedule {
		b.triggers = append(b.triggers, trigger{fission.TimeTrigger, "cleanup", otherJob, ""})
	}
	return w
}

// installations has the world just after the first release, for each setting that makes a difference to that. It is the
// same for every seed, and would take a third of the time.
type installations struct{ sync.Map }

func (all *installations) of(t *testing.T, s setting) *world {
	t.Helper()
	s.requestsPerSecond, s.longestBuild, s.longestSync, s.longestRouterLag = 0, time.Second, time.Second, time.Second
	s.longestRestart = time.Second
	known, _ := all.LoadOrStore(s, sync.OnceValue(func() *world {
		return inWorld(t, history{setting: s}, func(w *world) {
			if !w.isByApply() {
				w.put(nil, control.CRD(), fields{"metadata": fields{"name": control.CRD().Name}})
				w.startController("the controller", true)
			}
			w.push()
			if w.sleep(installTime); len(w.readyAt) != len(w.draft.functions) {
				w.breaks("the first release does not become Ready")
			}
		})
	}))
	return known.(func() *world)()
}

const installTime = 2 * time.Minute

func inWorld(t *testing.T, h history, do func(*world)) (w *world) {
	t.Helper()
	synctest.Test(t, func(*testing.T) {
		w = newWorld(h)
		w.Lock()
		defer w.Unlock()
		defer w.sleep(time.Hour) // for all that sleeps to wake, and end
		defer w.end()
		do(w)
	})
	return w
}

// play does something with a project that is installed, and lets it come to rest. It returns the world as it ends.
func (all *installations) play(t *testing.T, h history, isTraced bool, do func(*world)) *world {
	t.Helper()
	installed := all.of(t, h.setting)
	if installed.broken != "" {
		return installed
	}
	return inWorld(t, h, func(w *world) {
		w.sleep(installTime - time.Minute)
		for kind := range installed.live {
			w.live[kind], w.seen[kind] = maps.Clone(installed.live[kind]), maps.Clone(installed.seen[kind])
		}
		w.version, w.commits, w.inventory = installed.version, installed.commits[:1:1], installed.inventory
		maps.Copy(w.hasPassed, installed.hasPassed)
		maps.Copy(w.lastSeen, installed.lastSeen)
		maps.Copy(w.watched, installed.watched)
		w.reroute()
		w.sleep(time.Minute) // of requests
		for _, f := range w.draft.functions {
			w.noteReady(0, f.name, true)
		}
		if w.isTraced = isTraced; !w.isByApply() {
			w.startController("the controller", true)
		}
		do(w)
		w.checkAtRest()
	})
}

func (w *world) take(steps ...step) {
	isEdited := false
	push := func() {
		if isEdited {
			w.tell("commit %d is pushed", len(w.commits))
			w.push()
		}
		isEdited = false
	}
	for _, s := range steps {
		if !s.isEdit {
			push()
		}
		if count := len(w.draft.functions); count > 0 && !w.isOver {
			said := s.edit(w, &w.draft.functions[s.function%count], &w.draft.functions[s.other%count], s.n)
			if isEdited = isEdited || s.isEdit && said != ""; strings.TrimSpace(said) != "" {
				w.tell("%s", said)
			}
		}
		if s.then > 0 {
			push()
			w.sleep(s.then)
		}
	}
	push()
}

func (h history) take(w *world) { w.take(h.steps...) }

// kindOfBreach leaves out the names.
func (w *world) kindOfBreach() string {
	kind, _, _ := strings.Cut(w.broken, ":")
	return kind
}

// shortest drops steps for as long as the same promise is broken.
func (all *installations) shortest(t *testing.T, h history, breach string) history {
	t.Helper()
	for i := range h.steps {
		shorter := h
		shorter.steps = slices.Delete(slices.Clone(h.steps), i, i+1)
		if all.play(t, shorter, false, shorter.take).kindOfBreach() == breach {
			return all.shortest(t, shorter, breach)
		}
	}
	return h
}

func (w *world) report() string {
	return fmt.Sprintf(
		"under %s, with the settings %s, %v requests a second, a group: %t, a stable name for a: %t, %s, "+
			"a queue and a watch: %t, Fission 1.24: %t\n%s", w.tool, w.rolloutSettings, w.requestsPerSecond, w.isGroup,
		w.isStable, w.methods, w.hasEvents, w.isOlder, strings.Join(w.story, "\n"))
}
