package parallel_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fission-krm/fission-krm/internal/support/parallel"
)

func TestAWorkersPanicIsAnError(t *testing.T) {
	err := parallel.Limit(4, 8, func(i int) error { return []error{nil}[i/7] })
	assert.ErrorContains(t, err, "internal error: runtime error: index out of range")
}

func TestAbandonDoesNotWaitForWorkThatIgnoresItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	_, err := parallel.Abandon(ctx, func() (int, error) {
		cancel()
		<-t.Context().Done()
		return 0, nil
	})
	assert.ErrorIs(t, err, context.Canceled)
}
