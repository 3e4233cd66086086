package stack_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/e2e/stack"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
)

const failsItsMessages = "fails"

// withQueue has orders answer each message with its version and the message. Its lists are named for its namespace.
func withQueue(s *shop) {
	s.Trigger = fmt.Sprintf("{queue: {type: redis, topic: %[1]s}, spec: {respTopic: %[1]s-done, errorTopic: %[1]s-failed, "+
		"pollingInterval: 1, metadata: {address: %[2]q, listName: %[1]s}}}", s.Namespace, cluster.Redis())
	s.Answer = fmt.Sprintf("(CODE + ' ' + request.data.decode(), 500 if CODE == %q else 200)", failsItsMessages)
	s.MoreSpec = "rollout: {observe: 5s}"
}

func (p *project) redis(t *testing.T, args ...string) []string {
	t.Helper()
	host, port, _ := net.SplitHostPort(cluster.Redis())
	out := p.Run(t, append([]string{"redis-cli", "-h", host, "-p", port, "--raw"}, args...)...)
	return slices.DeleteFunc(strings.Split(out, "\n"), func(line string) bool { return line == "" })
}

func (p *project) done(t *testing.T) []string {
	return p.redis(t, "lrange", p.Namespace+"-done", "0", "-1")
}

// failure is what a connector puts on the list of errors.
type failure struct {
	Message    string
	StatusCode int
}

func (p *project) failed(t *testing.T) (all []failure) {
	t.Helper()
	reports := p.redis(t, "lrange", p.Namespace+"-failed", "0", "-1")
	require.NoError(t, json.Unmarshal([]byte("["+strings.Join(reports, ",")+"]"), &all))
	return all
}

// produce sends numbered messages until it is stopped, and then says how many.
func (p *project) produce(t *testing.T) (stop func() int) {
	t.Helper()
	connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", cluster.Redis())
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	sent := make(chan int, 1)
	go func() {
		defer connection.Close()
		n, reply := 0, make([]byte, 64)
		for ticks := time.Tick(requestInterval); n < maxRequests && ctx.Err() == nil; <-ticks {
			n++
			fmt.Fprintf(connection, "RPUSH %s %d\r\n", p.Namespace, n)
			_, _ = connection.Read(reply) // a message that has not arrived shows as lost
		}
		sent <- n
	}()
	return func() int {
		cancel()
		return <-sent
	}
}

// consumes waits until some more messages have been answered, the last of them by a version.
func (p *project) consumes(t *testing.T, version string) {
	t.Helper()
	before := len(p.done(t))
	eventually(t, func() string {
		done := p.done(t)
		return unless(len(done) > before+20 && strings.HasPrefix(done[len(done)-1], version+" "),
			"%d more messages are done, the last by %q", len(done)-before, done[max(len(done)-1, 0):])
	})
}

// The cases share mqt-keda, and stop it.
func TestAQueueLosesNothing(t *testing.T) {
	needCluster(t)
	for _, d := range spread(2, byKubectl, byApply) {
		t.Run(d.name, func(t *testing.T) {
			p := projectIn(t, cluster.unusedOfPlatform, readyToRun, poolmgr, withQueue)
			p.grantSecret(t)
			release := d.setUp(t, p)
			require.NoError(t, release(t))
			eventually(t, func() string {
				replicas := field(get(t, deployment, p.Namespace, "orders"), "spec.replicas")
				return unless(replicas == "0", "KEDA leaves the connector of an empty queue with %s pods", replicas)
			})
			stop := p.produce(t)
			p.consumes(t, "v1")

			p.edit(t, code("v2"))
			require.NoError(t, release(t))
			p.consumes(t, "v2")
			p.edit(t, code(doesNotLoad))
			require.ErrorContains(t, release(t), "no database")
			p.consumes(t, "v2")
			p.edit(t, code("v3"))
			require.NoError(t, release(t))
			p.consumes(t, "v3")
			p.awaitGood(t)
			p.operates(t, "rollback", "orders")
			p.consumes(t, "v2")

			p.movesWhileMqtKedaIsDown(t, release)
			p.getsItsConnectorBack(t, release)
			assert.Empty(t, p.failed(t))

			p.awaitGood(t)
			p.edit(t, code(failsItsMessages))
			require.ErrorContains(t, release(t), "was turned back")
			p.hasCountedItsFailures(t)
			p.consumes(t, "v4")
			p.hasHadEachOnce(t, stop())
		})
	}
}

// hasCountedItsFailures adds up the verdicts, since a release that has failed only one message gets another trial.
func (p *project) hasCountedItsFailures(t *testing.T) {
	t.Helper()
	eventually(t, func() string {
		said, counted := p.Run(t, "fission-krm", "history", "orders", "--output=json"), 0
		for _, counts := range regexp.MustCompile(`in all it has failed (\d+) of (\d+) messages`).FindAllStringSubmatch(said, -1) {
			require.Equal(t, counts[1], counts[2], said)
			n, _ := strconv.Atoi(counts[1])
			counted += n
		}
		failed := len(p.failed(t))
		return unless(counted > 0 && counted == failed, "%d messages have failed, and it says: %s", failed, said)
	})
	t.Log("the bad release has failed", len(p.failed(t)), "messages")
}

// awaitGood waits until the last release has passed.
func (p *project) awaitGood(t *testing.T) {
	t.Helper()
	require.NoError(t, p.awaitPhase(t, api.Ready))
}

func (p *project) movesWhileMqtKedaIsDown(t *testing.T, release release) {
	t.Helper()
	target := func() string {
		return field(get(t, fission.QueueTrigger, p.Namespace, "orders"), "spec.functionref.name")
	}
	old := target()
	scale(t, stack.Platform, "mqtrigger-keda", 0)
	p.edit(t, code("v4"))
	released := make(chan error, 1)
	go func() { released <- release(t) }()
	eventually(t, func() string { return unless(target() != old, "the trigger has not moved") })
	for range 6 { // which is longer than the observation and the drain together
		p.consumes(t, "v2")
	}
	assert.Empty(t, released)
	assert.Contains(t, p.Try(t, "fission-krm", "status").Stdout, "still calls "+old)
	scale(t, stack.Platform, "mqtrigger-keda", 1)
	require.NoError(t, <-released)
	p.consumes(t, "v4")
	assert.Equal(t, "300", field(get(t, fission.QueueTrigger, p.Namespace, "orders"), "spec.cooldownPeriod"))
}

// getsItsConnectorBack also shows how a trigger is made anew, as Fission up to 1.24 needs for each move.
func (p *project) getsItsConnectorBack(t *testing.T, release release) {
	t.Helper()
	before := p.specs(t, fission.QueueTrigger)
	p.Run(t, "kubectl", "delete", "deployment", "orders")
	p.Run(t, "kubectl", "annotate", "fissionrollouts", "--all", "looked-at=now") // or it would be within five minutes
	require.NoError(t, release(t))
	eventually(t, func() string {
		isNew := !maps.Equal(before, p.specs(t, fission.QueueTrigger))
		return unless(isNew && len(list(t, p.Namespace, "ScaledObject.keda.sh")) == 1, "the trigger is not made anew")
	})
	p.consumes(t, "v4")
}

// That of a hashed function has a new name with each release.
func TestAWatchFollowsItsFunction(t *testing.T) {
	p := newProject(t, readyToRun, poolmgr, stable, func(s *shop) {
		s.Trigger, s.MoreSpec = "{watch: {type: service}}", "rollout: {observe: 0}"
		s.Answer = `print(CODE, 'sees it' if b'for-' + CODE.encode() in request.data else 'sees another') or ''`
	})
	var uids []string
	for _, version := range []string{"v1", "v2"} {
		p.edit(t, code(version))
		p.apply(t)
		p.Run(t, "kubectl", "create", "service", "clusterip", "for-"+version, "--tcp=80")
		eventually(t, func() string {
			log := p.Try(t, "fission-krm", "logs", "orders").Stdout
			return unless(strings.Contains(log, version+" sees it"), "its log is %q", log)
		})
		uids = append(uids, field(get(t, fission.WatchTrigger, p.Namespace, "orders"), "metadata.uid"))
	}
	assert.Equal(t, uids[0], uids[1], "this Fission needs no new trigger")
}

func (p *project) hasHadEachOnce(t *testing.T, sent int) {
	t.Helper()
	eventually(t, func() string {
		handled := len(p.done(t)) + len(p.failed(t))
		return unless(handled >= sent, "%d of %d messages are accounted for", handled, sent)
	})
	var got, want []string
	for _, answer := range p.done(t) {
		got = append(got, strings.Fields(answer)[1])
	}
	for _, f := range p.failed(t) {
		got = append(got, f.Message)
	}
	for n := range sent {
		want = append(want, strconv.Itoa(n+1))
	}
	assert.Equal(t, slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got)))
	t.Log(sent, "messages")
}
