package test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/testkit"
)

const module = "github.com/fission-krm/fission-krm/"

// importsByPackage returns what each package of the product imports.
func importsByPackage(t *testing.T) map[string][]string {
	t.Helper()
	imports := map[string][]string{}
	list := in{Dir: testkit.Checkout()}.Run(t, "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./internal/...")
	for line := range strings.Lines(strings.ReplaceAll(list, module, "")) {
		packages := strings.Fields(line)
		imports[packages[0]] = packages[1:]
	}
	require.Contains(t, imports["internal/cli"], "internal/render")
	return imports
}

func TestImports(t *testing.T) {
	t.Parallel()
	for pkg, imports := range importsByPackage(t) {
		for _, imported := range imports {
			assert.NotRegexp(t, "^(pkg|hack)/", imported, "%s: imports run from pkg/ into internal/, and not back", pkg)
			if strings.HasSuffix(imported, "/krusty") || strings.HasSuffix(imported, "/kyaml/openapi") {
				assert.Equal(t, "internal/render/kustomize", pkg, "only one package touches kustomize's global state")
			}
			if pkg == "internal/render/source" {
				assert.NotRegexp(t, "^internal/(fission|config|secrets)$", imported, "source only selects and hashes")
			}
		}
	}
}

func TestTheArchitecturePageNamesEveryFolder(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(testkit.Checkout("docs/architecture.md"))
	require.NoError(t, err)
	for pkg := range importsByPackage(t) {
		assert.Contains(t, string(page), "`"+strings.Split(pkg, "/")[1]+"`")
	}
}
