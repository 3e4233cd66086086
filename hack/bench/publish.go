//go:build unix

package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/fission-krm/fission-krm/hack/workload"
)

// measurePublish uploads a 1 GB package to each kind of server. Its files are of every size that is
// handled differently.
func (b *bench) measurePublish(dir string) error {
	noise := rand.NewChaCha8([32]byte{})
	var total int64
	for size, count := range map[int64]int{50_000: 4000, 4_000_000: 100, 400_000_000: 1} {
		for i := range count {
			err := workload.WriteFile(filepath.Join(dir, fmt.Sprintf("src/large/%d/%d", size, i)),
				io.LimitReader(noise, size))
			if err != nil {
				return err
			}
			total += size
		}
	}
	var received atomic.Int64
	server := httptest.NewServer(sink(&received))
	defer server.Close()
	b.env = []string{"AWS_ENDPOINT_URL=", "AWS_ENDPOINT_URL_S3=" + server.URL, "AWS_REGION=test",
		"AWS_ACCESS_KEY_ID=bench", "AWS_SECRET_ACCESS_KEY=bench", "AWS_EC2_METADATA_DISABLED=true", "DOCKER_CONFIG=" +
			dir, "FISSION_KRM_UPLOAD_TOKEN="}
	for _, target := range []struct{ name, delivery string }{
		{"PUT", "url: {base: 'https://archives.example.com', upload: '" + server.URL + "'}"},
		{"S3", "url: {base: 'https://archives.example.com', upload: 's3://bucket'}"},
		{"registry", "oci: {repository: '" + server.Listener.Addr().String() + "/large'}"},
	} {
		config := fmt.Sprintf(workload.ConfigHead, target.delivery) + fmt.Sprintf(workload.ConfigFunction, "large",
			"deployment")
		if err := os.WriteFile(filepath.Join(dir, "fission.yaml"), []byte(config), 0o644); err != nil {
			return err
		}
		received.Store(0)
		t := b.command(dir, b.binary, "publish")
		if err := t.once(); err != nil {
			return err
		}
		if received.Load() < total {
			return fmt.Errorf("%s received %d of %d bytes", target.name, received.Load(), total)
		}
		fmt.Fprintf(b.table, "publish, %s\t1 GB\t%s\t%.0f MB\n", target.name, t, t.megabytes())
		b.atMost("publish, "+target.name+", peak MB", t.megabytes(), 150)
	}
	return nil
}

// sink speaks just enough of each protocol to take an upload, and keeps nothing.
func sink(received *atomic.Int64) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		received.Add(n)
		switch {
		case r.URL.Path == "/v2/":
		case r.Method == http.MethodHead && strings.Contains(r.URL.Path, "/blobs/"):
			w.WriteHeader(http.StatusNotFound)
		case r.Method == http.MethodHead || r.Method == http.MethodGet: // it takes writes only
			w.WriteHeader(http.StatusForbidden)
		case r.Method == http.MethodPost || r.Method == http.MethodPatch:
			w.Header().Set("Location", "/v2/upload")
			w.WriteHeader(http.StatusAccepted)
		case r.Method == http.MethodPut && strings.HasPrefix(r.URL.Path, "/v2/"):
			w.WriteHeader(http.StatusCreated)
		}
	}
}
