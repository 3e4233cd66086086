package stack_test

import (
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/storeurl"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// This file is about how `promote --verify` gets a build out of a cluster.

// fissionsKey returns the one that Fission derives for a purpose.
func fissionsKey(t *testing.T, purpose string) []byte {
	t.Helper()
	secret := get(t, fission.Secret, "fission", "fission-internal-auth")
	master, err := base64.StdEncoding.DecodeString(field(secret, "data.secret"))
	require.NoError(t, err)
	key, err := hkdf.Key(sha256.New, master, nil, "fission-internal-v1:"+purpose, sha256.Size)
	require.NoError(t, err)
	return key
}

// askFissionsStorage signs a request as Fission's own pods do, and returns its status.
func askFissionsStorage(t *testing.T, method, address string) int {
	t.Helper()
	parsed, err := url.Parse(address)
	require.NoError(t, err)
	now, mac := time.Now().Unix(), hmac.New(sha256.New, fissionsKey(t, "storagesvc"))
	fmt.Fprintf(mac, "%s\n%s\n%x\n%d", method, parsed.RequestURI(), sha256.Sum256(nil), now-now%60)
	service := field(get(t, "Service", "fission", "storagesvc"), "spec.clusterIP")
	return send(t.Context(), method, "http://"+service+parsed.RequestURI(), http.Header{
		"X-Fission-Auth-Timestamp": {fmt.Sprint(now)}, "X-Fission-Auth-Signature": {fmt.Sprintf("%x", mac.Sum(nil))},
	}).status
}

// relayTo returns another address for the API server. It cuts each connection after so many bytes, if that is not 0.
func relayTo(t *testing.T, server string, cutAfter *atomic.Int64) string {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, listener.Close()) })
	relay := func(client net.Conn) {
		defer client.Close()
		upstream, err := new(net.Dialer).DialContext(t.Context(), "tcp", server)
		if err != nil {
			return
		}
		defer upstream.Close()
		go func() {
			_, _ = io.Copy(upstream, client)
			_ = upstream.Close()
		}()
		answers := io.Reader(upstream)
		if limit := cutAfter.Load(); limit > 0 {
			answers = io.LimitReader(upstream, limit)
		}
		_, _ = io.Copy(client, answers)
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client)
		}
	}()
	return "https://" + listener.Addr().String()
}

// inTwoClusters returns a kubeconfig with the contexts dev and prod, each with an address and a user of its own. The
// current context is neither, and leads nowhere.
func (c *chain) inTwoClusters(t *testing.T, cutAfter *atomic.Int64) []string {
	t.Helper()
	server, err := url.Parse(cluster.Config.Host)
	require.NoError(t, err)
	config := clientcmdapi.NewConfig()
	for name, address := range map[string]string{
		"dev": relayTo(t, server.Host, cutAfter), "prod": cluster.Config.Host, "current": "https://127.0.0.1:1",
	} {
		config.Clusters[name] = &clientcmdapi.Cluster{
			Server: address, CertificateAuthorityData: cluster.Config.CAData, TLSServerName: server.Hostname(),
		}
		config.AuthInfos[name] = &clientcmdapi.AuthInfo{Token: cluster.Config.BearerToken, Impersonate: c.Namespace + "-" + name}
		config.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}
	}
	config.CurrentContext = "current"
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(*config, path))
	return []string{"KUBECONFIG=" + path}
}

// grant gives dev's user one of the Roles that the manual lists, and waits until a promote gets past a complaint.
func (c *chain) grant(t *testing.T, role fission.Object, complaint string) {
	t.Helper()
	assert.Contains(t, c.isRefused(t), complaint)
	name, namespace := c.Namespace+"-"+role.Name(), strings.Replace(role.Namespace(), "shop-dev", c.Namespace, 1)
	role = role.Renamed(name)
	role.Move(namespace)
	apply(t, fission.RNodes([]fission.Object{role})[0].MustString())
	apply(t, fmt.Sprintf("{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %s, "+
		"namespace: %s}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: %[1]s}, "+
		"subjects: [{kind: User, name: %[3]s-dev}]}", name, namespace, c.Namespace))
	eventually(t, func() string {
		return unless(!strings.Contains(c.tryPromote(t, "dev", "prod", "--verify", "--dry-run").Stderr, complaint),
			"%s is not in effect", name)
	})
}

func TestABuildComesWholeOrNotAtAll(t *testing.T) {
	c := newChain(t, nil, func(s *shop) { s.BuildStep += "\nhead -c 3000000 /dev/urandom > model.bin" })
	c.apply(t)
	c.ofDev, c.ofProd = "context: dev", "context: prod, delivery: {store: {}}"
	c.change(t)
	var cutAfter atomic.Int64
	admin, scratch := c.in, t.TempDir()
	c.Env = append(c.inTwoClusters(t, &cutAfter), "TMPDIR="+scratch)

	var roles testkit.Objects
	for _, block := range testkit.CodeBlocks(t, "docs/reference.md", "yaml") {
		if strings.Contains(block, "kind: Role") {
			roles = testkit.Parse(t, block)
		}
	}
	require.Len(t, roles, 3)
	c.grant(t, roles[0], `cannot get resource "configmaps"`)
	c.grant(t, roles[1], `cannot get resource "services"`)
	c.grant(t, roles[2], "ask for the right to get the Secret fission-internal-auth in "+c.Namespace)
	assert.Contains(t, c.isRefused(t), "have the Role store-as-writer")
	c.bindStoreRole(t, "store-as-writer", c.Namespace+"-prod")

	pkg := list(t, c.Namespace, fission.Package)[0]
	isStored := func() bool {
		path := storeurl.ArchivePath + field(pkg, "spec.deployment.checksum.sum")
		return askStore(t, http.MethodGet, storeAddress(t)+path, "", "") == http.StatusOK
	}
	leavesNothing := func(want string) {
		assert.Regexp(t, "no lock was written, as the build of orders cannot be fetched from dev: "+want,
			c.isRefused(t))
		assert.Empty(t, c.lock(t, "prod"))
		assert.Empty(t, testkit.Read(t, scratch))
		assert.False(t, isStored())
	}
	cutAfter.Store(1 << 20)
	leavesNothing("the download was cut off")
	cutAfter.Store(0)

	other := anotherProject(t)
	other.apply(t)
	point := func(url string) {
		admin.Run(t, "kubectl", "patch", "package", pkg.Name(), "--type=merge", "-p",
			fmt.Sprintf(`{"spec": {"deployment": {"url": %q}}}`, url))
	}
	point(field(list(t, other.Namespace, fission.Package)[0], "spec.deployment.url"))
	leavesNothing("what came has the checksum [0-9a-f]{10}, and not " + fission.ShortBuild(pkg.Build()))
	point("http://127.0.0.1:1/v1/archive")
	leavesNothing(".* is not in Fission's storage")
	point(field(pkg, "spec.deployment.url"))

	// A Fission that takes tenants at run time gives each a key of its own, and no copy of the master.
	admin.Run(t, "kubectl", "delete", "secret", "fission-internal-auth")
	admin.Run(t, "kubectl", "create", "secret", "generic", "fission-internal-auth-keys",
		fmt.Sprintf("--from-literal=storageKey=%x", fissionsKey(t, "storagesvc:"+c.Namespace)))
	c.promote(t, "dev", "prod", "--verify")
	assert.True(t, isStored())
	assert.Empty(t, testkit.Read(t, scratch))
}

func TestABuildThatHoldsASecretIsRefused(t *testing.T) {
	needCluster(t)
	// The second Fission wants no signature.
	c := &chain{project: projectIn(t, cluster.unusedOfPlatform, poolmgr)}
	c.BuildStep = "echo //registry.example.com/:_authToken=npm_$(date +%N) > .npmrc"
	c.change(t)
	c.apply(t)
	assert.Regexp(t, `\.npmrc in the build of orders looks like .*have the build remove it, or ship it with `+
		regexp.QuoteMeta("`allow: [\"/.npmrc\"]`"), c.isRefused(t))
	assert.Empty(t, c.lock(t, "prod"))
	c.Run(t, "sed", "-i", `s,source: {dir: orders},source: {dir: orders\, allow: ["/.npmrc"]},`, "fission.yaml")
	assert.Contains(t, c.promote(t, "dev", "prod", "--verify"), "with build")
}

// onATerminal runs a command, and ends with the most memory that it has had. A child of this process would be said
// to have had all of ours.
const onATerminal = `import os, pty, resource, sys
status = pty.spawn(sys.argv[1:])
print("KiB:", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))`

func TestALargeBuildTakesLittleMemory(t *testing.T) {
	c := newChain(t, nil, func(s *shop) {
		s.Executor, s.Timeout = fission.Newdeploy, 30
		s.BuildStep += "\nhead -c 60000000 /dev/urandom > model.bin; mkdir parts\n" +
			"head -c 150000000 /dev/urandom | split -a 4 -b 4000 - parts/"
	})
	c.ofProd = "delivery: {store: {}}"
	c.change(t)
	c.apply(t)
	out := c.Run(t, "env", "-u", "GOGC", "python3", "-c", onATerminal,
		"fission-krm", "promote", "--from=dev", "--to=prod", "--verify")
	assert.Regexp(t, "\r\x1b\\[Kdownloading the build of orders: [\\d.]+ MiB", out)
	assert.Regexp(t, "\r\x1b\\[Kpublishing: .* of 20[\\d.]+ MiB", out)
	_, last, _ := strings.Cut(out, "KiB: ")
	kibibytes, err := strconv.Atoi(strings.TrimSpace(last))
	require.NoError(t, err, out)
	t.Logf("it took %d KiB", kibibytes)
	assert.Less(t, kibibytes<<10, 100_000_000)
	assert.Contains(t, c.lock(t, "prod"), "store.fission-krm.svc")
}
