package stack_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// behindGate returns the project with a kubeconfig whose requests pass gate, which reports whether it has answered.
func (p *project) behindGate(t *testing.T, gate func(http.ResponseWriter, *http.Request) bool) in {
	t.Helper()
	transport, err := rest.TransportFor(cluster.Config)
	require.NoError(t, err)
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: cluster.APIServer()})
	forward.Transport, forward.ErrorHandler = transport, func(http.ResponseWriter, *http.Request, error) {}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !gate(w, r) {
			forward.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return in{Dir: p.Dir, Env: []string{kubeconfig(t, &rest.Config{Host: server.URL}, p.Namespace)}}
}

func isWrite(r *http.Request) bool {
	return r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && !strings.HasSuffix(r.URL.Path, "/portforward")
}

// All tests share the API server, so a gate does to one client what a restart does.
func TestApplyOutlastsARestartOfTheAPIServer(t *testing.T) {
	p := newProject(t, readyToRun)
	var sinceFirstWrite atomic.Int32
	p.behindGate(t, func(w http.ResponseWriter, r *http.Request) bool {
		if sinceFirstWrite.Load() == 0 && !isWrite(r) {
			return false
		}
		switch n := sinceFirstWrite.Add(1); {
		case n <= 4:
			panic(http.ErrAbortHandler)
		case n <= 12:
			w.WriteHeader(http.StatusForbidden)
			return true
		}
		return false
	}).Run(t, "fission-krm", "apply", "--timeout="+patience.String())
	p.serves(t)
}

func TestApplyLooksAgainAfterWaiting(t *testing.T) {
	p := newProject(t, readyToRun, withExtra)
	p.apply(t)
	p.edit(t, code("v2"))
	var meddle sync.Once
	p.behindGate(t, func(_ http.ResponseWriter, r *http.Request) bool {
		if isWrite(r) && strings.Contains(r.URL.Path, "/packages/") { // both were unchanged at the first look
			meddle.Do(func() { p.Try(t, "kubectl", "delete", "httptrigger/extra", "environment/python") })
		}
		return false
	}).Run(t, "fission-krm", "apply", "--timeout="+patience.String())
	assert.Subset(t, p.live(t).Names(), []string{"HTTPTrigger/extra", "Environment/python"})
	p.serves(t)
}

func TestApplyRefusesALockWhoseArchiveIsMissing(t *testing.T) {
	_, files := cluster.Files()
	p := newProject(t, readyToRun, func(s *shop) {
		s.MoreSpec = "delivery: {url: {base: '" + files +
			"/never'}}\n  overlays: {dev: {}, prod: {lock: prod.lock.yaml}}"
	})
	testkit.Write(t, p.Dir, testkit.Files{"orders/large": testkit.Noise(1, 300_000)})
	p.Run(t, "fission-krm", "promote", "--from=dev", "--to=prod")
	p.refuses(t, "cannot be fetched", "apply", "--overlay=prod")
}

// Nothing binds the claim here. The builder's stage must not wait for that.
func TestFluxDoesNotWaitForAClaim(t *testing.T) {
	p := newProject(t, readyToRun, func(s *shop) {
		s.MoreEnvironment = "\n  - {name: other, image: " + s.Image +
			", spec: {poolsize: 0, runtime: {podspec: {containers: [], " +
			"volumes: [{name: cache, persistentVolumeClaim: {claimName: cache}}]}}}}"
	})
	testkit.Write(t, p.Dir, files{
		"kustomization.yaml": "namespace: " + p.Namespace + "\nresources: [claim.yaml]\ngenerators: [fission.yaml]",
		"claim.yaml": `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: cache},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}`,
	})
	require.Contains(t, p.Run(t, "fission-krm", "render", "--stage=build"), "kind: PersistentVolumeClaim")
	require.NoError(t, byFluxGit.setUp(t, p)(t))
	p.serves(t)
	assert.Equal(t, "Pending", field(get(t, fission.VolumeClaim, p.Namespace, "cache"), "status.phase"))
}
