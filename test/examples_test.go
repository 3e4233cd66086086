package test

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// sourceOf finds the directory of a package. The examples keep it in src/NAME, beside the config or in the base.
func sourceOf(t *testing.T, dir, name string) files {
	t.Helper()
	for _, candidate := range []string{filepath.Join(dir, "src", name), filepath.Join(dir, "../base/src", name)} {
		if _, err := os.Stat(candidate); err == nil {
			source := testkit.Read(t, candidate)
			maps.DeleteFunc(source, func(p, _ string) bool { return strings.Contains(p, "__pycache__") })
			return source
		}
	}
	require.FailNow(t, "no source for "+name)
	return nil
}

func TestExamples(t *testing.T) {
	t.Parallel()
	examples := testkit.Examples(t)
	for _, name := range testkit.ExampleProjects(t, examples) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := filepath.Join(examples, name)
			rendered := in{Dir: dir}.Try(t, "fission-krm", "render")
			require.Zero(t, rendered.Code, rendered.Stderr)
			assert.NotContains(t, rendered.Stderr, "warning")
			packages := testkit.Parse(t, rendered.Stdout).OfKind(fission.Package)
			require.NotEmpty(t, packages)
			for _, pkg := range packages {
				if _, isRemote := pkg.Remote(); !isRemote { // the end-to-end tests download the others
					got, _ := testkit.Unzip(t, testkit.Literal(t, pkg))
					assert.Equal(t, sourceOf(t, dir, pkg.LogicalName()), got)
				}
			}
			if own := testkit.Read(t, dir); own["kustomization.yaml"] == "" ||
				!strings.Contains(own["fission.yaml"], "exec:") {
				return
			}
			built := in{}.Run(t, testkit.KustomizeBuild(dir)...)
			if strings.Contains(rendered.Stdout, "kind: FissionRollout\n") { // for the deployer that the config names
				assert.ElementsMatch(t, unfolded(t, built).Names(), unfolded(t, rendered.Stdout).Names())
			} else {
				assert.Equal(t, built, rendered.Stdout, "render equals kustomize build")
			}

			skipped := in{}.Try(t, "kustomize", "build", "--enable-alpha-plugins", dir)
			assert.NotZero(t, skipped.Code, "without --enable-exec the guard must fail the build")
			assert.Contains(t, skipped.Stderr, "FissionPackageMarker")
			assert.Empty(t, skipped.Stdout)
		})
	}
}

func TestDevAndProdShareOnePackage(t *testing.T) {
	t.Parallel()
	build := func(overlay string) testkit.Objects {
		return testkit.Parse(t, in{}.Run(t, testkit.KustomizeBuild(testkit.Checkout("examples/overlays", overlay))...))
	}
	dev, prod := build("dev"), build("prod")
	assert.Equal(t, dev.Get(t, fission.Package, "orders").Name(), prod.Get(t, fission.Package, "orders").Name())
	assert.Equal(t, "2", field(dev.Get(t, fission.Function, "orders"), maxScale))
	assert.Equal(t, "20", field(prod.Get(t, fission.Function, "orders"), maxScale))
	assert.Equal(t, "postgres://db.shop-dev/orders", dev.Variables(t, "orders")["DB_CONNECTION"])
	assert.Equal(t, "postgres://db.shop-prod/orders", prod.Variables(t, "orders")["DB_CONNECTION"])
}

const maxScale = "spec.InvokeStrategy.ExecutionStrategy.MaxScale"

// TestExampleCodeRuns calls code out of the rendered archives.
func TestExampleCodeRuns(t *testing.T) {
	t.Parallel()
	for example, tc := range map[string]struct {
		program, flag, script, want string
	}{
		"node": {"node", "-e",
			`require("./index.js").handler({request: {query: {name: "Git"}}}).then(r => process.stdout.write(r.body))`,
			"Hello, Git!\n"},
		"python": {"python3", "-c",
			`import ast; ast.parse(open("main.py").read()); from billing.totals import total; print(total([{"price": "9.99", "quantity": 2}]))`, "24.58\n"},
		"overlays/base": {"python3", "-c", `import main; print(main.main()["logLevel"])`, "info\n"},
	} {
		t.Run(example, func(t *testing.T) {
			program := testkit.Need(t, tc.program)
			objects := testkit.Parse(t, in{}.Run(t, "fission-krm", "render", testkit.Checkout("examples", example)))
			code, _ := testkit.Unzip(t, testkit.Literal(t, objects.OfKind(fission.Package)[0]))
			assert.Equal(t, tc.want, in{Dir: testkit.Repo(t, code), Env: []string{"LOG_LEVEL=info"}}.Run(t, program,
				tc.flag, tc.script))
		})
	}
}

// assertLinked checks, without our validator, that every name of a given kind is that of an object.
func assertLinked(t *testing.T, objects testkit.Objects, kinds ...fission.Kind) {
	t.Helper()
	for _, o := range objects {
		for _, link := range o.Links() {
			if slices.Contains(kinds, link.To) {
				assert.Contains(t, objects.Names(), string(link.To)+"/"+link.Name(), "%s: %s", o, link.Field)
			}
			if link.HasNamespace {
				assert.Equal(t, o.Namespace(), link.Namespace(), "%s: %s", o, link.Field)
			}
		}
		for key := range node.Entries(o.Node, "metadata", "annotations") {
			assert.NotContains(t, key.Value, "config.k", "%s leaks a host's annotation", o)
		}
	}
}
