package simulation_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// These are releases that nothing disturbs.

const second = "/a=a.good1 /b=b.good @daily=a.good1"

func TestTheCourseOfARelease(t *testing.T) {
	const canary = `{"canary": {"steps": [10, 50], "interval": "20s"}}`
	goes := func(settings string, e edit, serves, phases string, mayFail float64) row {
		return row{
			tools: onlyController(), settings: settings, steps: []step{change(a, e)}, serves: serves,
			then: func(t *testing.T, w *world) {
				assert.Regexp(t, `^\[(Building )?`+phases+`\]$`, fmt.Sprint(w.phases["a"]))
				assert.Len(t, w.names(fission.Function), 2)
				assert.LessOrEqual(t, w.badAnswers(), mayFail)
			},
		}
	}
	playRows(t, map[string]row{
		"new code":                  goes("", setCode(good), second, "Loading Moving Observing Ready", 0),
		"maxScale, with one name":   goes("", setMaxScale, untouched, "Loading Moving Observing Ready", 0),
		"a failed build":            goes("", setCode(unbuildable), untouched, "Failed", 0),
		"code that does not load":   goes("", setCode(unloadable), untouched, "Loading Failed", 0),
		"code that fails requests":  goes("", setCode(failing), untouched, "Loading Moving (Observing )?Failed", 15),
		"the same, in a canary":     goes(canary, setCode(failing), untouched, "Loading Moving Observing Failed", 6),
		"a good canary":             goes(canary, setCode(good), second, "Loading (Moving Observing ){3}Ready", 0),
		"with no judging":           goes(`{"observe": "0s"}`, setCode(good), second, "Loading Moving Ready", 0),
		"from a hashed to a stable": goes("", switchNaming, untouched, "Loading Moving Observing Ready", 0),
	})
}

func TestWhichFunctionServes(t *testing.T) {
	servesAgain := func(r row) row {
		var first *stored
		route := func(w *world) *stored {
			return w.live.get(w.live.get(idOf(fission.HTTPTrigger, "a")).Refers(fission.Function))
		}
		r.steps = append([]step{do(func(w *world) { first = route(w) })}, r.steps...)
		r.then = func(t *testing.T, w *world) { assert.Equal(t, first.UID, route(w).UID) }
		return r
	}
	playRows(t, map[string]row{
		"one with a stable name is changed in place": servesAgain(row{
			adjust: func(s *setting) { s.isStable = true }, steps: []step{change(a, setCode(good))}, serves: second,
		}),
		"a revert during the observation moves only the route": servesAgain(row{
			tools: onlyController(), steps: []step{change(a, setCode(good)), until(second), change(a, revert)}, serves: untouched,
		}),
		"a new route needs no new Function": servesAgain(row{
			steps: []step{change(a, addTrigger(fission.HTTPTrigger))}, serves: "/a=a.good /b=b.good /t1=a.good @daily=a.good",
		}),
	})
}

func TestWithoutRequests(t *testing.T) {
	quiet := func(s *setting) { s.requestsPerSecond = 0 }
	requestsCome := do(func(w *world) { w.count(); w.requestsPerSecond = 1 })
	isHeld := do(func(w *world) {
		if status := w.statusOfA(); status.Phase != api.Observing || status.Weight != 10 {
			w.breaks("it is %s at %d%%", status.Phase, status.Weight)
		}
	})
	playRows(t, map[string]row{
		"a canary goes on": {settings: `{"canary": {"steps": [10]}}`, adjust: quiet, steps: []step{change(a, setCode(good))}, serves: second},
		"a canary holds": {
			tools: onlyController(), settings: `{"minRequests": 5, "canary": {"steps": [10], "onLowTraffic": "hold"}}`, adjust: quiet,
			steps: []step{change(a, setCode(good)).and(10 * time.Minute), isHeld, requestsCome}, serves: second,
		},
		"a stable name is judged when they come": {
			tools: onlyController(), adjust: func(s *setting) { s.requestsPerSecond, s.isStable = 0, true },
			steps: []step{change(a, setCode(failing)).and(30 * time.Second), requestsCome}, serves: untouched,
		},
		"a reading that is used for seconds is no sign of quiet": {
			serves: untouched, then: hasFailed("a", "was turned back"),
			steps: []step{do(func(w *world) { w.readingAge = 5 * time.Second }), change(a, setCode(failing))},
		},
		"a reading that fails ends no trial": {
			tools: onlyController(), adjust: quiet, serves: untouched,
			steps: []step{change(a, setCode(failing)), until("/a=a.failing1"), blindFor(100 * time.Second).and(90 * time.Second), requestsCome},
		},
	})
}

func TestABuildIsTriedAgainOnlyIfFissionHasFailed(t *testing.T) {
	rows := map[string]row{}
	for log, serves := range map[string]string{
		`error fetching source package: connection refused`:                   second,
		`environment does not exist: "python"`:                                second,
		`SyntaxError: invalid syntax\nError building deployment package: 500`: untouched,
	} {
		steps := []step{do(func(w *world) { w.nextBuildLogs = []string{log} }), change(a, setCode(good)).and(settled)}
		if serves == untouched {
			steps = append(steps, do(func(w *world) {
				if says := w.failures["a"]; w.whatServes() != untouched || says[len(says)-14:] != "invalid syntax" {
					w.breaks("it says %q", says)
				}
			}), happen(retry))
		}
		rows[log] = row{steps: steps, serves: second}
	}
	playRows(t, rows)
}

func TestTheCauseOfARebuildStaysInSightUntilThatEnds(t *testing.T) {
	const cause = "error fetching source package: the store is down"
	playRows(t, map[string]row{"a build whose first attempt fails": {
		tools: onlyController(), serves: second, adjust: func(s *setting) { s.longestBuild = time.Minute },
		steps: []step{
			do(func(w *world) { w.nextBuildLogs = []string{cause} }), change(a, setCode(good)),
			do(func(w *world) {
				for start := time.Now(); time.Since(start) < settled; w.sleep(20 * time.Millisecond) {
					pkg := w.live.get(w.rolloutOf("a").Spec.Function.Refers(fission.Package))
					if len(w.nextBuildLogs) == 0 && pkg.BuildStatus() == "pending" {
						w.patch(pkg.id, fields{"status": fields{"buildstatus": "running", "buildlog": ""}})
						break
					}
				}
				w.sleep(500 * time.Millisecond)
				if says := w.statusOfA().Message; !strings.HasSuffix(says, "is built again, after: "+cause) {
					w.breaks("it says %q", says)
				}
			}),
		},
	}})
}

func TestLittleIsLeftAfterManyReleases(t *testing.T) {
	playRows(t, map[string]row{"fifteen": {
		steps:  slices.Repeat([]step{change(a, setCode(good)).and(2 * time.Minute)}, 15),
		serves: "/a=a.good15 /b=b.good @daily=a.good15",
		then: func(t *testing.T, w *world) {
			assert.Len(t, w.names(fission.Function), 2)
			assert.Len(t, w.names(fission.Package), ledger.KeptReleases+1)
		},
	}})
}

func TestAChangeThatMissesTheRolloutsEnvironmentIsRefused(t *testing.T) {
	var phases []api.Phase
	edit := func(name func(*world) string, change fields, wait time.Duration) step {
		return do(func(w *world) {
			w.patch(idOf(fission.Environment, name(w)), change)
			w.sleep(wait)
			phases = append(phases, w.statusOfA().Phase)
		})
	}
	declared := func(*world) string { return "python" }
	image := func(name string) fields { return fields{"spec": fields{"runtime": fields{"image": name}}} }
	owner := func(name string) fields {
		return fields{"metadata": fields{"annotations": fields{fission.AnnotationGenerator: name}}}
	}
	var message string
	row{
		tools: onlyController(), serves: untouched,
		steps: []step{
			do(func(*world) { phases = nil }),
			edit(declared, image("patched"), 20*time.Second), edit(declared, nil, 20*time.Second),
			do(func(w *world) { message = w.statusOfA().Message }),
			edit(declared, owner("other"), time.Second),
			edit(declared, merged(owner("shop"), image("python")), time.Second),
		},
		then: func(t *testing.T, _ *world) {
			// The deployer may be about to apply the rollout, and another project may take the Environment over.
			assert.Equal(t, []api.Phase{api.Building, api.Failed, api.Ready, api.Ready}, phases)
			assert.Contains(t, message, "the Environment python differs in spec.runtime.image")
		},
	}.play(t, &installations{})
}

func TestARolloutThatIsInvalidChangesNothing(t *testing.T) {
	rows := map[string]row{}
	for _, part := range []string{"function", "environment"} {
		rows[part] = row{tools: onlyController(), serves: untouched, steps: []step{do(func(w *world) {
			w.patch(idOf(fission.Rollout, "a"), fields{"spec": fields{part: fields{"metadata": nil}}})
			w.sleep(settled)
			if reason := w.statusOfA().Failure.Reason; reason != api.ReasonInvalid || w.writes != 1 {
				w.breaks("it says %q, after %d writes", reason, w.writes)
			}
			w.deploy()
		})}}
	}
	playRows(t, rows)
}

func TestAWebhookMayChangeAllThatIsWritten(t *testing.T) {
	webhook := do(func(w *world) {
		w.mutations = map[fission.Kind]fields{
			fission.HTTPTrigger: {"host": "shop.example.com"}, fission.TimeTrigger: {"subpath": "/nightly"},
			fission.Function: {"idletimeout": int64(9)},
		}
	})
	next := change(a, setCode(good)).and(settled)
	row{steps: []step{webhook, next, next}, serves: "/a=a.good2 /b=b.good @daily=a.good2"}.play(t, &installations{})
}
