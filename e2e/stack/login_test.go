package stack_test

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/e2e/stack"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/rollout/api"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

var loginIsGranted sync.Once

// grantLogin follows the manual.
func (p *project) grantLogin(t *testing.T) {
	t.Helper()
	loginIsGranted.Do(func() {
		blocks := testkit.CodeBlocks(t, "docs/clusters.md", "sh")
		steps := blocks[slices.IndexFunc(blocks, func(block string) bool { return strings.Contains(block, "create role") })]
		p.Run(t, "bash", "-ec", strings.ReplaceAll(steps, "-n fission ", "-n "+stack.Platform+" "))
	})
}

func (p *project) awaitMessage(t *testing.T, want string) {
	t.Helper()
	eventually(t, func() string {
		message := field(get(t, fission.Rollout, p.Namespace, "orders"), "status.message")
		return unless(strings.Contains(message, want), "it says %q, and not %q", message, want)
	})
}

// Nothing tells the controller or `apply` where this Fission is, nor where to log in.
func TestLoggingIn(t *testing.T) {
	needClusterAlone(t) // until the login is granted, which other tests need
	p := projectIn(t, cluster.unusedOfPlatform, readyToRun, poolmgr, func(s *shop) {
		s.Answer = `CODE + (' has a token' if 'Authorization' in request.headers else ' has none')`
		s.MoreFunction = "check: {contains: has none}"
	})
	release := byKubectl.setUp(t, p)
	p.Run(t, "bash", "-c", kubectlApply)
	p.awaitMessage(t, "the controller's ServiceAccount must be allowed to `get` the Secret platform/router")
	assert.NotContains(t, list(t, p.Namespace, fission.HTTPTrigger).Names(), "orders")
	p.grantLogin(t)
	t.Parallel()

	secret, err := cluster.Client.CoreV1().Secrets(stack.Platform).Get(t.Context(), "router", metav1.GetOptions{})
	require.NoError(t, err)
	password, router := string(secret.Data["password"]), "http://"+cluster.PlatformRouter
	outlastAToken := func() {
		token := regexp.MustCompile(`"accesstoken":"(.*?)"`).FindStringSubmatch(p.Run(t, "curl", "-sS", router+"/sign-in",
			"--json", `{"username": "admin", "password": "`+password+`"}`))[1]
		eventually(t, func() string {
			got := send(t.Context(), http.MethodGet, router+"/_version", http.Header{"Authorization": {"Bearer " + token}})
			return unless(strings.Contains(got.body, "expired"), "the router answers %s", got)
		})
	}
	eventually(t, func() string { // it may have given up for a minute
		return unless(release(t) == nil, "it has not logged in")
	})
	var said string
	for _, version := range []string{"v2", "v3"} {
		outlastAToken()
		p.edit(t, code(version))
		require.NoError(t, release(t))
		out := p.Try(t, "fission-krm", "invoke", "orders")
		assert.Contains(t, out.Stdout, version+" has none", out.Stderr)
		said += out.Stdout + out.Stderr
	}

	byHand := projectIn(t, cluster.unusedOfPlatform, readyToRun, func(s *shop) {
		s.Image, s.Executor, s.Answer = stack.UnknownImage, fission.Poolmgr, `('who are you?', 401)`
		s.MoreFunction = "check: {status: 401, contains: who}"
	})
	said += byHand.apply(t)
	assert.Regexp(t, `Function \S+ checked`, said, "a function's own 401 is an answer")
	byHand.edit(t, func(s *shop) {
		s.MoreFunction = "check: {status: 401, timeout: 1s, headers: {Authorization: Bearer wrong}}"
	})
	assert.Contains(t, byHand.fails(t, "apply"), "from the router", "and the router's is none")

	said += p.Run(t, "kubectl", "get", "fissionrollouts,configmaps,events,functions,httptriggers", "-o", "yaml")
	logs, err := filepath.Glob(cluster.LogDir + "/*")
	require.NoError(t, err)
	for _, name := range logs {
		log, _ := os.ReadFile(name) // a pod may just have ended
		assert.False(t, strings.Contains(string(log), password), "%s has the password", name)
	}
	assert.False(t, strings.Contains(said, password), "a status or a command shows the password")
	require.NoError(t, p.awaitRollouts(t, api.Status.IsReady))

	routers := list(t, stack.Platform, pod)
	i := slices.IndexFunc(routers, func(o fission.Object) bool { return field(o, "metadata.labels.svc") == "router" })
	metrics := send(t.Context(), http.MethodGet, "http://"+field(routers[i], "status.podIP")+":8080/metrics", nil).body
	paths := regexp.MustCompile(`path="/fission-krm/.*?"`).FindAllString(metrics, -1)
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(paths))), 1, "all checks have one path")
}
