package stack_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/e2e/stack"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// These releases depend on how a runtime loads code, and calls it.

func onNode(s *shop) { s.Image, s.Entrypoint = stack.NodeImage, "index" }

func matches(pattern, text string) bool { return regexp.MustCompile(pattern).MatchString(text) }

// runtimeOf returns the URL of a ready pod that has the labels, and its number of restarts.
func (p *project) runtimeOf(t *testing.T, selector string) (url, restarts string) {
	t.Helper()
	eventually(t, func() string {
		out := p.Try(t, "kubectl", "get", "pod", "-l", selector, "-o", `jsonpath={.items[0].status.podIP} `+
			`{.items[0].status.containerStatuses[?(@.name!="fetcher")].restartCount}`)
		address, count, _ := strings.Cut(out.Stdout, " ")
		url, restarts = "http://"+address+":8888", count
		return unless(out.Code == 0 && address != "" &&
			send(t.Context(), http.MethodGet, url+"/healthz", nil).status != 0,
			"no pod with %s answers", selector)
	})
	return url, restarts
}

// TestTheRuntimesBehaveLikeFissions holds ours to what Fission's own have been seen to do.
func TestTheRuntimesBehaveLikeFissions(t *testing.T) {
	needCluster(t)
	for name, row := range map[string]struct {
		adjust func(*shop)
		code   files
		// These are the statuses of GET /healthz before loading, of loading again, and of GET / after a crash.
		health, again, afterCrash int
	}{
		"python": {func(*shop) {}, files{"orders/main.py": "import os\nfrom flask import request\n\ndef main():\n" +
			"    if 'crash' in request.args:\n        os._exit(1)\n" +
			"    return request.path + ' ' + request.headers.get('X-Fission-Params-Id', '')\n"}, 200, 500, 200},
		"node": {onNode, files{"orders/index.js": "module.exports = async ({request}) => {\n" +
			"  if (request.query.crash) process.exit(1);\n" +
			"  return {status: 200, body: `${request.path} ${request.headers['x-fission-params-id']}`};\n};\n"}, 500, 400, 500},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, readyToRun, poolmgr, row.adjust, func(s *shop) {
				s.Trigger = "{http: {path: '/" + s.Namespace + "/orders/{id}'}}"
			})
			testkit.Write(t, p.Dir, row.code)
			p.apply(t)
			p.answers(t, "orders/7", "/ 7")

			pooled, _ := p.runtimeOf(t, "managed=true")
			assert.Equal(t, row.health, send(t.Context(), http.MethodGet, pooled+"/healthz", nil).status)
			assert.Equal(t, http.StatusInternalServerError, send(t.Context(), http.MethodGet, pooled, nil).status)

			loaded, _ := p.runtimeOf(t, "managed=false")
			assert.Equal(t, row.again, send(t.Context(), http.MethodPost, loaded+"/v2/specialize", nil).status)
			assert.Zero(t, send(t.Context(), http.MethodPost, loaded+"/?crash=1", nil).status)
			eventually(t, func() string {
				_, restarts := p.runtimeOf(t, "managed=false")
				return unless(restarts == "1", "it has restarted %s times", restarts)
			})
			assert.Equal(t, row.afterCrash, send(t.Context(), http.MethodGet, loaded, nil).status)
		})
	}
}

func TestABadReleaseIsHeldBack(t *testing.T) {
	needCluster(t)
	for name, row := range map[string]struct {
		adjust func(*shop)
		code   files
		// cause must match the report.
		cause string
	}{
		"Node code that exits after loading": {onNode, files{
			"orders/version.js": "exports.CODE = 'v1';\nsetTimeout(() => process.exit(1), 200);\n",
		}, "exit|restart"},
		"Node code with a syntax error":   {onNode, files{"orders/version.js": "exports.CODE = (\n"}, "(?i)syntax"},
		"Node code with a missing module": {onNode, files{"orders/version.js": "require('left-pad');\n"}, "left-pad|(?i)dependenc"},
		"Node code with a wrong export":   {onNode, files{"orders/index.js": "exports.other = () => {};\n"}, "export|entry ?point"},
		"a runtime that loads only when called": {func(s *shop) { s.Image = stack.LazyImage },
			files{"orders/version.py": "raise RuntimeError('no database')\n"}, "no database"},
	} {
		t.Run(name, func(t *testing.T) {
			p, release := byDefault(byApply).install(t, readyToRun, row.adjust, func(s *shop) { s.Timeout = 4 })
			testkit.Write(t, p.Dir, row.code)
			p.promisesToHoldBack(t, release, p.answer(), row.cause)
		})
	}
}

func TestANodeDependencyWithACommand(t *testing.T) {
	p := newProject(t)
	testkit.Write(t, p.Dir, files{
		"tool/package/package.json": `{"name": "tool", "version": "1.0.0", "bin": "index.js"}`,
		"tool/package/index.js":     "#!/usr/bin/env node\nexports.name = 'tool';\n",
		"src/package.json":          `{"dependencies": {"tool": "file:tool.tgz"}}`,
		"src/index.js":              "module.exports = async () => ({status: 200, body: require('tool').name});\n",
		"fission.yaml": testkit.Config(fmt.Sprintf(`
  environments: [{name: node, image: %s, builder: %s, spec: {poolsize: 1, terminationGracePeriod: 1}}]
  functions: [{name: f, environment: node, source: {dir: src}, triggers: [{http: {path: %s}}]}]`,
			stack.NodeImage, stack.NodeBuilderImage, p.path("f"))),
	})
	p.Run(t, "tar", "-czf", "src/tool.tgz", "-C", "tool", "package")
	report := p.fails(t, "apply")
	assert.Contains(t, report, "is a symlink; refusing to extract")
	assert.Contains(t, report, "put the line `bin-links=false` in an .npmrc")
	testkit.Write(t, p.Dir, files{"src/.npmrc": "bin-links=false\n"})
	p.apply(t)
	p.answers(t, "f", "tool")
}

func TestALoadFailureIsTriedOnce(t *testing.T) {
	p := newProject(t, readyToRun, poolmgr, code(doesNotLoad))
	assert.Contains(t, p.fails(t, "apply"), "no database")
	logs, err := filepath.Glob(filepath.Join(cluster.LogDir, p.Namespace+"_*.log"))
	require.NoError(t, err)
	loads := 0
	for _, path := range logs {
		log, err := os.ReadFile(path)
		require.NoError(t, err)
		loads += strings.Count(string(log), "RuntimeError: no database")
	}
	require.NotZero(t, loads)
	// Fission tries pod after pod until the request ends. Left alone, that is 20 times.
	promises(t, unless(loads <= 8, "the code was loaded %d times before the report", loads))
}

func TestTheCheckSendsWhatTheRouteWould(t *testing.T) {
	p := newProject(t, readyToRun, poolmgr, func(s *shop) {
		s.Trigger = "{http: {path: '/" + s.Namespace + "/orders/{id}'}}"
	})
	main := files{"orders/main.py": "from flask import request\n\ndef main():\n" +
		"    assert request.path == '/'\n    return 'order ' + request.headers['X-Fission-Params-Id']\n"}
	testkit.Write(t, p.Dir, main)
	p.apply(t)
	p.answers(t, "orders/7", "order 7")

	p.edit(t, func(s *shop) {
		s.MoreFunction = "check: {path: " + p.path("orders/7") + ", contains: order 7, timeout: 2s}"
	})
	testkit.Write(t, p.Dir, main)
	promises(t, isAccepted(byApply.setUp(t, p)(t)))
}

func TestAPullErrorThatGoesAway(t *testing.T) {
	p := newProject(t, readyToRun, poolmgr, func(s *shop) { s.Image = stack.FlakyImage })
	err := byApply.setUp(t, p)(t)
	p.awaitFullPools(t)
	promises(t, isAccepted(err))
}

func TestTheKubeletRestartsAContainerThatFailsItsLivenessProbe(t *testing.T) {
	p := newProject(t)
	for name, path := range map[string]string{"healthy": "/healthz", "unhealthy": "/"} {
		apply(t, fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: %s}, spec: {containers: [{"+
			"name: c, image: %s, livenessProbe: {httpGet: {port: 8888, path: %s}, periodSeconds: 1, "+
			"initialDelaySeconds: 2, timeoutSeconds: 10}}]}}", name, p.Namespace, stack.RuntimeImage, path))
	}
	status := func(name string) fission.Object { return get(t, pod, p.Namespace, name) }
	eventually(t, func() string {
		reason := field(status("unhealthy"), "status.containerStatuses.state.waiting.reason")
		return unless(reason == "CrashLoopBackOff", "it waits for %q", reason)
	})
	assert.NotEqual(t, "0", field(status("unhealthy"), "status.containerStatuses.restartCount"))
	assert.Equal(t, "0", field(status("healthy"), "status.containerStatuses.restartCount"))
}
