package e2e

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/delivery/store"
	"github.com/fission-krm/fission-krm/internal/delivery/store/storetest"
)

func TestTheStoreInABucket(t *testing.T) {
	for _, variable := range awsLogin(startS3(t), password) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	storetest.Run(t, func(t *testing.T) store.Backend {
		backend, err := store.OpenBucket("s3://" + bucket + "/store/" + rand.Text())
		require.NoError(t, err)
		return backend
	})
}
