package test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/testkit"
)

const internal = "github.com/fission-krm/fission-krm/internal/"

// importsByPackage returns what each package of the product imports. Ours are named by their folders in internal/.
// Others start with a slash.
func importsByPackage(t *testing.T) map[string][]string {
	t.Helper()
	list := in{Dir: testkit.Checkout()}.Run(t, "go", "list", "-f", `{{.ImportPath}}{{range .Imports}} /{{.}}{{end}}`,
		"./internal/...")
	imports := map[string][]string{}
	for line := range strings.Lines(strings.NewReplacer("/"+internal, "", internal, "").Replace(list)) {
		packages := strings.Fields(line)
		imports[packages[0]] = packages[1:]
	}
	require.Contains(t, imports["cli"], "render")
	return imports
}

// reachedFrom returns some packages of ours, and all of ours that they import, however indirectly.
func reachedFrom(imports map[string][]string, packages ...string) []string {
	for i := 0; i < len(packages); i++ {
		for _, imported := range imports[packages[i]] {
			if !strings.HasPrefix(imported, "/") && !slices.Contains(packages, imported) {
				packages = append(packages, imported)
			}
		}
	}
	return packages
}

// usedBy returns each name from another package that the source of one of ours has, as in time.Now.
func usedBy(t *testing.T, pkg string) (names []string) {
	t.Helper()
	paths, err := filepath.Glob(testkit.Checkout("internal", pkg, "*.go"))
	require.NoError(t, err)
	require.NotEmpty(t, paths, pkg)
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		require.NoError(t, err)
		for n := range ast.Preorder(file) {
			if selector, ok := n.(*ast.SelectorExpr); ok {
				if from, ok := selector.X.(*ast.Ident); ok {
					names = append(names, from.Name+"."+selector.Sel.Name)
				}
			}
		}
	}
	return names
}

func assertOffline(t *testing.T, pkg string, imports []string) {
	t.Helper()
	for _, imported := range imports {
		assert.NotRegexp(t, `^/net$|client-go|aws-sdk|/remote$|/crane$`, imported, "%s must reach no network", pkg)
	}
	for _, name := range usedBy(t, pkg) {
		if strings.HasPrefix(name, "http.") && slices.Contains(imports, "/net/http") {
			assert.Regexp(t, `^http\.(Status|Method)`, name, "%s must reach no network", pkg)
		}
	}
}

func TestImportsRunOneWay(t *testing.T) {
	t.Parallel()
	mayImport := map[string]string{
		"support":  `support/`,
		"fission":  `support/|fission`,
		"render":   `support/|fission|render|engine/api$`,
		"delivery": `support/|fission|render|delivery/`,
		"project":  `support/|fission|render|delivery/|project/|engine/api$`,
		"engine":   `support/|fission|engine/|cluster/kubeapi$|delivery/store/storeapi$|render/storeurl$`,
		"cluster":  `support/|fission|render|delivery/|project/|engine/|cluster/`,
		"cli":      `support/|fission|render|delivery/|project/|engine/|cluster/`,
		"testkit":  `support/|fission`,
	}
	for pkg, imports := range importsByPackage(t) {
		subject, _, _ := strings.Cut(pkg, "/")
		require.Contains(t, mayImport, subject, "put %s below one of the subjects", pkg)
		for _, imported := range imports {
			switch {
			case imported == "testkit":
				assert.Regexp(t, `test(kit)?$`, pkg, "only tests use testkit")
			case strings.HasSuffix(imported, "/krusty"), strings.HasSuffix(imported, "/kyaml/openapi"):
				assert.Equal(t, "render/kustomize", pkg, "only one package touches kustomize's global state")
			case strings.HasPrefix(imported, "/"):
				assert.NotContains(t, imported, "fission-krm/", "%s: imports run into internal/, and not back", pkg)
			case pkg == "render/source":
				assert.Regexp(t, `^(support/|render/git$)`, imported, "source only selects and hashes")
			default:
				assert.Regexp(t, "^("+mayImport[subject]+")", imported, "%s imports it", pkg)
			}
		}
	}
}

func TestRenderingReachesNoClusterAndNoNetwork(t *testing.T) {
	t.Parallel()
	imports := importsByPackage(t)
	reached := reachedFrom(imports, "render", "render/krm")
	require.Contains(t, reached, "engine/api")
	for _, pkg := range reached {
		assert.Regexp(t, `^(support/|fission|render|engine/api$)`, pkg)
		assertOffline(t, pkg, imports[pkg])
	}
}

func TestTheEnginesDecisionsDoNoIOAndReadNoClock(t *testing.T) {
	t.Parallel()
	imports := importsByPackage(t)
	reached := reachedFrom(imports, "engine/rollout")
	require.Subset(t, reached, []string{"engine/judge", "engine/ledger", "fission/kube"})
	clock := regexp.MustCompile(`^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTicker|NewTimer)$`)
	for _, pkg := range reached {
		assertOffline(t, pkg, imports[pkg])
		for _, imported := range imports[pkg] {
			assert.NotRegexp(t, `^/(os|syscall|log)(/|$)`, imported, "%s imports it", pkg)
		}
		for _, name := range usedBy(t, pkg) {
			assert.NotRegexp(t, clock, name, "%s must be given the time", pkg)
		}
	}
}

func TestTheArchitecturePageNamesEverySubjectAndItsFolders(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(testkit.Checkout("docs/architecture.md"))
	require.NoError(t, err)
	for pkg := range importsByPackage(t) {
		subject, rest, _ := strings.Cut(pkg, "/")
		folder, _, _ := strings.Cut(rest, "/")
		assert.Regexp(t, "(?m)^\\| `"+subject+"` .*"+folder, string(page))
	}
}
