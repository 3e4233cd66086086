package test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/render"
	"github.com/fission-krm/fission-krm/internal/render/fold"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// A release with another digest, or on an Environment of another name, would give a function new pods on an upgrade.
// The values are those that 027491f gives.
func TestTheEngineNamesItsCopiesAsTheLastReleaseDid(t *testing.T) {
	t.Parallel()
	var opts render.Options
	opts.Overlay, opts.Unfolded = "prod", true
	result, err := render.Path(t.Context(), testkit.Checkout("testdata", "copies"), opts)
	require.NoError(t, err)
	releases := map[string]string{}
	for _, r := range fold.Fold(result.Objects, fold.Options{}).Rollouts {
		release := rollout.NewRelease(r, r.Spec.Release)
		releases[r.Name] = release.FunctionDigest + " on " + release.Copy.Name()
	}
	assert.Equal(t, map[string]string{
		"plain-prod":              "a8ef8188e3 on python-e9102bec04-prod",
		"deployed-prod":           "6fd1484d43 on python-74d6b0196a-prod",
		"variables-prod":          "4c86812f04 on python-250ae75031-prod",
		"both-prod":               "f34cbbe43c on python-1f52fd202c-prod",
		"promoted-prod":           "aedddb487d on python-98131fd4da-prod",
		"promoted-variables-prod": "5e4eeaf43c on python-3d1c2a80d4-prod",
	}, releases)
}
