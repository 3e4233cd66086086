package stack_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/fission-krm/fission-krm/internal/delivery/store"
	"github.com/fission-krm/fission-krm/internal/delivery/store/storeapi"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/storeurl"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

func sumOf(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func storeAddress(t *testing.T) string {
	t.Helper()
	return "http://" + field(get(t, "Service", "fission-krm", "store"), "spec.clusterIP")
}

func askStore(t *testing.T, method, url, token, content string) int {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(content))
	require.NoError(t, err)
	request.Header.Set(storeapi.TokenHeader, strings.TrimSpace(token))
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	return response.StatusCode
}

// bindStoreRole gives a user one of the Roles that deploy/store has for people.
func (p *project) bindStoreRole(t *testing.T, role, user string) {
	t.Helper()
	admin := in{Env: []string{kubeconfig(t, cluster.Config, "fission-krm")}}
	admin.Run(t, "kubectl", "create", "rolebinding", user, "--role", role, "--user", user)
	eventually(t, func() string {
		return unless(admin.Try(t, "kubectl", "auth", "can-i", "create", "pods", "--subresource=portforward",
			"--as", user).Code == 0, "the role is not in effect")
	})
}

func TestApplyDeploysThroughTheStore(t *testing.T) {
	p := newProject(t)
	p.throughStore(t)
	p.restrict(t, p.Namespace)
	p.refuses(t, "have the Role store-as-writer", "apply")
	p.bindStoreRole(t, "store-as-writer", p.Namespace)
	p.refuses(t, "the store does not have it", "render", "--require-published")
	assert.Contains(t, p.apply(t, "--no-check"), "uploaded store fission-krm/store")
	p.serves(t)
	assert.Contains(t, p.apply(t, "--require-published"), "0 uploaded, 1 skipped")
}

func TestArgoCDDeploysThroughTheStore(t *testing.T) {
	p := newProject(t)
	p.throughStore(t)
	p.PluginParameters = `{name: publish, string: "true"}`
	require.NoError(t, byArgoCD.setUp(t, p)(t))
	p.serves(t)
	assert.Contains(t, field(p.live(t).Get(t, fission.Package, "orders"), "spec.source.url"), "store.fission-krm.svc")
}

func TestTheStoreRefusesWrites(t *testing.T) {
	needCluster(t)
	admin := in{Env: []string{kubeconfig(t, cluster.Config, "fission-krm")}}
	token := func(account string, args ...string) string {
		return admin.Run(t, append([]string{"kubectl", "create", "token", account}, args...)...)
	}
	const audience, content = "--audience=store.fission-krm.svc", "an archive that is refused"
	path, writer := storeurl.ArchivePath+sumOf(content), token("store-writer", audience)
	read, write := storeAddress(t), storeAddress(t)+":8081"
	for name, row := range map[string]struct {
		url, token, content string
		want                int
	}{
		"no token":                 {write + path, "", content, http.StatusUnauthorized},
		"the API server's token":   {write + path, token("store-writer"), content, http.StatusUnauthorized},
		"another audience":         {write + path, token("store-writer", "--audience=vault"), content, http.StatusUnauthorized},
		"an account with no right": {write + path, token("default", audience), content, http.StatusForbidden},
		"the wrong hash":           {write + path, writer, content + "!", http.StatusBadRequest},
		"the port for reads":       {read + path, writer, content, http.StatusMethodNotAllowed},
	} {
		assert.Equal(t, row.want, askStore(t, http.MethodPut, row.url, row.token, row.content), name)
		assert.Equal(t, http.StatusNotFound, askStore(t, http.MethodGet, read+path, "", ""), name)
	}
	assert.Equal(t, http.StatusForbidden, askStore(t, http.MethodPost, write+storeapi.CollectPath, writer, "{}"))
	assert.Equal(t, http.StatusOK, askStore(t, http.MethodPut, write+path, writer, content))
	assert.Equal(t, http.StatusOK, askStore(t, http.MethodGet, read+path, "", ""))
	assert.Equal(t, http.StatusUnauthorized, askStore(t, http.MethodGet, write+path, "", ""))
	assert.Equal(t, http.StatusOK, askStore(t, http.MethodGet, write+path, writer, ""))
	assert.Equal(t, http.StatusNotFound, askStore(t, http.MethodGet, read+storeurl.ArchivePath, "", ""), "no listing")
}

func TestGCOfTheStoreKeepsWhatIsNeeded(t *testing.T) {
	needClusterAlone(t) // it takes every archive that is unused, however new
	namespace := unwatchedNamespace(t)
	p := &project{
		shop: shop{Namespace: namespace},
		in:   in{Dir: testkit.Repo(t, nil), Env: []string{kubeconfig(t, cluster.Config, namespace)}},
	}
	publish := func(version string, command ...string) (url string) {
		testkit.Write(t, p.Dir, files{"fission.yaml": testkit.Config(`
  delivery: {mode: store}
  packages: [{name: p, environment: python, deployment: {files: {main.py: ` + version + `}}}]
  overlays: {dev: {}, prod: {lock: prod.lock.yaml}}`)})
		p.Run(t, append([]string{"fission-krm"}, command...)...)
		_, sum, _ := storeurl.Parse(field(testkit.Parse(t, p.Run(t, "fission-krm", "render"))[0],
			"spec.deployment.url"))
		return storeAddress(t) + storeurl.ArchivePath + sum
	}
	unused, locked := publish("unused", "publish"), publish("locked", "promote", "--from=dev", "--to=prod")
	deployed := publish("deployed", "publish")
	apply(t, p.Run(t, "fission-krm", "render", "-n", namespace))
	left := func() (urls []string) {
		for _, url := range []string{unused, locked, deployed} {
			if askStore(t, http.MethodGet, url, "", "") == http.StatusOK {
				urls = append(urls, url)
			}
		}
		return urls
	}
	p.Run(t, "kubectl", "apply", "-k", testkit.Checkout("deploy/gc"))
	p.bindStoreRole(t, "store-as-collector", "sees-no-packages")
	p.Env = []string{kubeconfig(t, as("sees-no-packages"), "default")}
	assert.Contains(t, p.fails(t, "gc", "--store", "--min-age=0", "--yes"), "must see the Packages of all")

	p.Env = []string{kubeconfig(t, as("system:serviceaccount:fission:fission-krm-gc"), "default")}
	assert.Contains(t, p.Run(t, "fission-krm", "gc", "--store", "--yes"), "published less than 1h0m0s ago")
	assert.Contains(t, p.Run(t, "fission-krm", "gc", "--store", "--min-age=0"), "would be deleted")
	assert.Len(t, left(), 3)
	p.Run(t, "fission-krm", "gc", "--store", "--min-age=0", "--yes")
	assert.Equal(t, []string{locked, deployed}, left())
	p.Run(t, "fission-krm", "gc", "--store", "--min-age=0", "--yes", "--unpin")
	assert.Equal(t, []string{deployed}, left())
}

func TestAFullDiskHarmsNoArchive(t *testing.T) {
	needCluster(t) // for its mount namespace
	dir := t.TempDir()
	require.NoError(t, unix.Mount("small", dir, "tmpfs", 0, "size=4m"))
	t.Cleanup(func() { assert.NoError(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	volume, err := store.OpenVolume(dir)
	require.NoError(t, err)
	reviewer, err := store.NewReviewer(cluster.Config, storeurl.Default)
	require.NoError(t, err)
	server := httptest.NewServer(store.Server{
		Store: &store.Store{Backend: volume}, Authorize: reviewer.Authorize, Log: slog.New(slog.DiscardHandler),
	}.Writes())
	defer server.Close()
	token := in{Env: []string{kubeconfig(t, cluster.Config, "fission-krm")}}.Run(t, "kubectl", "create", "token",
		"store-writer", "--audience=store.fission-krm.svc")
	client := storeapi.Client{Base: server.URL, Transport: storeapi.WithToken{
		Next: http.DefaultTransport, Token: func(context.Context) (string, error) { return strings.TrimSpace(token), nil },
	}}
	put := func(content string) error {
		return client.Put(t.Context(), sumOf(content), strings.NewReader(content), int64(len(content)))
	}
	first := testkit.Noise(1, 3<<20)
	require.NoError(t, put(first))
	for _, content := range []string{testkit.Noise(2, 20<<20), first} {
		assert.ErrorContains(t, put(content), "its volume has no room left; free some with `fission-krm gc --store")
	}
	kept, err := os.ReadFile(dir + "/archives/" + sumOf(first))
	require.NoError(t, err)
	assert.Equal(t, sumOf(first), sumOf(string(kept)))
	assert.NoError(t, put(testkit.Noise(3, 900<<10)), "the failed uploads have left nothing")
}

func TestTheComponentForABucketIsAdmitted(t *testing.T) {
	needCluster(t)
	// The suffix keeps it from being merged with the store that is installed.
	dir := testkit.Repo(t, files{
		"kustomization.yaml": "resources: [deploy/store]\ncomponents: [deploy/store-s3]\nnameSuffix: -s3\n",
	})
	require.NoError(t, os.CopyFS(dir+"/deploy", os.DirFS(testkit.Checkout("deploy"))))
	admin := in{Dir: dir, Env: []string{kubeconfig(t, cluster.Config, "default")}}
	admitted := admin.Run(t, "kubectl", "apply", "-k", ".", "--dry-run=server", "-o", "yaml")
	assert.Contains(t, admitted, "--bucket=$(BUCKET)")
	assert.NotContains(t, admitted, "claimName")
}
