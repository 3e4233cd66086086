package simulation_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/cluster/operate"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// These are the ways back, and the ways on.

func release(function int, e edit) step { return change(function, e).and(settled) }

func rollsBack() step        { return happen(rollBack).and(settled) }
func rollsBackTo(n int) step { return happen(rollBackToNumber).with(n - 1).and(settled) }

// endsWith holds that the last command has ended with some words, in its error or in its last line.
func endsWith(words string) step {
	return do(func(w *world) {
		if said := fmt.Sprint(w.lastOutcome, " ", w.lastLine); w.commandsAtWork > 0 || !strings.Contains(said, words) {
			w.breaks("the command has not ended with %q, but with %q", words, said)
		}
	})
}

// untilCandidate waits for the engine to begin a release of a function.
func untilCandidate(name string) step {
	return do(func(w *world) {
		for start := time.Now(); w.rolloutOf(name).Status.Phase == api.Ready && !w.isOver; w.sleep(time.Millisecond) {
			if time.Since(start) > settled {
				w.breaks("%s stays Ready", name)
			}
		}
	})
}

func isServing(want string) step {
	return do(func(w *world) {
		if w.whatServes() != want {
			w.breaks("it should be %s, and is %s", want, w.whatServes())
		}
	})
}

func (w *world) history(t *testing.T, name string) (rows []string) {
	t.Helper()
	w.Lock()
	w.isOver = false
	p := w.startProcess("history", false)
	w.Unlock()
	n, err := operate.Read(t.Context(), p.client, namespace)
	require.NoError(t, err)
	_, entries, err := n.History(name)
	require.NoError(t, err)
	for _, e := range entries {
		row := fmt.Sprintf("%d %.7s %s: %s %s", e.Revision, e.Commit, e.State, e.Changes, e.Cause)
		rows = append(rows, strings.TrimSpace(row))
	}
	return rows
}

func TestARollback(t *testing.T) {
	isHeld := hasFailed("a", "was rolled back")
	const third = "/a=a.good2 /b=b.good @daily=a.good2"
	twoMore := func(steps ...step) []step {
		return append([]step{release(a, setCode(good)), release(a, setCode(good))}, steps...)
	}
	playRows(t, map[string]row{
		"goes to the release before, and holds": {
			steps:  twoMore(rollsBack(), endsWith("<nil> a serves revision 4 (the same as 2")),
			serves: second, then: isHeld,
		},
		"goes to a revision":       {steps: twoMore(rollsBackTo(1)), serves: untouched, then: isHeld},
		"twice at once is one":     {steps: twoMore(happen(rollBack), rollsBack(), endsWith("<nil>")), serves: second},
		"twice in a row is one":    {steps: twoMore(rollsBack(), rollsBack(), endsWith("--to 1 -n shop` goes further")), serves: second},
		"ends with retry":          {steps: twoMore(rollsBack(), happen(retry).and(settled), isServing(third)), serves: third},
		"ends with what Git wants": {steps: twoMore(rollsBack(), rollsBackTo(3), isServing(third)), serves: third},
		"ends with a push":         {steps: twoMore(rollsBack(), release(a, setCode(good))), serves: "/a=a.good3 /b=b.good @daily=a.good3"},
		"outlasts another's push":  {steps: twoMore(rollsBack(), release(b, setCode(good))), serves: "/a=a.good1 /b=b.good3 @daily=a.good1", then: isHeld},
		"outlasts a restore":       {steps: twoMore(rollsBack(), restoreLast(fission.ConfigMap)), serves: second, then: isHeld},
		"outlasts its ledger":      {tools: onlyController(), steps: twoMore(rollsBack(), happen(spoilLedger).with(1)), serves: second, then: isHeld},
		"outlasts a new rollout":   {steps: twoMore(rollsBack(), happen(replaceRollout)), serves: second, then: isHeld},
		"is repaired":              {steps: twoMore(rollsBack(), happen(deleteServing(fission.Function))), serves: second, then: isHeld},
		"keeps a stable name":      {adjust: func(s *setting) { s.isStable = true }, steps: twoMore(rollsBack()), serves: second, then: isHeld},
		"needs a release before":   {steps: []step{rollsBack(), endsWith("no good release before this one")}, serves: untouched},
		"needs a revision that is kept": {
			steps: twoMore(release(a, setCode(good)), rollsBackTo(1),
				endsWith("no longer keeps revision 1, as it keeps only its last 3 good releases; --to can be 3 or 2")),
			serves: "/a=a.good3 /b=b.good @daily=a.good3",
		},
		"needs one that was good": {
			steps: []step{release(a, setCode(failing)), rollsBackTo(2), endsWith("has no good revision 2")}, serves: untouched,
		},
		"calls off a build": {
			adjust: func(s *setting) { s.longestBuild = time.Hour },
			steps:  []step{change(a, setCode(good)).and(3 * time.Second), happen(rollBack).and(time.Hour)}, serves: untouched, then: isHeld,
		},
		"calls off a canary": {
			settings: `{"canary": {"steps": [50], "interval": "1h"}}`, serves: untouched, then: isHeld,
			steps: []step{change(a, setCode(good)), until("/a=a.good+a.good1"), happen(rollBack).and(time.Second), isServing(untouched)},
		},
		"goes no further than a release that was turned back has": {
			steps: []step{release(a, setCode(good)), release(a, setCode(failing)), rollsBack()}, serves: second, then: isHeld,
		},
		"does not undo a revert": {
			steps: []step{release(a, setCode(good)), release(a, revert), rollsBack(), endsWith("--to can be 2")}, serves: untouched,
		},
		"does not call off a revert": {
			tools: onlyController(), serves: untouched, then: func(t *testing.T, w *world) { assert.False(t, w.hasFailed("a")) },
			steps: []step{
				release(a, setCode(good)), happen(collectGarbage).and(time.Hour), change(a, revert),
				untilCandidate("a"), rollsBack(), endsWith("<nil> a serves revision 3"),
			},
		},
		"says that it holds, when the router refuses an old route": {
			steps: []step{
				change(a, addTrigger(fission.HTTPTrigger)), release(a, onTrigger(takeForeignPath)).with(2),
				release(a, setCode(good)), rollsBack(),
			},
			serves: untouched, then: hasFailed("a", "it was rolled back, and `fission-krm retry a` ends that"),
		},
		"goes to a release that had no trigger": {
			steps: []step{
				change(a, onTrigger(dropTrigger)), release(a, onTrigger(dropTrigger)), release(a, setCode(good)),
				rollsBack(), endsWith("<nil> a serves revision 4 (the same as 2"),
			},
			serves: "/b=b.good", then: isHeld,
		},
		"calls off a release when there is no trigger": {
			steps: []step{
				change(a, onTrigger(dropTrigger)), release(a, onTrigger(dropTrigger)), release(a, setCode(unbuildable)),
				rollsBack(), endsWith("<nil> a serves revision 2"),
			},
			serves: "/b=b.good", then: isHeld,
		},
		"does not say that it is done before it is": {
			tools: onlyController(), serves: untouched,
			steps: []step{
				release(a, setCode(good)), stopCacheOf(fission.ConfigMap, time.Hour),
				happen(rollBack).and(30 * time.Minute), endsWith("Its rollback is not done"),
			},
		},
		"loses to a removal": {
			tools: onlyApply(), serves: "/b=b.good",
			steps: []step{
				release(a, setCode(good)), lay(trap{mishap: paused, kind: fission.HTTPTrigger, lasts: 3 * time.Second}),
				happen(rollBack).and(time.Second), release(a, removeFunction),
				endsWith("a newer release has been pushed"),
			},
		},
		"loses to a push that comes just after": {
			tools: onlyController(), serves: "/a=a.good2 /b=b.good @daily=a.good2",
			steps: []step{
				release(a, setCode(good)), stopCacheOf(fission.ConfigMap, 20*time.Second),
				happen(rollBack).and(time.Second),
				release(a, setCode(good)), endsWith("a newer release has been pushed"),
			},
		},
	})
}

func TestARollbackAndRoutes(t *testing.T) {
	loseToAPush := []step{
		release(b, addTrigger(fission.HTTPTrigger)), change(b, setCode(good)), release(b, onTrigger(moveTrigger)),
		killAfterWriting(fission.HTTPTrigger, 3*time.Minute), happen(rollBackCommit).and(2 * time.Minute),
		release(a, setCode(unloadable)),
	}
	playRows(t, map[string]row{
		"one that is changed comes back": {
			steps: []step{release(a, onTrigger(changeAddress)), rollsBack(), isServing(untouched)}, serves: untouched,
		},
		"one that is dropped comes back": {steps: []step{release(a, onTrigger(dropTrigger)), rollsBack()}, serves: untouched},
		"one that is added goes at once": {
			steps: []step{
				change(a, addTrigger(fission.TimeTrigger)), release(a, addTrigger(fission.HTTPTrigger)),
				happen(rollBack).and(5 * time.Second), isServing(untouched),
			},
			serves: untouched,
		},
		"one that has moved away stays away": {
			steps: []step{change(a, setCode(good)), release(a, onTrigger(moveTrigger)), rollsBack()}, serves: "/a=b.good /b=b.good @daily=a.good",
		},
		"a move alone cannot be undone by one": {
			steps: []step{release(a, onTrigger(moveTrigger)), rollsBack(), endsWith("would change nothing, as another function has GET /a")}, serves: "/a=b.good /b=b.good @daily=a.good",
		},
		"one stays that it has never got": {
			steps:  []step{change(a, setCode(unloadable)), release(b, onTrigger(moveTrigger)), rollsBack()},
			serves: untouched,
		},
		"one that has come from another stays": {
			steps:  []step{release(b, onTrigger(moveTrigger)), rollsBack(), endsWith("GET /b may have come from another function")},
			serves: "/a=a.good /b=a.good @daily=a.good",
		},
		"one stays whose function has gone": {
			steps:  []step{change(b, onTrigger(moveTrigger)), release(b, removeFunction), rollsBack()},
			serves: "/a=a.good /b=a.good @daily=a.good",
		},
		"one stays that the other has yet to give up": {
			tools: []tool{byFlux}, adjust: func(s *setting) { s.longestSync = 20 * time.Second }, serves: untouched,
			steps: []step{change(a, onTrigger(moveTrigger)).with(1), untilCandidate("b"), happen(rollBackCommit).and(settled)},
		},
		"one that stays is not mistaken for another's": {
			tools: onlyController(), adjust: shareASchedule,
			serves: "/a=a.good /b=b.good @also-daily=b.good @daily=a.good",
			steps: []step{
				restoreLast(fission.ConfigMap, fission.TimeTrigger).and(settled), rollsBackTo(1),
				change(b, onTrigger(renameTrigger)).with(1).and(settled),
			},
		},
		"all of a commit go back": {
			tools: []tool{byFlux, byApply}, serves: untouched, then: hasFailed("b", "was rolled back"),
			steps: []step{change(b, setCode(good)), release(a, onTrigger(swapPaths)), happen(rollBackCommit).and(settled), endsWith("<nil>")},
		},
		"one that is on its way back stays, if a push wants it again": {
			tools: []tool{byFlux}, steps: loseToAPush, serves: "/a=a.good /b=a.good /t1=b.good2 @daily=a.good",
			then: hasFailed("b", "to go back without it, run `fission-krm rollback b` again"),
		},
		"and the rest goes back without it": {
			tools: []tool{byFlux}, steps: append(slices.Clone(loseToAPush), step{edit: rollBack, function: b}.and(settled)),
			serves: "/a=a.good /b=a.good /t1=b.good @daily=a.good", then: hasFailed("b", "was rolled back"),
		},
		"a commit does not take a later one with it": {
			tools: []tool{byFlux, byApply}, serves: "/a=a.good2 /b=b.good @daily=a.good2",
			steps: []step{release(a, setCode(good)), release(a, setCode(good)), happen(rollBackCommit).with(1).and(settled), endsWith("a --to 1")},
		},
		"nor one that is on its way": {
			tools: []tool{byFlux, byApply}, serves: "/a=a.good2 /b=b.good @daily=a.good2",
			steps: []step{
				release(a, setCode(good)), change(a, switchApproval), release(a, setCode(good)),
				happen(rollBackCommit).with(1).and(settled), endsWith("a --to 1"), happen(approve),
			},
		},
	})
}

func TestAGroupIsRolledBackWhole(t *testing.T) {
	both := []step{change(a, setCode(good)), release(b, setCode(good))}
	killedBetween := killAfterWriting(fission.ConfigMap, 3*time.Minute)
	breakNewest := func(w *world, _, _ *function, n int) string {
		return setCode(unbuildable)(w, &w.draft.functions[len(w.draft.functions)-1], nil, n)
	}
	const next = "/a=a.good1 /b=b.good2 @daily=a.good1"
	playRows(t, map[string]row{
		"by one member": {adjust: inAGroup, steps: append(both[:2:2], rollsBack()), serves: untouched, then: hasFailed("b", "was rolled back")},
		"to the set that it last had": {
			adjust: inAGroup, serves: "/a=a.good /b=b.good1 @daily=a.good",
			steps: []step{release(b, setCode(good)), release(a, setCode(good)), release(b, setCode(good)), rollsBack()},
		},
		"though a new member has never been built": {
			adjust: inAGroup, serves: untouched,
			steps: append(both[:2:2], change(a, addFunction), release(a, breakNewest), rollsBackTo(1),
				endsWith("<nil>"), isServing(untouched)),
		},
		"or not at all": {
			adjust: inAGroup, serves: untouched,
			steps: append(both[:2:2], killedBetween, happen(rollBack).and(2*time.Minute), isServing(next)),
		},
		"and says so of a part that waits for an approval": {
			tools: onlyController(), adjust: inAGroup, serves: untouched,
			steps: []step{
				change(a, switchApproval), both[0], both[1], killedBetween, happen(rollBack).and(2 * time.Minute), do(func(w *world) {
					if said := w.rolloutOf("b").Status.Message; !strings.Contains(said, "only a part of its group") {
						w.breaks("b says %q", said)
					}
				}),
			},
		},
		"and so does retry end it": {adjust: inAGroup, steps: append(both[:2:2], rollsBack(), happen(retry).and(settled), isServing(next)), serves: next},
	})
}

func TestAWayBackIsNotJudged(t *testing.T) {
	// The first release of a's failing code gets through while nobody calls it. Then it is one that has served.
	rate := func(perSecond float64) step {
		return do(func(w *world) { w.count(); w.requestsPerSecond, w.hadNoClients = perSecond, true })
	}
	noSchedule := change(a, onTrigger(dropTrigger)).with(1)
	start := []step{rate(0), noSchedule, release(a, setCode(failing)), rate(10), release(a, setCode(good))}
	const back = "/a=a.failing1 /b=b.good"
	playRows(t, map[string]row{
		"a revert":   {steps: append(start[:5:5], release(a, revert)), serves: back},
		"a rollback": {steps: append(start[:5:5], rollsBack()), serves: back},
		"nor split, nor approved": {
			settings: `{"canary": {"steps": [50], "interval": "1s"}}`, serves: "/a=a.good /b=b.good @daily=a.good",
			steps: []step{
				change(a, setCode(good)).and(settled), change(a, revert),
				change(a, switchApproval).and(10 * time.Second),
				isServing(untouched),
			},
		},
		"but what someone has rolled back is": {
			steps:  append(start[:4:4], rollsBack(), happen(retry)),
			serves: untouched, then: hasFailed("a", "was turned back"),
		},
	})
}

func TestApprove(t *testing.T) {
	const long = `{"observe": "1h", "minRequests": 100000, "canary": {"steps": [10, 50], "interval": "1h"}}`
	hasWeight := func(want int) step {
		return do(func(w *world) {
			if got := w.statusOfA().Weight; got != want {
				w.breaks("it has %d%%, and not %d%%", got, want)
			}
		})
	}
	waits := []step{change(a, switchApproval), change(a, setCode(good)).and(time.Hour), isServing(untouched)}
	approves := happen(approve).and(time.Minute)
	playRows(t, map[string]row{
		"lets a release have traffic": {steps: append(waits[:3:3], approves, isServing(second)), serves: second},
		"is needed for old code on a new route": {
			steps: []step{
				release(a, setCode(good)), change(a, revert), change(a, switchApproval),
				release(a, onTrigger(changeAddress)), isServing(second), rollsBack(),
			},
			serves: second,
		},
		"is no pass": {
			steps:  []step{change(a, switchApproval), release(a, setCode(failing)), approves},
			serves: untouched, then: hasFailed("a", "was turned back"),
		},
		"is not given to a release that is rolled back": {
			steps: append(waits[:3:3], rollsBack(), approves, endsWith("is rolled back")), serves: untouched,
		},
		"moves a group": {
			adjust: inAGroup, serves: "/a=a.good1 /b=b.good2 @daily=a.good1",
			steps: []step{change(a, switchApproval), change(a, setCode(good)), release(b, setCode(good)), approves, isServing("/a=a.good1 /b=b.good2 @daily=a.good1")},
		},
		"takes one step, however many give it at once": {
			tools: onlyController(), settings: long, serves: second,
			steps: []step{
				release(a, setCode(good)), hasWeight(10), happen(approve).and(2 * time.Second), approves,
				hasWeight(50), approves,
				hasWeight(0), isServing(second), approves, endsWith("a serves revision 2"),
			},
			then: func(t *testing.T, w *world) { assert.Contains(t, w.statusOfA().Message, "it was approved") },
		},
		"overrules a verdict": {
			steps: []step{release(a, setCode(failing)), approves, isServing("/a=a.failing1 /b=b.good @daily=a.failing1")}, serves: "/a=a.failing1 /b=b.good @daily=a.failing1",
		},
		"does not overrule a check": {
			steps: []step{release(a, setCode(unloadable)), approves, endsWith("only a verdict on its traffic")}, serves: untouched,
		},
		"needs something that waits": {steps: []step{approves, endsWith("has no release that waits")}, serves: untouched},
	})
}

func TestRetryGivesAReadyFunctionNewPods(t *testing.T) {
	for name, adjust := range map[string]func(*setting){
		"hashed": nil, "stable": func(s *setting) { s.isStable = true }, "in a group": inAGroup,
	} {
		var before string
		version := func(w *world) string {
			fn := w.live.get(w.live.get(idOf(fission.HTTPTrigger, "a")).Refers(fission.Function))
			return fmt.Sprint(fn.UID, fn.Generation)
		}
		t.Run(name, func(t *testing.T) {
			row{
				adjust: adjust, serves: untouched,
				steps: []step{do(func(w *world) { before = version(w) }), happen(retry).and(settled), endsWith("<nil>")},
				then: func(t *testing.T, w *world) {
					assert.NotEqual(t, before, version(w))
					assert.Len(t, w.names(fission.Function), 2)
					assert.False(t, w.hasFailed("a"))
				},
			}.play(t, &installations{})
		})
	}
}

func TestHistory(t *testing.T) {
	row{
		tools: []tool{byFlux, byApply}, serves: untouched,
		steps: []step{
			change(a, setSecret), change(a, setMaxScale), change(a, setImage), release(a, onTrigger(changeAddress)),
			release(a, setCode(failing)), rollsBackTo(1),
		},
		then: func(t *testing.T, w *world) {
			assert.Equal(t, []string{
				"4 c000000 serving: rollback to 1: image; Secret a-secret added; Secret a-secret1 removed; " +
					"GET /a added; GET /p3 removed; concurrency",
				"3 c000002 turned back: code; entrypoint KeyError: 'total'",
				"2 c000001 rolled back: image; Secret a-secret1 added; Secret a-secret removed; GET /p3 added; " +
					"GET /a removed; concurrency",
				"1 c000000 replaced: the first release",
			}, w.history(t, "a"))
			assert.True(t, w.isByApply() || w.statusOfA().Failure.Reason == api.ReasonRolledBack)
		},
	}.play(t, &installations{})
}

// In this world each Function runs on an image of its own, so the image says which check a revision goes by.
func TestARevisionKnowsWhatItHasRunOn(t *testing.T) {
	goesByItsOwnCheck := func(t *testing.T, w *world) {
		l, err := ledger.DataOf(w.live.get(ledgerOf("a")).Object.Object).Ledger()
		require.NoError(t, err)
		stable := l.Revision(l.Stable)
		require.Greater(t, stable.Number, 1)
		want := ledger.Ran{IsChecked: true, Image: fmt.Sprint("runtime@", w.live.get(idOf(fission.Function, stable.Function)).UID)}
		assert.Equal(t, want, stable.Ran, w.report())
	}
	playRows(t, map[string]row{
		"a new release": {steps: []step{release(a, setCode(good))}, serves: second, then: goesByItsOwnCheck},
		"a rollback to a Function that is still there": {
			steps: []step{change(a, setCode(good)), until(second), do(func(w *world) {
				for start := time.Now(); !strings.Contains(w.ledgerText("a"), `"stable":2`) && time.Since(start) < settled; {
					w.sleep(100 * time.Millisecond)
				}
			}), rollsBack()},
			serves: untouched, then: goesByItsOwnCheck,
		},
		"a change of triggers alone, which is not checked": {
			steps:  []step{release(a, func(_ *world, f, _ *function, _ int) string { f.triggers = f.triggers[:1]; return "a has no schedule" })},
			serves: "/a=a.good /b=b.good", then: goesByItsOwnCheck,
		},
	})
}
