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
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

var secretIsGranted sync.Once

// grantSecret follows the manual.
func (p *project) grantSecret(t *testing.T) {
	t.Helper()
	secretIsGranted.Do(func() {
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

// Nothing tells the controller or `apply` where this Fission is.
func TestARouterWithAuthentication(t *testing.T) {
	needClusterAlone(t) // until its Secret is granted, which other tests need
	p := projectIn(t, cluster.unusedOfPlatform, readyToRun, poolmgr, func(s *shop) {
		s.Answer = `CODE + (' has a token' if 'Authorization' in request.headers else ' has none')`
		s.MoreFunction = "check: {contains: has none, headers: {Connection: keep-alive}}"
	})
	release := byKubectl.setUp(t, p)
	p.Run(t, "bash", "-c", kubectlApply)
	p.awaitMessage(t, "allow the controller's ServiceAccount to `get` the Secret platform/router")
	assert.NotContains(t, list(t, p.Namespace, fission.HTTPTrigger).Names(), "orders")
	p.grantSecret(t)
	t.Parallel()

	secret, err := cluster.Client.CoreV1().Secrets(stack.Platform).Get(t.Context(), "router", metav1.GetOptions{})
	require.NoError(t, err)
	password, router := string(secret.Data["password"]), "http://"+cluster.PlatformRouter
	outlastAToken := func() (token string) {
		token = regexp.MustCompile(`"accesstoken":"(.*?)"`).FindStringSubmatch(p.Run(t, "curl", "-sS", router+"/auth/login",
			"--json", `{"username": "admin", "password": "`+password+`"}`))[1]
		eventually(t, func() string {
			got := send(t.Context(), http.MethodGet, router+"/_version", http.Header{"Authorization": {"Bearer " + token}})
			return unless(strings.Contains(got.body, "expired"), "the router answers %s", got)
		})
		return token
	}
	eventually(t, func() string { // it may have given up for a minute
		return unless(release(t) == nil, "it has no token yet")
	})
	var said string
	for _, version := range []string{"v2", "v3"} {
		if expired := outlastAToken(); version == "v3" { // a stored one is tried first
			p.Run(t, "kubectl", "create", "secret", "generic", "token", "--from-literal=token="+expired)
			p.Run(t, "kubectl", "create", "role", "token", "--verb=get", "--resource=secrets", "--resource-name=token")
			p.Run(t, "kubectl", "create", "rolebinding", "token", "--role=token",
				"--serviceaccount=fission-krm-system:fission-krm-rollouts")
			p.MoreSpec = "rollout: {tokenSecretRef: {name: token, key: token}}"
		}
		p.edit(t, code(version))
		require.NoError(t, release(t))
		out := p.Try(t, "fission-krm", "invoke", "orders")
		assert.Contains(t, out.Stdout, version+" has none", out.Stderr)
		said += out.Stdout + out.Stderr
	}

	// This function takes the router's own paths, and logs what it is sent.
	greedy := projectIn(t, cluster.unusedOfPlatform, readyToRun, poolmgr, func(s *shop) {
		s.Image, s.Answer = stack.UnknownImage, `print(request.data) or ('who are you?', 401)`
		s.Trigger = "{http: {path: '/auth/{action}', methods: [GET, POST]}}, {name: version, http: {path: '/{page:_version}'}}"
		s.MoreFunction = "check: {status: 401, contains: who}"
	})
	said += greedy.apply(t)
	assert.Regexp(t, `Function \S+ checked`, said, "a function's own 401 is an answer")
	assert.Equal(t, "who are you?", send(t.Context(), http.MethodPost, router+"/auth/login", http.Header{}).body,
		"so a login would give it the password")
	greedy.edit(t, code("v2"))
	said += greedy.apply(t)
	greedy.edit(t, func(s *shop) {
		s.MoreFunction = "check: {status: 401, timeout: 1s, headers: {Authorization: Bearer wrong}}"
	})
	assert.Contains(t, greedy.fails(t, "apply"), "unauthorized: malformed token", "the router's 401 is no answer")

	said += p.Run(t, "kubectl", "get", "fissionrollouts,configmaps,events,functions,httptriggers", "-o", "yaml")
	showsASecret := func(text string) bool {
		return strings.Contains(text, password) || strings.Contains(text, string(secret.Data["jwtSigningKey"]))
	}
	logs, err := filepath.Glob(cluster.LogDir + "/*")
	require.NoError(t, err)
	for _, name := range logs {
		log, _ := os.ReadFile(name) // a pod may just have ended
		assert.False(t, showsASecret(string(log)), name)
	}
	assert.False(t, showsASecret(said), "in a status, or from a command")
	require.NoError(t, p.awaitRollouts(t, api.Status.IsReady))

	routers := list(t, stack.Platform, pod)
	i := slices.IndexFunc(routers, func(o fission.Object) bool { return field(o, "metadata.labels.svc") == "router" })
	metrics := send(t.Context(), http.MethodGet, "http://"+field(routers[i], "status.podIP")+":8080/metrics", nil).body
	paths := regexp.MustCompile(`path="/fission-krm/.*?"`).FindAllString(metrics, -1)
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(paths))), 1, "all checks have one path")
}
