package test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/testkit"
)

// testdata/released holds a project, with the lock and the output directory that the last release wrote for it.
func TestWhatTheLastReleaseWroteStillOpens(t *testing.T) {
	dir := testkit.Repo(t, testkit.Read(t, testkit.Checkout("testdata", "released")))
	before := testkit.Read(t, dir)
	in{Dir: dir}.Run(t, "fission-krm", "diff", "--overlay=prod", "--against=rendered")
	in{Dir: dir}.Run(t, "fission-krm", "promote", "--from=dev", "--to=prod")
	in{Dir: dir}.Run(t, "fission-krm", "render", "--overlay=prod", "--deployer=flux", "-o", "rendered")
	after := testkit.Read(t, dir)
	const withBuilder = "rendered/build/environment_python.yaml"
	assert.Contains(t, after[withBuilder], "FISSION_KRM_METADATA")
	after[withBuilder] = before[withBuilder]
	const lock = "prod.lock.yaml" // it gains an index and digests, and its metadata moves to the end
	assert.Contains(t, after[lock], "index: |")
	after[lock] = before[lock]
	assert.Equal(t, before, after)
}

// layers lists the folders of the product from the bottom up. A package imports from its own line or an earlier one.
var layers = [][]string{
	{"internal/leaf", "internal/diag"},
	{"internal/source", "internal/archive", "internal/fission"},
	{"internal/config", "internal/specs"},
	{"internal/rules"},
	{"internal/pipeline/model"},
	{"internal/pipeline/settings", "internal/pipeline/pack"},
	{"internal/pipeline/expand", "internal/pipeline/transform", "internal/kustomize", "internal/promote"},
	{"internal/pipeline"},
	{"internal/krm"},
	{"internal/render", "internal/publish", "internal/cluster"},
	{"internal/feature"},
	{"internal/cli"},
	{"internal/dev"},
}

func TestNoImportPointsUp(t *testing.T) {
	const module = "github.com/fission-krm/fission-krm/"
	layerOf := func(pkg string) int {
		return slices.IndexFunc(layers, func(folders []string) bool {
			return slices.ContainsFunc(folders, func(folder string) bool {
				return strings.HasPrefix(pkg+"/", module+folder+"/")
			})
		})
	}
	list := in{Dir: testkit.Checkout()}.Run(t, "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./pkg/...",
		"./internal/...")
	for line := range strings.Lines(list) {
		packages := strings.Fields(line)
		require.NotEqual(t, -1, layerOf(packages[0]), "%s has no layer", packages[0])
		for _, imported := range packages[1:] {
			assert.LessOrEqual(t, layerOf(imported), layerOf(packages[0]), "%s imports %s", packages[0], imported)
			if strings.HasSuffix(imported, "/krusty") || strings.HasSuffix(imported, "/kyaml/openapi") {
				assert.Equal(t, module+"internal/kustomize", packages[0])
			}
		}
	}
}
