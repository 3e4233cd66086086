package store_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/delivery/store"
	"github.com/fission-krm/fission-krm/internal/delivery/store/storeapi"
	"github.com/fission-krm/fission-krm/internal/delivery/store/storetest"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

func TestOnAVolume(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Backend {
		volume, err := store.OpenVolume(t.TempDir())
		require.NoError(t, err)
		return volume
	})
}

func TestOpeningAVolumeRemovesOnlyBrokenUploads(t *testing.T) {
	dir := t.TempDir()
	testkit.Write(t, dir, testkit.Files{"incoming/123": "half", "archives/a": "whole", "pins/a": ""})
	_, err := store.OpenVolume(dir)
	require.NoError(t, err)
	require.Equal(t, testkit.Files{"archives/a": "whole", "pins/a": ""}, testkit.Read(t, dir))
}

func TestAClaimKeepsAnOldArchiveFromGC(t *testing.T) {
	dir, sum := t.TempDir(), fmt.Sprintf("%x", sha256.Sum256([]byte("old")))
	volume, err := store.OpenVolume(dir)
	require.NoError(t, err)
	s := storetest.Start(t, volume, 0)
	testkit.Write(t, dir, testkit.Files{"archives/" + sum: "old"})
	require.NoError(t, os.Chtimes(dir+"/archives/"+sum, time.Time{}, time.Now().Add(-2*time.Hour)))
	keptBecause := func() string {
		collected, err := s.Collect(t.Context(), storeapi.Collection{MinAge: time.Hour})
		require.NoError(t, err)
		return collected[0].KeptBecause
	}
	require.Empty(t, keptBecause())
	require.NoError(t, s.Claim(t.Context(), sum))
	require.NotEmpty(t, keptBecause())
}

func sumOf(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func TestADamagedArchiveIsMissingUntilItIsWrittenAgain(t *testing.T) {
	dir, sum := t.TempDir(), sumOf("whole")
	volume, err := store.OpenVolume(dir)
	require.NoError(t, err)
	s := storetest.Start(t, volume, 0)
	for _, damaged := range []string{"who", ""} {
		require.NoError(t, s.Put(t.Context(), sum, strings.NewReader("whole"), 5))
		require.True(t, s.Has(t, sum))
		testkit.Write(t, dir, testkit.Files{"archives/" + sum: damaged})
		require.ErrorIs(t, s.Claim(t.Context(), sum), storeapi.ErrAbsent)
		require.False(t, s.Has(t, sum))
	}
}

// interrupted calls between before each operation on its backend.
type interrupted struct {
	store.Backend
	between func()
}

func (b interrupted) Open(ctx context.Context, in store.Folder, name string) (io.ReadSeekCloser, store.File, error) {
	b.between()
	return b.Backend.Open(ctx, in, name)
}

func (b interrupted) Put(ctx context.Context, in store.Folder, name string, content io.Reader, size int64) error {
	b.between()
	return b.Backend.Put(ctx, in, name, content, size)
}

func (b interrupted) Remove(ctx context.Context, in store.Folder, name string) error {
	b.between()
	return b.Backend.Remove(ctx, in, name)
}

// One replica's whole request comes before each step of the other's in turn.
func TestAnArchiveThatWasPinnedOutlastsGCOnAnotherReplica(t *testing.T) {
	sum := sumOf("code")
	for _, isGCInterrupted := range []bool{true, false} {
		pinned := 0
		for step := range int32(16) {
			volume, err := store.OpenVolume(t.TempDir())
			require.NoError(t, err)
			plain := storetest.Start(t, volume, 0)
			require.NoError(t, plain.Put(t.Context(), sum, strings.NewReader("code"), 4))
			var isPinned atomic.Bool
			outer := func(s storetest.Store) { isPinned.Store(s.Pin(t.Context(), sum) == nil) }
			inner := func(s storetest.Store) {
				_, err := s.Collect(t.Context(), storeapi.Collection{Delete: true})
				assert.NoError(t, err)
			}
			if isGCInterrupted {
				outer, inner = inner, outer
			}
			var steps atomic.Int32
			outer(storetest.Start(t, interrupted{volume, func() {
				if steps.Add(1) == step+1 {
					inner(plain)
				}
			}}, 0))
			if isPinned.Load() {
				pinned++
				assert.True(t, plain.Has(t, sum), "at step %d", step)
			}
		}
		assert.NotZero(t, pinned)
	}
}
