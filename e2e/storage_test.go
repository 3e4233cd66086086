package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"

	"github.com/fission-krm/fission-krm/internal/testkit"
)

const (
	user     = "publisher"
	password = "correct-horse-battery"
	bucket   = "archives"
)

// server is a host and port on loopback.
type server struct{ host string }

var sharedRegistry, sharedS3 shared[server]

// startRegistry starts a real registry, which wants a password for everything.
func startRegistry(t *testing.T) string {
	t.Helper()
	program := testkit.Need(t, "docker-registry")
	return sharedRegistry.get(t, func() *server {
		host := fmt.Sprint("127.0.0.1:", freePorts(t, 1)[0])
		hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
		require.NoError(t, err)
		testkit.Write(t, scratch, files{"htpasswd": user + ":" + string(hash), "registry.yaml": fmt.Sprintf(
			"version: 0.1\nstorage: {filesystem: {rootdirectory: %[1]s/registry}}\nhttp: {addr: '%[2]s', "+
				"relativeurls: true}\nauth: {htpasswd: {realm: test, path: %[1]s/htpasswd}}\n", scratch, host)})
		require.NoError(t, daemon(t, syscall.SIGKILL, func() bool {
			return statusOf(t, "http://"+host+"/v2/") == http.StatusUnauthorized
		}, program, "serve", "registry.yaml"))
		return &server{host}
	}).host
}

// dockerLogin returns a variable for a Docker config with a password for host.
func dockerLogin(t *testing.T, host, secret string) string {
	t.Helper()
	auth := base64.StdEncoding.EncodeToString([]byte(user + ":" + secret))
	return "DOCKER_CONFIG=" + testkit.Repo(t, files{
		"config.json": fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, auth),
	})
}

// startS3 starts a real S3 server, with a bucket that anyone may read.
func startS3(t *testing.T) string {
	t.Helper()
	program := testkit.Need(t, "weed")
	return sharedS3.get(t, func() *server {
		testkit.Write(t, scratch, files{"s3.json": fmt.Sprintf(`{"identities": [{"name": "anonymous", "actions": ["Read"]},
			{"name": "ci", "actions": ["Admin", "Read", "Write", "List"], "credentials": [{"accessKey": %q, "secretKey": %q}]}]}`, user, password)})
		require.NoError(t, os.Mkdir(scratch+"/s3", 0o755))
		args := []string{program, "server", "-dir=s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
			"-master.volumeSizeLimitMB=256", "-volume.max=40",
			"-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-filer.localSocket=" + scratch +
				"/filer.sock", "-s3.localSocket=" + scratch + "/s3.sock"}
		ports := freePorts(t, 8)
		for i, part := range []string{"s3", "master", "volume", "filer"} {
			args = append(args, fmt.Sprintf("-%s.port=%d", part, ports[2*i]),
				fmt.Sprintf("-%s.port.grpc=%d", part, ports[2*i+1]))
		}
		host := fmt.Sprint("127.0.0.1:", ports[0])
		s3, err := minio.New(host, &minio.Options{
			Creds: credentials.NewStaticV4(user, password, ""), Region: "us-east-1", MaxRetries: 1,
		})
		require.NoError(t, err)
		require.NoError(t, daemon(t, syscall.SIGKILL, func() bool {
			_ = s3.MakeBucket(t.Context(), bucket, minio.MakeBucketOptions{})
			_, err := s3.PutObject(t.Context(), bucket, "ready", strings.NewReader("x"), 1, minio.PutObjectOptions{})
			return err == nil
		}, args...))
		return &server{host}
	}).host
}

func awsLogin(host, secret string) []string {
	return []string{"AWS_ENDPOINT_URL=http://" + host, "AWS_REGION=us-east-1", "AWS_ACCESS_KEY_ID=" + user,
		"AWS_SECRET_ACCESS_KEY=" + secret}
}

// fault is what a proxy does to one upload: an HTTP status, or one of these.
type fault int

const (
	// drop passes half of the body on, and then cuts both connections.
	drop fault = -1 - iota
	// stall never answers.
	stall
)

// proxy stands before a server, and does each of its faults to one request that carries an archive.
type proxy struct {
	host string

	mu      sync.Mutex
	faults  []fault
	uploads int
}

func newProxy(t *testing.T, target string, faults ...fault) *proxy {
	t.Helper()
	p := &proxy{faults: faults}
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: target})
	forward.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch f := p.next(r); f {
		case 0:
			forward.ServeHTTP(w, r)
		case drop:
			r.Body = io.NopCloser(io.MultiReader(io.LimitReader(r.Body, largeSize/2), brokenReader{}))
			forward.ServeHTTP(w, r)
		case stall:
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		default:
			w.Header().Set("Retry-After", "1")
			http.Error(w, "you sent "+r.Header.Get("Authorization"), int(f))
		}
	}))
	t.Cleanup(s.Close)
	p.host = s.Listener.Addr().String()
	return p
}

func (p *proxy) next(r *http.Request) (f fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r.ContentLength >= 0 && r.ContentLength < largeSize {
		return 0
	}
	if p.uploads++; len(p.faults) > 0 {
		f, p.faults = p.faults[0], p.faults[1:]
	}
	return f
}

func (p *proxy) count() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.uploads
}

type brokenReader struct{}

func (brokenReader) Read([]byte) (int, error) { return 0, io.ErrClosedPipe }

// startPutServer starts a careless file server: it keeps whatever part of an upload reaches it.
func startPutServer(t *testing.T) string {
	t.Helper()
	var stored sync.Map
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		data, found := stored.Load(r.URL.Path)
		switch reads := r.Method == http.MethodGet || r.Method == http.MethodHead; {
		case reads && !found:
			http.NotFound(w, r)
		case reads:
			w.Header().Set("Content-Length", fmt.Sprint(len(data.([]byte))))
			_, _ = w.Write(data.([]byte))
		case r.Header.Get("Authorization") != "Bearer "+password:
			_, _ = io.Copy(io.Discard, r.Body)
			http.Error(w, "you sent "+r.Header.Get("Authorization"), http.StatusUnauthorized)
		case r.Method == http.MethodDelete:
			stored.Delete(r.URL.Path)
		default:
			start := make([]byte, 1000)
			n, _ := io.ReadFull(r.Body, start)
			stored.Store(r.URL.Path, start[:n])
			if rest, err := io.ReadAll(r.Body); err == nil {
				stored.Store(r.URL.Path, append(start[:n:n], rest...))
			}
		}
	}))
	t.Cleanup(s.Close)
	return s.Listener.Addr().String()
}
