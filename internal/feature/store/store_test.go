package store_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/dev/storetest"
	"github.com/fission-krm/fission-krm/internal/dev/testkit"
	"github.com/fission-krm/fission-krm/internal/feature/store"
	"github.com/fission-krm/fission-krm/internal/rules/storeapi"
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
