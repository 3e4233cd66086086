package simulation_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/judge"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// This file has the rows for queues, and for other releases of Fission than 1.27.

func withEvents(s *setting)     { s.hasEvents = true }
func onOlderFission(s *setting) { s.hasEvents, s.isOlder = true, true }

// withEventsOn is whatServes, if a has some code.
func withEventsOn(c string) string {
	return strings.ReplaceAll("/a=a.X /b=b.good @daily=a.X orders=a.X pod=a.X", "X", c)
}

func scalerIsDownFor(lasts time.Duration) step { return do(func(w *world) { w.stopScalerFor(lasts) }) }

// keepOnly drops each trigger of a but one, by its address.
func keepOnly(address string) step {
	return change(a, func(_ *world, f, _ *function, _ int) string {
		f.triggers = slices.DeleteFunc(f.triggers, func(t trigger) bool { return t.address != address })
		return "a keeps only " + address
	}).and(settled)
}

func (w *world) failedMessages() (sum int64) {
	for c, calls := range w.calls {
		if c.route == judge.Unrouted && c.status >= 400 {
			sum += int64(calls)
		}
	}
	return sum
}

func says(words string) step {
	return do(func(w *world) {
		if said := w.statusOfA().Message; !strings.Contains(said, words) {
			w.breaks("it says %q, and not %q", said, words)
		}
	})
}

func TestQueues(t *testing.T) {
	const onlyQueue = "/b=b.good orders=a.good"
	isNotReady := holds("it is not Ready", func(w *world) bool { return !w.statusOfA().IsReady() })
	hasTrueCount := func(t *testing.T, w *world) {
		assert.Contains(t, w.failures["a"], fmt.Sprintf("in all it has failed %d of %[1]d messages",
			w.failedMessages()),
			w.report())
	}
	rows := map[string]row{
		"a move waits for mqt-keda, and so does its observation": {
			tools: onlyController(), serves: withEventsOn("good1"),
			steps: []step{
				scalerIsDownFor(150 * time.Second), change(a, setCode(good)).and(140 * time.Second),
				happen(collectGarbage), isServing("/a=a.good1 /b=b.good @daily=a.good1 orders=a.good pod=a.good1"),
				says("the connector of the queue trigger in still calls a-"), isNotReady,
				until("orders=a.good1").and(50 * time.Second),
				holds("it is observed", func(w *world) bool { return w.statusOfA().Phase == api.Observing }),
			},
		},
		"so does `apply`": {
			tools: onlyApply(), serves: withEventsOn("good1"),
			steps: []step{
				scalerIsDownFor(150 * time.Second), change(a, setCode(good)).and(140 * time.Second),
				holds("it runs", func(w *world) bool { return w.isDeploying }),
			},
		},
		"if that takes too long, it goes back, and is tried again": {
			tools: onlyController(), serves: withEventsOn("good1"),
			steps: []step{
				scalerIsDownFor(4 * time.Minute), change(a, setCode(good)).and(200 * time.Second),
				isServing(withEventsOn("good")),
				holds("it has failed", func(w *world) bool { return w.statusOfA().Failure.Reason == api.ReasonConnectorStalled }),
			},
		},
		"a renamed function stays for its connector": {
			serves: "/a=f1.good /b=b.good @daily=f1.good orders=f1.good pod=f1.good",
			steps: []step{
				scalerIsDownFor(170 * time.Second), change(a, renameFunction).and(160 * time.Second),
				happen(collectGarbage),
				isServing("/a=f1.good /b=b.good @daily=f1.good orders=a.good pod=f1.good"),
			},
		},
		"a rollback waits for no connector, and stops it": {
			serves: withEventsOn("good1"),
			steps: []step{
				release(a, setCode(good)), scalerIsDownFor(time.Minute), happen(rollBack).and(10 * time.Second),
				isServing("/a=a.good /b=b.good @daily=a.good pod=a.good"), until(withEventsOn("good")).and(settled),
				happen(retry),
			},
		},
		"a release that fails has its messages counted": {
			serves: onlyQueue, steps: []step{keepOnly("orders"), change(a, setCode(failing))}, then: hasTrueCount,
		},
		"and one that rejects them": {
			serves: onlyQueue, steps: []step{keepOnly("orders"), change(a, setCode(rejecting))}, then: hasTrueCount,
		},
		"it gets no more while mqt-keda is down": {
			serves: onlyQueue,
			steps: []step{
				keepOnly("orders"), change(a, setCode(failing)), until("orders=a.failing1"),
				scalerIsDownFor(time.Minute),
			},
			then: func(t *testing.T, w *world) {
				hasTrueCount(t, w)
				assert.Less(t, w.failedMessages(), int64(15), "ten come each second")
			},
		},
		"one message that fails sends a release back, and it gets another trial": {
			adjust: func(s *setting) { s.hasEvents, s.requestsPerSecond = true, 0.1 }, serves: onlyQueue + "1",
			steps: []step{
				keepOnly("orders"), change(a, setCode(good)), until("orders=a.good1"),
				do(func(w *world) {
					w.count()
					w.calls[call{w.consumerOf("in").Name, judge.Unrouted, 500}]++
				}).and(5 * time.Second),
				isServing(onlyQueue),
			},
		},
		"a pod that KEDA starts during a canary ends nothing": {
			settings: `{"canary": {"steps": [50], "interval": "10m"}}`, serves: withEventsOn("good1"),
			steps: []step{
				change(a, setCode(good)).and(450 * time.Second),
				do(func(w *world) { w.remove(nil, idOf(kube.Pod, "connector-in")) }).and(10 * time.Second),
				do(func(w *world) { w.restartConnector("in") }),
				until("/a=a.good+a.good1"), holds("it has not failed", func(w *world) bool { return w.failures["a"] == "" }),
			},
		},
		"while nothing can make a connector, it says so and writes nothing": {
			tools: onlyController(), serves: withEventsOn("good"),
			steps: []step{
				scalerIsDownFor(time.Hour), do(func(w *world) { w.remove(nil, connectorOf("in")) }).and(50 * time.Minute),
				says("the connector of the queue trigger in does not exist"),
				holds("it is at rest", func(w *world) bool { return time.Since(w.lastWrite) > 40*time.Minute }).and(settled * 2),
			},
		},
		"one that goes just after a move comes back soon": {
			tools: onlyController(), serves: withEventsOn("good1"),
			steps: []step{
				change(a, setCode(good)), until("orders=a.good1"),
				do(func(w *world) { w.remove(nil, connectorOf("in")) }).and(30 * time.Second),
				isServing(withEventsOn("good1")),
			},
		},
		"a connector that someone has deleted comes back": {
			tools: onlyController(), serves: withEventsOn("good"),
			steps: []step{do(func(w *world) { w.remove(nil, connectorOf("in")) })},
		},
	}
	for name, r := range rows {
		if r.adjust == nil {
			r.adjust = withEvents
		}
		rows[name] = r
	}
	playRows(t, rows)
}

func TestAConnectorThatIsShutOut(t *testing.T) {
	obstacle := &rollout.Obstacle{Reason: api.ReasonConnectorShutOut, Cause: "it gets 401", Cure: "change the chart"}
	set := func(o *rollout.Obstacle) step { return do(func(w *world) { w.obstacle = o }) }
	isSaid := holds("it names the cure", func(w *world) bool {
		return w.hasFailed("a") && strings.Contains(w.failures["a"], obstacle.Error())
	})
	deployAgain := do(func(w *world) { w.deploy() })
	playRows(t, map[string]row{
		"gets no trigger until that is cured": {
			serves: "/a=a.good /b=b.good /t1=a.good @daily=a.good",
			steps: []step{
				set(obstacle), release(a, addTrigger(fission.QueueTrigger)), isSaid,
				holds("there is no trigger", func(w *world) bool { return w.names(fission.QueueTrigger) == nil }),
				set(nil), deployAgain,
			},
		},
		"holds back no other function": {
			adjust: withEvents, serves: strings.Replace(withEventsOn("good1"), "b.good", "b.good2", 1),
			steps: []step{
				set(obstacle), change(a, setCode(good)), release(b, setCode(good)), isSaid,
				until("/a=a.good /b=b.good2"),
				set(nil), deployAgain,
			},
		},
		"is not Ready if it was there first": {
			tools: onlyController(), adjust: withEvents, serves: withEventsOn("good"),
			steps: []step{do(func(w *world) { w.sleep(time.Second) }), set(obstacle).and(settled), isSaid, set(nil)},
		},
		"holds up no way back": {
			adjust: withEvents, serves: withEventsOn("good"),
			steps: []step{
				release(a, setCode(good)), set(obstacle), rollsBack(), isServing(withEventsOn("good")),
				set(nil), release(a, setCode(good)), set(obstacle), release(a, revert).with(1),
				isServing(withEventsOn("good")),
				set(nil), deployAgain,
			},
		},
	})
}

func TestAStreamIsNeverReadAgain(t *testing.T) {
	connector := func(w *world) string { return w.live.get(connectorOf(kinesis)).ResourceVersion }
	addStream := change(a, func(_ *world, f, _ *function, _ int) string {
		f.triggers = append(f.triggers, trigger{fission.QueueTrigger, kinesis, kinesis, ""})
		return "a gets a stream"
	})
	with := func(more ...step) []step {
		return slices.Concat([]step{addStream, release(a, setCode(good))}, more, []step{
			do(func(w *world) { w.functionsBefore = []string{connector(w)} }),
			release(a, setCode(good)), release(a, setCode(unloadable)), release(a, setCode(good)), rollsBack(),
			happen(retry),
		})
	}
	hasNotRestarted := func(t *testing.T, w *world) {
		assert.Contains(t, w.functionsBefore, connector(w), w.report())
		assert.EqualValues(t, 1, w.live.get(connectorOf(kinesis)).Generation, w.report())
	}
	isStable := func(s *setting) { s.isStable = true }
	playRows(t, map[string]row{
		"beside a route": {
			adjust: isStable, steps: with(), then: hasNotRestarted,
			serves: "/a=a.good4 /b=b.good @daily=a.good4 stream=a.good4",
		},
		"nor is its Function deleted": {
			adjust: isStable, serves: "/a=a.good /b=b.good @daily=a.good stream=a.good",
			then: hasFailed("a", "would skip records"),
			steps: []step{addStream.and(settled), change(a, func(_ *world, f, _ *function, _ int) string {
				f.executor = fission.Newdeploy
				return "a gets another executor"
			})},
		},
		"alone": {adjust: isStable, steps: with(keepOnly(kinesis)), then: hasNotRestarted, serves: "/b=b.good stream=a.good4"},
	})
}

// Each row also ends with the promises about watches and KEDA's Secret.
func TestFission124(t *testing.T) {
	rows := map[string]row{
		"a good release gets all events": {steps: []step{change(a, setCode(good))}, serves: withEventsOn("good1")},
		"also if mqt-keda is down": {
			steps: []step{scalerIsDownFor(time.Minute), change(a, setCode(good))}, serves: withEventsOn("good1"),
		},
		"failing code that takes over a route gets its requests in the end, and goes back": {
			serves: withEventsOn("good"), steps: []step{change(a, setCode(failing)), change(a, renameFunction).with(1)},
			then: hasFailed("f2", "was turned back"),
		},
		"good code that never gets that route ships in the end, however full its ledger is": {
			serves: "/a=b.good4 /b=b.good4",
			then:   func(t *testing.T, w *world) { assert.Contains(t, w.ledgerText("b"), `"lostDraws":7`) },
			steps: []step{
				keepOnly("/a"), release(b, setCode(good)), release(b, setCode(good)), release(b, setCode(good)),
				do(func(w *world) { w.standInsWinDraws = true }),
				change(b, setCode(good)), change(a, func(w *world, f, other *function, _ int) string {
					return moveAddress(w, f, other, 0) + ", and " + removeFunction(w, f, other, 0)
				}),
			},
		},
		"a build is tried again": {
			serves: withEventsOn("good1"),
			steps:  []step{do(func(w *world) { w.nextBuildLogs = []string{"no index"} }), release(a, setCode(good)), happen(retry)},
		},
		"a trigger that is newer than its Function is still a way back": {
			serves: "/b=b.good /p1=a.good",
			steps:  []step{keepOnly("pod"), release(a, onTrigger(changeAddress)), change(a, setCode(failing))},
		},
	}
	for _, bad := range []code{failing, rejecting, hanging} {
		rows[string(bad)+" code goes back"] = row{
			steps: []step{change(a, setCode(bad))}, serves: withEventsOn("good"), then: hasFailed("a", "was turned back"),
		}
	}
	for name, r := range rows {
		r.adjust = onOlderFission
		rows[name] = r
	}
	playRows(t, rows)
}

func TestFissionAfter127(t *testing.T) {
	functions := func(count int) step {
		return holds(fmt.Sprint("there are ", count, " Functions"), func(w *world) bool {
			return len(w.live[fission.Function]) == count && !w.isDeploying
		})
	}
	const next = "/a=a.good1 /b=b.good @daily=a.good1"
	playRows(t, map[string]row{
		"a Function outlasts the calls that are queued for it": {
			serves: next,
			steps: []step{
				do(func(w *world) { w.queuesCalls = true }), release(a, setCode(good)).and(6*time.Hour - time.Minute),
				happen(collectGarbage), functions(3), do(func(w *world) { w.sleep(settled); w.deploy() }).and(settled), functions(2),
			},
		},
		"or for their maxAge": {
			serves: next, tools: onlyController(),
			steps: []step{
				release(a, setLaterFields), release(a, setCode(good)).and(55 * time.Minute), functions(3),
				do(func(*world) {}).and(10 * time.Minute), functions(2),
			},
		},
		"a stand-in has the state of its function": {
			adjust: func(s *setting) { s.isStable = true }, serves: next,
			steps: []step{
				release(a, setLaterFields), change(a, setCode(good)), until("/a=a.good1"),
				holds("it has the keyspace a", func(w *world) bool {
					standIn := w.live.get(w.live.get(idOf(fission.HTTPTrigger, "a")).Refers(fission.Function))
					return standIn.id.Name != "a" && node.Text(standIn.Spec(), "state", "keyspace") == "a"
				}).and(2 * time.Hour), do(func(w *world) { w.deploy() }),
			},
		},
	})
}

func setLaterFields(_ *world, f, _ *function, _ int) string {
	f.hasLaterFields = true
	return f.name + " gets state, and an hour for its queued calls"
}
