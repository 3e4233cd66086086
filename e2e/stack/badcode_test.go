package stack_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/pkg/config"
	"github.com/fission-krm/fission-krm/pkg/fission"
)

// TestCodeThatDoesNotLoadIsRolledOut shows a limit in docs/rollout.md, and that the client can count a failure.
func TestCodeThatDoesNotLoadIsRolledOut(t *testing.T) {
	p, release := scenario{byFluxGit, fission.Poolmgr, config.Hashed}.install(t)
	p.edit(t, code(doesNotLoad))
	require.NoError(t, release(t))
	eventually(t, func() string {
		return unless(call(t.Context(), p.path("orders")).status != http.StatusOK, "the old code still answers")
	})
	count := p.during(t, nil, func() { call(t.Context(), p.path("orders")) })
	t.Log(count)
	assert.NotEmpty(t, count.failed)
	assert.Len(t, count.failed, count.sent)
}
