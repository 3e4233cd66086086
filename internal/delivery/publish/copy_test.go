package publish_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/delivery/publish"
	"github.com/fission-krm/fission-krm/internal/delivery/store"
	"github.com/fission-krm/fission-krm/internal/delivery/store/storetest"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/storeurl"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

const content = "the bytes of a build"

var sum = fmt.Sprintf("%x", sha256.Sum256([]byte(content)))

func TestAnArchiveGoesToTheStoreOfAnotherCluster(t *testing.T) {
	start := func() (storetest.Store, func(string) (string, http.RoundTripper, error)) {
		volume, err := store.OpenVolume(t.TempDir())
		require.NoError(t, err)
		s := storetest.Start(t, volume, 0)
		return s, func(string) (string, http.RoundTripper, error) { return s.Base, s.Transport, nil }
	}
	staging, reachStaging := start()
	prod, reachProd := start()
	require.NoError(t, staging.Put(t.Context(), sum, strings.NewReader(content), int64(len(content))))
	url := storeurl.Default.URL(sum)
	copies := []model.Copy{{From: fission.Remote{URL: url, SHA256: sum}, To: model.Package{Delivery: config.Store, Reference: url}}}
	_, err := publish.Copy(t.Context(), copies, publish.Options{ReachStore: reachProd, ReachSourceStore: reachStaging})
	require.NoError(t, err)
	assert.True(t, prod.Has(t, sum))
	_, err = publish.Copy(t.Context(), copies, publish.Options{ReachStore: reachProd})
	assert.NoError(t, err, "once it is there, nothing is asked of staging")
}

func TestADownloadIsTriedAgain(t *testing.T) {
	var attempts atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, content[:5])
		_ = http.NewResponseController(w).Flush()
		switch attempts.Add(1) {
		case 1:
			panic(http.ErrAbortHandler)
		case 2:
			<-r.Context().Done() // it stalls
		default:
			_, _ = io.WriteString(w, content[5:])
		}
	}))
	defer server.Close()
	dir := t.TempDir()
	require.NoError(t, publish.SaveBuild(t.Context(), filepath.Join(dir, "build"), fission.Remote{URL: server.URL, SHA256: sum},
		server.Client().Transport, publish.Options{Timeout: 2 * time.Second}))
	assert.Equal(t, testkit.Files{"build": content}, testkit.Read(t, dir))
}

func TestABuildInARegistryBecomesAZip(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	repository := strings.TrimPrefix(server.URL, "http://") + "/builds"
	image, err := crane.Image(map[string][]byte{"./main.py": []byte("code"), "lib/a.py": []byte("a")})
	require.NoError(t, err)
	require.NoError(t, crane.Push(image, repository+":1"))
	digest, err := image.Digest()
	require.NoError(t, err)
	var zips []string
	for range 2 {
		file := filepath.Join(t.TempDir(), "build")
		require.NoError(t, publish.SaveBuild(t.Context(), file, fission.Remote{Image: repository + ":1@" + digest.String()}, nil, publish.Options{}))
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		files, _ := testkit.Unzip(t, data)
		assert.Equal(t, testkit.Files{"main.py": "code", "lib/a.py": "a"}, files)
		zips = append(zips, string(data))
	}
	assert.Equal(t, zips[0], zips[1])
}
