package e2e

import (
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fission-krm/fission-krm/internal/testkit"
)

// habit is a way of some hosted service, which the servers here lack. It reports whether it has answered the request.
type habit func(w http.ResponseWriter, r *http.Request) bool

// withHabit returns a server, not yet started, that passes every other request on to the real one.
func withHabit(t *testing.T, target string, h habit) *httptest.Server {
	t.Helper()
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: target})
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !h(w, r) {
			forward.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(s.Close)
	return s
}

func answerIf(holds bool, w http.ResponseWriter, r *http.Request, status int) bool {
	if holds {
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(status)
	}
	return holds
}

func TestPublishMeetsTheHabitsOfHostedServices(t *testing.T) {
	var isPushed, isWritten atomic.Bool
	for name, c := range map[string]struct {
		destination string
		habit       habit
	}{
		"403 for a missing tag": {destination: "registry", habit: func(w http.ResponseWriter, r *http.Request) bool {
			isManifest := strings.Contains(r.URL.Path, "/manifests/")
			isPushed.CompareAndSwap(false, isManifest && r.Method == http.MethodPut)
			return answerIf(isManifest && !isPushed.Load(), w, r, http.StatusForbidden)
		}},
		"write-once, and no HEAD": {destination: "put", habit: func(w http.ResponseWriter, r *http.Request) bool {
			return answerIf(r.Method == http.MethodHead, w, r, http.StatusForbidden) ||
				answerIf(r.Method == http.MethodPut && isWritten.Swap(true), w, r, http.StatusConflict)
		}},
		"Content-MD5": {destination: "s3", habit: func(w http.ResponseWriter, r *http.Request) bool {
			return answerIf(r.Method == http.MethodPut && r.Header.Get("Content-MD5") == "", w, r,
				http.StatusBadRequest)
		}},
		"another region": {destination: "s3", habit: func(w http.ResponseWriter, r *http.Request) bool {
			w.Header().Set("X-Amz-Bucket-Region", "eu-west-1")
			return answerIf(strings.Contains(r.Header.Get("Authorization"), "/us-east-1/"), w, r,
				http.StatusMovedPermanently)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			d := destinations()[c.destination]
			server := withHabit(t, d.start(t), c.habit)
			server.Start()
			project := d.project(t, server.Listener.Addr().String())
			project.Run(t, "fission-krm", "publish")
			project.Run(t, "fission-krm", "publish")
			assertPublished(t, project)
		})
	}
}

func TestAnUploadThatIsAcceptedAndLostIsAnError(t *testing.T) {
	forEachDestination(t, func(t *testing.T, d destination, host string) {
		server := withHabit(t, host, func(w http.ResponseWriter, r *http.Request) bool {
			if strings.HasPrefix(r.URL.Path, "/v2/") {
				return answerIf(r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/manifests/"), w, r,
					http.StatusCreated)
			}
			return answerIf(r.Method == http.MethodPut, w, r, http.StatusOK)
		})
		server.Start()
		out := d.project(t, server.Listener.Addr().String()).Try(t, "fission-krm", "publish")
		assert.Equal(t, 1, out.Code)
		assert.Contains(t, out.Stderr, "was accepted, and the")
	})
}

func TestS3ReadsAWSsConfigFileAndAuthorities(t *testing.T) {
	project := destinations()["s3"].project(t, startS3(t))
	secure := withHabit(t, startS3(t), func(http.ResponseWriter, *http.Request) bool { return false })
	secure.StartTLS()
	home := testkit.Repo(t, files{
		"ca.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})),
		"config": fmt.Sprintf("[profile ci]\nregion = us-east-1\nendpoint_url = %s\n"+
			"aws_access_key_id = %s\naws_secret_access_key = %s\n", secure.URL, user, password),
	})
	project.Env = []string{"AWS_CONFIG_FILE=" + home + "/config", "AWS_PROFILE=ci", "AWS_CA_BUNDLE=" + home + "/ca.pem"}
	project.Run(t, "fission-krm", "publish")
	assertPublished(t, project)
}
