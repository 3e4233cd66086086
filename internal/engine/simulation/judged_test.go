package simulation_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/control"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// These are about what the engine does with the judge. How well that judges, its own tests measure.

func blindFor(lasts time.Duration) step {
	return do(func(w *world) { w.blindUntil = time.Now().Add(lasts) })
}

func outageOf(lasts time.Duration) step { return do(func(w *world) { w.takeDatabaseDown(lasts) }) }

func holds(what string, isTrue func(*world) bool) step {
	return do(func(w *world) {
		if !isTrue(w) {
			w.breaks("it is not so that %s: %s; it says %q", what, w.whatServes(), w.statusOfA().Message)
		}
	})
}

func atRate(perSecond float64) func(*setting) {
	return func(s *setting) { s.requestsPerSecond = perSecond }
}

func (w *world) warnings(reason string) (messages []string) {
	for _, news := range slices.DeleteFunc(slices.Clone(w.news), func(n control.News) bool { return !n.IsWarning }) {
		if news.Reason == reason {
			messages = append(messages, news.Message)
		}
	}
	return messages
}

func TestEachSignTurnsAReleaseBack(t *testing.T) {
	goesBack := func(c code, within time.Duration, says string) row {
		return row{
			steps:  []step{change(a, setCode(c)), until("/a=a." + string(c)).and(within), isServing(untouched)},
			serves: untouched, then: hasFailed("a", says),
		}
	}
	withoutSchedule := change(a, onTrigger(dropTrigger)).with(1).and(settled)
	playRows(t, map[string]row{
		"it hangs":       goesBack(hanging, 5*time.Second, "have had no answer"),
		"it answers 401": goesBack(rejecting, 3*time.Second, "got a 4xx"),
		"it is renamed, and fails": {
			steps:  []step{change(a, renameFunction).with(1), change(a, setCode(failing))},
			serves: untouched, then: hasFailed("f1", "GET /a: "),
		},
		"it is renamed with its trigger's name, and answers 401": {
			steps:  []step{change(b, renameFunction), change(b, setCode(rejecting))},
			serves: untouched, then: hasFailed("f1", "GET /b: "),
		},
		"it answers 401, and the router has restarted since the old code's last request": {
			tools: onlyController(), serves: second, then: hasFailed("a", "got a 4xx"),
			steps: []step{
				change(a, setCode(good)).and(settled), do(func(w *world) { w.count(); w.requestsPerSecond = 0 }),
				happen(restartRouter), change(a, setCode(rejecting)), until("/a=a.rejecting"),
				do(func(w *world) { w.count(); w.requestsPerSecond = 10 }),
			},
		},
		"it fails one request in 5 s": {
			adjust: atRate(1. / 5), steps: []step{withoutSchedule, change(a, setCode(failing))},
			serves: "/a=a.good /b=b.good", then: hasFailed("a", "was turned back"),
		},
		"it fails one request in 14 s": {
			adjust: atRate(1. / 14), steps: []step{withoutSchedule, change(a, setCode(failing))},
			serves: "/a=a.good /b=b.good", then: hasFailed("a", "was turned back"),
		},
		"its schedule fails, long after the observation": {
			tools: onlyController(), adjust: atRate(0), serves: untouched,
			then: hasFailed("a", "cron and queue calls: "),
			steps: []step{change(a, setCode(failing)).and(2 * time.Minute), holds("the deployer need not wait", func(w *world) bool {
				return w.statusOfA().IsReady() && w.statusOfA().Phase == api.Observing
			}).and(time.Hour)},
		},
		"its schedule is rejected, long after the observation": {
			tools: onlyController(), adjust: atRate(0), serves: second, then: hasFailed("a", "got a 4xx"),
			steps: []step{change(a, setCode(good)).and(time.Hour), change(a, setCode(rejecting)).and(time.Hour)},
		},
		"its schedule hangs, for longer than it is observed": {
			settings: quickly, serves: "/b=b.good @daily=a.good", then: hasFailed("a", "cron and queue calls: "),
			steps: []step{change(a, onTrigger(dropTrigger)).and(settled), change(a, setCode(hanging))},
		},
		"but not a status that is ignored": {
			settings: `{"ignoreStatus": [401]}`, serves: "/a=a.rejecting1 /b=b.good @daily=a.rejecting1",
			steps: []step{do(func(w *world) { w.hadNoClients = true }), change(a, setCode(rejecting))},
			then:  func(t *testing.T, w *world) { assert.Empty(t, w.warnings(api.ConditionFailing)) },
		},
		"nor what someone approves": {
			serves: "/a=a.rejecting1 /b=b.good @daily=a.rejecting1",
			steps:  []step{change(a, setCode(rejecting)).and(settled), happen(approve)},
			then:   func(t *testing.T, w *world) { assert.Empty(t, w.warnings(api.ConditionFailing)) },
		},
	})
}

func TestHowLongAReleaseIsWatched(t *testing.T) {
	takes := func(perSecond float64, e edit, serves string, shortest, longest time.Duration) row {
		return row{tools: onlyApply(), adjust: atRate(perSecond), serves: serves, steps: []step{
			change(a, e), do(func(w *world) {
				start := time.Now()
				for w.sleep(time.Second); w.isDeploying && !w.isOver; {
					w.sleep(100 * time.Millisecond)
				}
				if took := time.Since(start); took < shortest || took > longest {
					w.breaks("`apply` takes %s", took)
				}
			}),
		}}
	}
	addRoutedFunction := func(w *world, f, _ *function, _ int) string {
		return addFunction(w, f, nil, 0) + "; " + addTrigger(fission.HTTPTrigger)(w, w.draft.function("f1"), nil, 0)
	}
	playRows(t, map[string]row{
		"`apply` stays for all of the observation": takes(10, setCode(good), second, time.Minute, 80*time.Second),
		// That is a build, a check and the old Function's last requests.
		"but not if nobody calls": takes(0, setCode(good), second, 0, 15*time.Second),
		"nor for a first release": takes(10, addRoutedFunction, "/a=a.good /b=b.good /t3=f1.good2 @daily=a.good", 0, 8*time.Second),
		"a deployer waits only for minRequests": {
			tools: onlyController(), serves: second,
			steps: []step{change(a, setCode(good)), until(second).and(6 * time.Second), holds("it is Ready and observed", func(w *world) bool {
				return w.statusOfA().IsReady() && w.statusOfA().Phase == api.Observing
			})},
		},
		"one that has done well is the way back of the next": {
			tools: onlyController(), serves: second,
			steps: []step{change(a, setCode(good)), until(second).and(10 * time.Second), change(a, setCode(failing))},
		},
		"no dropped route waits for a schedule": {
			tools: onlyController(), adjust: atRate(0), serves: "/b=b.good @daily=a.good1",
			steps: []step{
				change(a, setCode(good)), change(a, onTrigger(dropTrigger)).and(3 * time.Minute),
				isServing("/b=b.good @daily=a.good1"),
			},
		},
		"a commit that does not build ends no wait for a schedule": {
			tools: onlyController(), adjust: atRate(0), serves: untouched,
			steps: []step{change(a, setCode(failing)).and(15 * time.Minute), change(a, setCode(unbuildable)).and(time.Hour)},
		},
		"a trial that needs no move is weighed before it passes": {
			settings: `{"observe": "0s", "canary": {"steps": [50], "interval": "20s"}}`,
			serves:   "/a=a.good @daily=b.good1",
			steps: []step{
				change(b, onTrigger(dropTrigger)).and(settled), change(b, setCode(good)),
				change(a, onTrigger(moveAddress)).with(1),
			},
		},
		"a group's next commit does not wait for the observation": {
			tools: onlyController(), adjust: inAGroup, serves: "/a=a.good1 /b=b.good2 @daily=a.good1",
			steps: []step{
				change(a, setCode(good)), until(second).and(10 * time.Second),
				change(b, setCode(good)).and(10 * time.Second), isServing("/a=a.good1 /b=b.good2 @daily=a.good1"),
			},
		},
	})
}

func TestAVerdictIsChecked(t *testing.T) {
	trials := func(want int) func(*testing.T, *world) {
		return func(t *testing.T, w *world) {
			assert.Equal(t, want, strings.Count(w.ledgerText("a"), "was turned back"), w.report())
		}
	}
	observed := []step{change(a, setCode(good)), until(second).and(10 * time.Second)}
	observed = slices.Clip(observed)
	playRows(t, map[string]row{
		"a good release ships after an outage": {
			steps:  append(observed, outageOf(5*time.Second), until(untouched), until(second)),
			serves: second, then: trials(1),
		},
		"and after one that began with its trial": {
			steps:  []step{change(a, setCode(good)), until(second), outageOf(5 * time.Second), until(untouched), until(second)},
			serves: second, then: trials(1),
		},
		"and late in a long observation": {
			settings: `{"observe": "3m"}`, tools: onlyApply(), serves: second,
			steps: []step{
				change(a, setCode(good)), until(second).and(150 * time.Second), outageOf(5 * time.Second),
				until(untouched), until(second),
			},
		},
		"and in a group": {
			adjust: inAGroup, serves: "/a=a.good1 /b=b.good2 @daily=a.good1",
			steps: []step{
				change(a, setCode(good)), change(b, setCode(good)), until("/b=b.good2").and(10 * time.Second),
				outageOf(5 * time.Second), until(untouched), until("/a=a.good1 /b=b.good2"),
			},
		},
		"it is not tried while the outage lasts": {
			tools: onlyController(), serves: second, then: trials(1),
			steps: append(observed, outageOf(10*time.Minute).and(9*time.Minute), isServing(untouched)),
		},
		"the controller is killed meanwhile": {
			tools: onlyController(), serves: second, then: trials(1),
			steps: append(observed, killAfterWriting(fission.HTTPTrigger, 3*time.Second), outageOf(20*time.Second)),
		},
		"and after one that came and went while the controller was down": {
			tools: onlyController(), serves: second, then: trials(1),
			steps: []step{
				killAfterWriting(fission.HTTPTrigger, 3*time.Minute), change(a, setCode(good)).and(time.Minute),
				outageOf(20 * time.Second),
			},
		},
		"a rollback calls the next trial off": {
			tools: onlyController(), serves: untouched,
			steps: append(observed, outageOf(time.Minute).and(10*time.Second), rollsBack()),
		},
		"a bad one does not hide behind an outage": {
			tools: onlyController(), serves: untouched, then: trials(2),
			steps: []step{change(a, setCode(failing)), until("/a=a.failing1"), outageOf(5 * time.Second)},
		},
		"there are three more trials at most": {
			tools: onlyController(), serves: untouched, then: trials(4),
			steps: slices.Concat([]step{do(func(w *world) { w.hadOutage = true }), change(a, setCode(failing))},
				slices.Repeat([]step{until("/a=a.failing1"), outageOf(5 * time.Second), until(untouched)}, 4)),
		},
		"without an outage there is one": {steps: []step{change(a, setCode(failing))}, serves: untouched, then: trials(1)},
	})
}

func TestBlindIsNoPass(t *testing.T) {
	saysSo := holds("it says that it cannot judge", func(w *world) bool {
		if w.isByApply() {
			return w.lastExit != nil && strings.Contains(w.lastExit.Error(), "observe: 0")
		}
		return w.statusOfA().Phase == api.Failed && len(w.warnings(api.ReasonCannotJudge)) == 1
	})
	blind := blindFor(3 * time.Minute)
	playRows(t, map[string]row{
		"no traffic moves": {
			steps: []step{blind, change(a, setCode(good)).and(time.Minute), isServing(untouched), saysSo}, serves: second,
		},
		"`apply` changes nothing": {
			tools: onlyApply(), serves: second,
			steps: []step{blind, change(a, setCode(good)).and(time.Minute), holds("nothing is written", func(w *world) bool {
				return w.writes == 0
			})},
		},
		"what is observed goes back": {
			steps:  []step{change(a, setCode(good)), until(second), blind.and(time.Minute), isServing(untouched), saysSo},
			serves: second,
		},
		"a canary holds": {
			tools: onlyController(), settings: `{"canary": {"steps": [10, 50], "interval": "20s"}}`, serves: second,
			steps: []step{
				change(a, setCode(good)), until("+"), blind.and(2 * time.Minute), saysSo,
				holds("it has its first step", func(w *world) bool { return w.statusOfA().Weight == 10 }),
			},
		},
		"a short gap is no failure": {
			steps: []step{change(a, setCode(good)), until(second), blindFor(10 * time.Second)}, serves: second,
			then: func(t *testing.T, w *world) { assert.NotContains(t, w.phases["a"], api.Failed) },
		},
		"an approval lets it go on": {
			tools: onlyController(), serves: second,
			steps: []step{blind, change(a, setCode(good)).and(time.Minute), happen(approve).and(10 * time.Second), isServing(second)},
		},
		"and so it does with a canary": {
			tools: onlyController(), settings: `{"canary": {"steps": [50]}}`, serves: second,
			steps: []step{
				change(a, setCode(good)), until("+"), blind.and(time.Minute), happen(approve).and(time.Minute),
				isServing(second),
			},
		},
		"a revert needs no router": {
			serves: untouched,
			steps:  []step{change(a, setCode(good)).and(settled), blind, change(a, revert).and(10 * time.Second), isServing(untouched)},
		},
	})
}

func TestWhatIsSaidOfAReleaseThatHasPassed(t *testing.T) {
	isFailing := func(want bool) step {
		return holds("the condition is as it should be", func(w *world) bool {
			status := w.statusOfA()
			return meta.IsStatusConditionTrue(status.Conditions, api.ConditionFailing) == want && status.IsReady()
		})
	}
	outage := []step{outageOf(2 * time.Minute).and(time.Minute), isFailing(true).and(2 * time.Minute), isFailing(false)}
	playRows(t, map[string]row{
		"it starts to fail, twice": {
			tools: onlyController(), serves: second,
			steps: slices.Concat([]step{change(a, setCode(good)).and(settled), isFailing(false)}, outage, outage),
			then: func(t *testing.T, w *world) {
				assert.Len(t, w.warnings(api.ConditionFailing), 2, "one for each of the two functions")
			},
		},
		"it starts to fail while the next one does not build": {
			tools: onlyController(), serves: untouched,
			steps: []step{change(a, setCode(unbuildable)).and(settled), outageOf(2 * time.Minute)},
			then:  func(t *testing.T, w *world) { assert.Len(t, w.warnings(api.ConditionFailing), 2) },
		},
		"it drops a route": {
			tools: onlyController(), steps: []step{change(a, onTrigger(dropTrigger))}, serves: "/b=b.good @daily=a.good",
			then: func(t *testing.T, w *world) {
				const says = `drops GET /a, which had 6\d\d of 12\d\d requests$`
				assert.Regexp(t, says, strings.Join(w.warnings("RouteDropped"), "\n"))
				assert.Regexp(t, says, w.statusOfA().Message)
			},
		},
		"`apply` says so too": {
			tools: onlyApply(), steps: []step{change(a, onTrigger(dropTrigger))}, serves: "/b=b.good @daily=a.good",
			then: func(t *testing.T, w *world) { assert.Contains(t, w.reasons, "it drops GET /a, which had 6") },
		},
		"a route that moves is not dropped": {
			tools: onlyController(), steps: []step{change(a, onTrigger(moveTrigger))}, serves: "/a=b.good /b=b.good @daily=a.good",
			adjust: func(s *setting) { s.longestSync = time.Millisecond },
			then:   func(t *testing.T, w *world) { assert.Empty(t, w.warnings("RouteDropped")) },
		},
	})
}
