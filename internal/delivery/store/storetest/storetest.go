// Package storetest holds the tests that the store must pass on each backend.
package storetest

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/delivery/store"
	"github.com/fission-krm/fission-krm/internal/delivery/store/storeapi"
	"github.com/fission-krm/fission-krm/internal/render/storeurl"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// Store is a running store, which takes any token. `make stack` tests the review of tokens.
type Store struct {
	storeapi.Client
	reads string
	// stop waits for the requests under way.
	stop func()
}

// Start serves a backend on loopback.
func Start(t *testing.T, backend store.Backend, quota int64) Store {
	t.Helper()
	server := store.Server{
		Store: &store.Store{Backend: backend, Quota: quota}, Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
		Authorize: func(context.Context, string, string) (string, error) { return "anyone", nil },
	}
	reads, writes := httptest.NewServer(server.Reads()), httptest.NewServer(server.Writes())
	t.Cleanup(reads.Close)
	t.Cleanup(writes.Close)
	return Store{storeapi.Client{Base: writes.URL, Transport: writes.Client().Transport}, reads.URL, writes.Close}
}

func sumOf(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func (s Store) put(t *testing.T, content string) error {
	t.Helper()
	return s.Put(t.Context(), sumOf(content), strings.NewReader(content), int64(len(content)))
}

// Has reports whether a download gives content with that hash.
func (s Store) Has(t *testing.T, sum string) bool {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.reads+storeurl.ArchivePath+sum, nil)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	if response.StatusCode == http.StatusNotFound {
		return false
	}
	require.Equal(t, sum, sumOf(string(body)), "%d %.100q", response.StatusCode, body)
	return true
}

// Run runs each test on a new, empty backend.
func Run(t *testing.T, newBackend func(*testing.T) store.Backend) {
	t.Helper()
	large := testkit.Noise(1, 3<<20)
	t.Run("a write is whole or not at all", func(t *testing.T) {
		backend, size := newBackend(t), int64(len(large))
		s := Start(t, backend, 0)
		require.ErrorIs(t, s.Claim(t.Context(), sumOf(large)), storeapi.ErrAbsent)
		require.ErrorIs(t, s.Pin(t.Context(), sumOf(large)), storeapi.ErrAbsent)
		broken := io.MultiReader(strings.NewReader(large[:size/2]), iotest.ErrReader(io.ErrClosedPipe))
		require.Error(t, s.Put(t.Context(), sumOf(large), broken, size))
		s.stop()
		assert.False(t, s.Has(t, sumOf(large)))

		s = Start(t, backend, 0)
		for _, isThere := range []bool{false, true} {
			assert.ErrorContains(t, s.Put(t.Context(), sumOf(large), strings.NewReader(large[1:]+"x"), size),
				"does not have the SHA-256")
			assert.Equal(t, isThere, s.Has(t, sumOf(large)))
			require.NoError(t, s.put(t, large))
		}
		assert.NoError(t, s.Claim(t.Context(), sumOf(large)))
		assert.ErrorContains(t, s.Put(t.Context(), "..%2Fpins%2Fx", strings.NewReader("x"), 1), "is its SHA-256")
	})
	t.Run("a quota", func(t *testing.T) {
		s := Start(t, newBackend(t), 4<<20)
		require.NoError(t, s.put(t, large))
		assert.ErrorContains(t, s.put(t, large+"x"), "the store is full: it holds 3.0 MiB of its quota of 4.0 MiB")
		assert.NoError(t, s.put(t, large), "what is there takes no more room")
		assert.NoError(t, s.put(t, "small"))
		assert.True(t, s.Has(t, sumOf(large)))
	})
	t.Run("gc", func(t *testing.T) {
		s := Start(t, newBackend(t), 0)
		all := []string{"used", "pinned", "unused"}
		for _, content := range all {
			require.NoError(t, s.put(t, content))
		}
		require.NoError(t, s.Pin(t.Context(), sumOf("pinned")))
		for _, row := range []struct {
			storeapi.Collection
			left []string
		}{
			{storeapi.Collection{}, all},
			{storeapi.Collection{Delete: true, Unpin: true, MinAge: time.Hour}, all},
			{storeapi.Collection{Delete: true}, all[:2]},
			{storeapi.Collection{Delete: true, Unpin: true}, all[:1]},
		} {
			row.Used = []string{sumOf("used")}
			collected, err := s.Collect(t.Context(), row.Collection)
			require.NoError(t, err)
			assert.NotContains(t, fmt.Sprint(collected), sumOf("used"), "there is no listing")
			var left []string
			for _, content := range all {
				if s.Has(t, sumOf(content)) {
					left = append(left, content)
				}
			}
			assert.Equal(t, row.left, left, "%+v", row.Collection)
		}
	})
}
