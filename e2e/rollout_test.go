package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/fission-krm/fission-krm/internal/testkit"
	"github.com/fission-krm/fission-krm/pkg/fission"
)

const (
	shopHead = `
  defaults: {environment: python}
  environments: [{name: python, image: python-env, builder: python-builder}]
  functions:
  - {name: orders, source: {dir: orders}, executor: newdeploy, env: {A: b}, triggers: [{http: {path: /orders}}, {watch: {type: pod}}]}
  - {name: steady, package: orders, naming: stable, triggers: [{cron: "@daily"}]}`
	shopExtra = "\n  - {name: extra, deployment: {dir: extra}, triggers: [{http: {path: /extra}}]}"
)

// shop is a project, its namespace, and Fission at work there.
type shop struct {
	in
	*cluster
	namespace string
}

func newShop(t *testing.T) shop {
	t.Helper()
	c := startCluster(t)
	namespace := c.namespace(t)
	c.runFission(t, namespace)
	dir := testkit.Repo(t, files{"fission.yaml": testkit.Config(shopHead + shopExtra), "orders/main.py": "v1", "extra/main.py": "x"})
	return shop{in{Dir: dir, Env: []string{kubeconfig(t, c.env.Config, namespace)}}, c, namespace}
}

func (s shop) edit(t *testing.T, code string) {
	t.Helper()
	testkit.Write(t, s.Dir, files{"orders/main.py": code})
}

func (s shop) configure(t *testing.T, spec string) {
	t.Helper()
	testkit.Write(t, s.Dir, files{"fission.yaml": testkit.Config(spec)})
}

func (s shop) live(t *testing.T) testkit.Objects {
	t.Helper()
	return s.objects(t, s.namespace)
}

// serving follows the route to the code behind it.
func (s shop) serving(t *testing.T) string {
	t.Helper()
	live := s.live(t)
	fn := live.Get(t, fission.Function, field(live.Get(t, fission.HTTPTrigger, "orders"), "spec.functionref.name"))
	pkg := live.Get(t, fission.Package, field(fn, "spec.package.packageref.name"))
	code, _ := testkit.Unzip(t, decode(t, field(pkg, "spec.source.literal")))
	return code["main.py"]
}

// versions returns the resourceVersion of each object of the given kinds.
func (s shop) versions(t *testing.T, kinds ...fission.Kind) map[string]string {
	t.Helper()
	versions, live := map[string]string{}, s.live(t)
	for _, kind := range kinds {
		for _, o := range live.OfKind(kind) {
			versions[string(kind)+"/"+o.Name()] = field(o, "metadata.resourceVersion")
		}
	}
	return versions
}

// deployer releases the project as it is. It stops dead after so many writes, unless that is 0.
type deployer func(t *testing.T, writes int) (finished bool, err error)

// releaseHistory takes a deployer through a project's life, while gc runs as eagerly as it can.
func releaseHistory(t *testing.T, s shop, deploy deployer) {
	t.Helper()
	history := s.record(t, s.namespace)
	var collected atomic.Int32
	inBackground(t, 20*time.Millisecond, func(ctx context.Context) {
		gc := exec.CommandContext(ctx, "fission-krm", "gc", "--keep=0", "--min-age=0s", "--yes")
		gc.Env = append(os.Environ(), s.Env...)
		out, err := gc.CombinedOutput()
		assert.True(t, err == nil || ctx.Err() != nil, "gc: %s", out)
		collected.Add(int32(strings.Count(string(out), " deleted\n")))
	})
	release := func(code string) {
		s.edit(t, code)
		_, err := deploy(t, 0)
		require.NoError(t, err, code)
		require.Equal(t, code, s.serving(t))
	}
	release("v1")
	release("v2")

	serveKinds := []fission.Kind{fission.Function, fission.HTTPTrigger, fission.TimeTrigger, fission.WatchTrigger}
	before := s.versions(t, serveKinds...)
	s.edit(t, brokenSource)
	_, err := deploy(t, 0)
	require.ErrorContains(t, err, "ailed")
	assert.Equal(t, before, s.versions(t, serveKinds...), "a broken build leaves the serving objects untouched")

	release("v3")
	release("v2") // a rollback

	s.configure(t, shopHead)
	release("v2")
	assert.NotContains(t, s.live(t).Names(), "HTTPTrigger/extra")

	// Each release is killed one write later than the one before, and its successor takes over from there.
	kills := 0
	for finished := false; !finished; kills++ {
		s.edit(t, fmt.Sprint("k", kills))
		finished, err = deploy(t, kills+1)
		require.NoError(t, err)
		if kills%2 == 1 {
			release(fmt.Sprint("k", kills))
		}
	}
	assert.Greater(t, kills, 3)
	release("v4")

	require.Eventually(t, func() bool { return len(s.live(t).OfKind(fission.Package)) == 1 }, 30*time.Second, 100*time.Millisecond, "old Packages go")
	assert.Len(t, s.live(t).OfKind(fission.Function), 2)
	assert.Empty(t, history.outages(t))
	t.Logf("%d kills; gc deleted %d objects", kills-1, collected.Load())
}

func TestRolloutWithApply(t *testing.T) {
	s := newShop(t)
	transport, err := rest.TransportFor(s.env.Config)
	require.NoError(t, err)
	target, err := url.Parse(s.env.Config.Host)
	require.NoError(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.Transport, forward.ErrorHandler = transport, func(http.ResponseWriter, *http.Request, error) {}

	releaseHistory(t, s, func(t *testing.T, writes int) (bool, error) {
		ctx, kill := context.WithCancel(t.Context())
		defer kill()
		var written atomic.Int32
		gate := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && int(written.Add(1)) > writes && writes > 0 {
				kill()
				panic(http.ErrAbortHandler)
			}
			forward.ServeHTTP(w, r)
		}))
		defer gate.Close()
		apply := exec.CommandContext(ctx, "fission-krm", "apply", "--prune", "--timeout=1m")
		apply.Dir, apply.Env = s.Dir, append(os.Environ(), kubeconfig(t, &rest.Config{Host: gate.URL}, s.namespace))
		out, err := apply.CombinedOutput()
		if err != nil && ctx.Err() == nil {
			return true, fmt.Errorf("%w: %s", err, out)
		}
		return ctx.Err() == nil, nil
	})
}

// TestOneStageHasOutages shows that the watch can see what it is there to see.
func TestOneStageHasOutages(t *testing.T) {
	s := newShop(t)
	history := s.record(t, s.namespace)
	s.apply(t, s.Run(t, "fission-krm", "render", "-n", s.namespace))
	assert.NotEmpty(t, history.outages(t))
}
