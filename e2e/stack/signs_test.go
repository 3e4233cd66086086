package stack_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/internal/cluster/status"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// crowd is clients that keep coming, whether or not the earlier ones have had an answer.
type crowd struct {
	mu sync.Mutex
	// sent counts the requests, good the answers with a 200, and bad all other answers.
	sent, good, bad int
}

func (c *crowd) counts() (good, bad, waiting int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.good, c.bad, c.sent - c.good - c.bad
}

// startCrowd calls orders until the test ends. Its requests have the methods in turn.
func (p *project) startCrowd(t *testing.T, interval time.Duration, methods ...string) *crowd {
	t.Helper()
	c := &crowd{}
	var requests sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	t.Cleanup(func() { stop(); requests.Wait() })
	count := func(counter *int) {
		c.mu.Lock()
		defer c.mu.Unlock()
		*counter++
	}
	requests.Go(func() {
		ticks := time.Tick(interval)
		for i := 0; i < maxRequests && ctx.Err() == nil; i++ {
			count(&c.sent)
			requests.Go(func() {
				got := send(ctx, methods[i%len(methods)], "http://"+cluster.Router+p.path("orders"), http.Header{})
				count(map[bool]*int{true: &c.good, false: &c.bad}[got.status == http.StatusOK])
			})
			select {
			case <-ticks:
			case <-ctx.Done():
			}
		}
	})
	return c
}

func (c *crowd) await(t *testing.T, good, bad int) {
	t.Helper()
	eventually(t, func() string {
		goodSoFar, badSoFar, _ := c.counts()
		return unless(goodSoFar >= good && badSoFar >= bad, "%d good answers, and %d others", goodSoFar, badSoFar)
	})
}

// handler returns the code of a function that runs some lines, and then answers "new".
func handler(lines ...string) files {
	return files{"orders/main.py": "import time\nfrom flask import request\nfirst = []\n\ndef main():\n    " +
		strings.Join(append(lines, "return 'new'"), "\n    ") + "\n"}
}

// withDefaults gives orders three methods, and the timeout that Fission would.
func withDefaults(s *shop) {
	s.Timeout = 60
	s.Trigger = fmt.Sprintf("{http: {path: /%s/orders, methods: [GET, POST, DELETE]}}", s.Namespace)
}

// installOld starts a test with a first release that answers "old".
func installOld(t *testing.T, d deployer) (*project, release) {
	t.Helper()
	p := newProject(t, readyToRun, withDefaults)
	release := d.setUp(t, p)
	testkit.Write(t, p.Dir, answering("old", 200, 0))
	require.NoError(t, release(t))
	return p, release
}

// finalVerdict releases some code, and returns why that has failed for good. The old code must serve by then.
func (p *project) finalVerdict(t *testing.T, release release, code files) (message string) {
	t.Helper()
	testkit.Write(t, p.Dir, code)
	err := release(t) // a deployer does not wait for all of the observation
	eventually(t, func() string {
		for _, r := range list(t, p.Namespace, fission.Rollout) {
			message = field(r, "status.message")
			phase, isFinal := field(r, "status.phase"), field(r, "status.failure.isProvisional") == ""
			return unless(phase == string(api.Failed) && isFinal, "it is %s: %s", phase, message)
		}
		require.Error(t, err)
		message = err.Error()
		return ""
	})
	t.Log(message)
	p.answers(t, "orders", "old")
	return message
}

// countIn returns the number that a verdict must have at the first group of a pattern.
func countIn(t *testing.T, verdict, pattern string) int {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(verdict)
	require.NotNil(t, match, "%q does not match %s", verdict, pattern)
	count, _ := strconv.Atoi(match[1])
	return count
}

func (p *project) warnings(t *testing.T, reason string) string {
	t.Helper()
	return p.Run(t, "kubectl", "get", "events", "--field-selector=type=Warning,reason="+reason, "-o",
		`jsonpath={range .items[*]}{.count} {.message}{"\n"}{end}`)
}

// All of these have the default settings of a rollout.
func TestTheJudgeSeesWhatClientsSee(t *testing.T) {
	needCluster(t)
	const get, post = http.MethodGet, http.MethodPost
	t.Run("every POST hangs", func(t *testing.T) {
		p, release := installOld(t, byKubectl)
		c := p.startCrowd(t, requestInterval, get, get, post)
		c.await(t, 60, 0)
		verdict := p.finalVerdict(t, release, handler("if request.method == 'POST': time.sleep(300)"))
		said := countIn(t, verdict, `POST \S+/orders: (\d+) of \d+ requests have had no answer`)
		_, bad, waiting := c.counts()
		t.Log(said, bad, waiting)
		assert.InDelta(t, bad+waiting, said, 10, "some come while the traffic moves back")
		assert.Less(t, bad+waiting, 30, "the first would time out after 200")
	})
	t.Run("a quiet route fails", func(t *testing.T) {
		p, release := installOld(t, byFluxGit)
		c := p.startCrowd(t, requestInterval, append(strings.Fields(strings.Repeat(get+" ", 24)), http.MethodDelete)...)
		c.await(t, 75, 0)
		verdict := p.finalVerdict(t, release, handler("if request.method == 'DELETE': return 'oops', 500"))
		_, bad, _ := c.counts()
		assert.InDelta(t, bad, countIn(t, verdict, `DELETE \S+/orders: (\d+) of \d+ requests failed`), 1)
		assert.LessOrEqual(t, bad, 5)
	})
	t.Run("every answer is 401", everyAnswerIs401)
	t.Run("it starts to fail after 30 s", func(t *testing.T) {
		p, release := installOld(t, byKubectl)
		p.startCrowd(t, requestInterval, get).await(t, 60, 0)
		p.finalVerdict(t, release, handler("first.append(time.time())",
			"if time.time() > first[0] + 30: return 'oops', 500"))
		assert.Contains(t, p.warnings(t, api.ReasonTurnedBack), "requests failed")
	})
	t.Run("one request in 5 s, under apply", func(t *testing.T) {
		p, release := installOld(t, byApply)
		c := p.startCrowd(t, 5*time.Second, get)
		c.await(t, 3, 0)
		verdict := p.finalVerdict(t, release, answering("new", 500, 10))
		_, bad, _ := c.counts()
		assert.Equal(t, bad, countIn(t, verdict, `GET \S+/orders: (\d+) of \d+ requests failed`))
	})
	for _, d := range spread(1, byApply, byKubectl) {
		t.Run("a rename, under "+d.name, func(t *testing.T) { aRenameIsJudged(t, d) })
	}
	t.Run("a good release meets an outage of 5 s", aGoodReleaseMeetsAnOutage)
	t.Run("after it has passed", afterItHasPassed)
}

func everyAnswerIs401(t *testing.T) {
	p, release := installOld(t, byKubectl)
	c := p.startCrowd(t, requestInterval, http.MethodGet)
	c.await(t, 60, 0)
	verdict := p.finalVerdict(t, release, answering("new", 401, 10))
	assert.LessOrEqual(t, countIn(t, verdict, `GET \S+/orders: (\d+) of \d+ requests got a 4xx`), 100, "10 s of them")

	p.Run(t, "fission-krm", "approve", "orders")
	require.NoError(t, p.awaitPhase(t, api.Ready))
	c.await(t, 0, 100)
	p.hasStatus(t, "orders", status.Healthy, "")
}

func aRenameIsJudged(t *testing.T, d deployer) {
	p, release := installOld(t, d)
	c := p.startCrowd(t, requestInterval, http.MethodGet)
	c.await(t, 60, 0)
	testkit.Write(t, p.Dir, answering("new", 401, 10))
	testkit.Write(t, p.Dir, files{"fission.yaml": strings.Replace(p.files(t)["fission.yaml"], "name: orders", "name: sales", 1)})
	if d.name == byKubectl.name { // which prunes nothing
		p.Run(t, "kubectl", "delete", "fissionrollout", "orders")
	}
	assert.Regexp(t, `sales-\w+ was turned back: GET \S+/orders: \d+ of \d+ requests got a 4xx, against 0 of \d\d+`, release(t))
	p.answers(t, "orders", "old")
}

// database returns a URL, and a function that takes that down or brings it up.
func (p *project) database(t *testing.T) (url string, setUp func(bool)) {
	t.Helper()
	dir, url := cluster.Files()
	setUp = func(isUp bool) {
		if testkit.Write(t, dir, files{p.Namespace + ".db": "up"}); !isUp {
			require.NoError(t, os.Remove(filepath.Join(dir, p.Namespace+".db")))
		}
	}
	setUp(true)
	return url + "/" + p.Namespace + ".db", setUp
}

func aGoodReleaseMeetsAnOutage(t *testing.T) {
	p := newProject(t, readyToRun, withDefaults)
	url, setUp := p.database(t)
	testkit.Write(t, p.Dir, withDatabase("old", url))
	p.apply(t)
	c := p.startCrowd(t, requestInterval, http.MethodGet)
	c.await(t, 60, 0)
	testkit.Write(t, p.Dir, withDatabase("new", url))
	ended := make(chan testkit.Outcome, 1)
	go func() { ended <- p.Try(t, "fission-krm", "apply") }()
	p.answers(t, "orders", "new")
	setUp(false)
	c.await(t, 0, int(5*time.Second/requestInterval))
	setUp(true)
	out := <-ended
	require.Zero(t, out.Code, out.Stderr)
	assert.Contains(t, out.Stderr, "the old code does as badly")
	p.answers(t, "orders", "new")
}

func afterItHasPassed(t *testing.T) {
	p := newProject(t, readyToRun, withDefaults)
	url, setUp := p.database(t)
	release := byKubectl.setUp(t, p)
	testkit.Write(t, p.Dir, withDatabase("old", url))
	require.NoError(t, release(t))
	c := p.startCrowd(t, requestInterval, http.MethodGet, http.MethodPost)
	c.await(t, 60, 0)

	const dropped = `drops POST \S+/orders, which had \d\d+ of \d\d+ requests`
	p.edit(t, func(s *shop) { s.Trigger = "" })
	testkit.Write(t, p.Dir, withDatabase("old", url))
	assert.Regexp(t, dropped, p.Try(t, "fission-krm", "diff", "--against=cluster").Stdout)
	require.NoError(t, release(t))
	assert.Regexp(t, dropped, p.history(t, "orders")[0].Verdict)
	eventually(t, func() string {
		warnings := p.warnings(t, "RouteDropped")
		return unless(regexp.MustCompile(dropped).MatchString(warnings), "the Events are %q", warnings)
	})

	setUp(false)
	eventually(t, func() string {
		warnings := p.warnings(t, api.ConditionFailing)
		isOne := strings.HasPrefix(warnings, "1 ") && strings.Count(warnings, "GET ") == 1
		return unless(isOne, "the Events are %q", warnings)
	})
	r := get(t, fission.Rollout, p.Namespace, "orders")
	assert.Equal(t, metav1.ConditionTrue, condition(r, api.ConditionFailing).Status)
	assert.Equal(t, metav1.ConditionTrue, condition(r, api.ConditionReady).Status)
}

func TestStatusGoesByTheSameSigns(t *testing.T) {
	p, _ := installOld(t, byApply)
	p.startCrowd(t, requestInterval, http.MethodGet, http.MethodPost).await(t, 60, 0)
	for _, row := range []struct {
		code files
		says string
	}{
		{answering("new", 401, 10), `requests got a 4xx`},
		{answering("new", 429, 5), `requests failed(.|\n)*ignoreStatus: \[429\]`},
		{handler("if request.method == 'POST': time.sleep(300)"), `POST \S+: \d+ of \d+ requests have had no answer`},
	} {
		testkit.Write(t, p.Dir, row.code)
		p.apply(t, "--no-check")
		assert.Regexp(t, row.says, p.hasStatus(t, "orders", status.Failing, "Failing"))
		p.Run(t, "fission-krm", "rollback", "orders")
	}
}

func TestAnIgnoredStatusIsAGoodAnswer(t *testing.T) {
	p, _ := installOld(t, byApply)
	c := p.startCrowd(t, requestInterval, http.MethodGet)
	c.await(t, 60, 0)
	p.edit(t, func(s *shop) { s.MoreSpec = "rollout: {observe: 10s, ignoreStatus: [429]}" })
	testkit.Write(t, p.Dir, answering("new", 429, 5))
	p.apply(t)
	c.await(t, 0, 30)
	p.hasStatus(t, "orders", status.Healthy, "")
}

func TestAStreamIsNoHang(t *testing.T) {
	p, _ := installOld(t, byApply)
	c := p.startCrowd(t, requestInterval, http.MethodGet)
	c.await(t, 60, 0)
	p.edit(t, func(s *shop) { s.MoreSpec = "rollout: {observe: 10s}" })
	testkit.Write(t, p.Dir, handler("yield 'new'", "time.sleep(30)"))
	p.apply(t)
	_, bad, open := c.counts()
	assert.Zero(t, bad)
	assert.Greater(t, open, 50)
}
