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

func kptRender(t *testing.T, dir string) {
	t.Helper()
	out := testkit.KptRender(t, dir)
	require.Zero(t, out.Code, out.Stderr)
}

func TestKptRenderInPlace(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(testkit.Examples(t), "kpt")
	original := testkit.Read(t, dir)
	kptRender(t, dir)
	first := testkit.Read(t, dir)
	for _, name := range []string{"Kptfile", "fission.yaml", "src/hello/main.py"} {
		assert.Equal(t, original[name], first[name])
	}
	assert.Contains(t, first["route.yaml"], "# each render points this at the hashed name")
	assert.Contains(t, first, "generated/hello/package_hello.yaml")
	assertLinked(t, testkit.KptObjects(t, dir), fission.Kinds()...)

	kptRender(t, dir)
	assert.Equal(t, first, testkit.Read(t, dir), "a second run is byte-identical")

	testkit.Write(t, dir, files{"src/hello/main.py": "edited"})
	// The route must not depend on it.
	require.NoError(t, os.Remove(filepath.Join(dir, "generated/hello/function_hello.yaml")))
	kptRender(t, dir)
	edited := testkit.Read(t, dir)
	assert.ElementsMatch(t, slices.Collect(maps.Keys(first)), slices.Collect(maps.Keys(edited)), "paths are stable")
	assert.NotEqual(t, first["route.yaml"], edited["route.yaml"])
	assertLinked(t, testkit.KptObjects(t, dir), fission.Kinds()...)

	testkit.Write(t, dir, files{
		"fission.yaml": strings.NewReplacer("- name: hello", "- name: renamed", "hello-kpt",
			"moved").Replace(original["fission.yaml"]),
		"route.yaml": strings.Replace(strings.Replace(edited["route.yaml"], "hello-kpt", "moved", 1),
			"    name: hello-", "    name: renamed # hello-", 1),
	})
	kptRender(t, dir)
	assert.NoFileExists(t, filepath.Join(dir, "generated/hello/package_hello.yaml"), "stale files go")
	assert.Len(t, testkit.KptObjects(t, dir), 4)
	assertLinked(t, testkit.KptObjects(t, dir), fission.Kinds()...)
}

func TestKptUndoesAnOverlayOnHandWrittenFunctions(t *testing.T) {
	t.Parallel()
	const legacy = `apiVersion: fission.io/v1
kind: Function
metadata:
  name: legacy # by hand
  namespace: default
spec:
  environment: {name: python, namespace: default}
  package: {packageref: {name: hello, namespace: default}}
  InvokeStrategy: {ExecutionStrategy: {ExecutorType: poolmgr}}
`
	tuned := func(env string) string {
		return testkit.Config(simple +
			"\n  naming: hashed\n  overlay: o\n  overlays: {o: {functions: {legacy: {env: {" + env + "}}}}}")
	}
	dir := testkit.Repo(t, files{"fission.yaml": tuned("A: a, B: b"), "legacy.yaml": legacy, "src/main.py": "x",
		"kustomization.yaml": "resources: []\n"})
	kptRender(t, dir)
	first := testkit.Read(t, dir)
	assert.Regexp(t, `name: legacy-[0-9a-f]{10} # by hand`, first["legacy.yaml"])
	kptRender(t, dir)
	assert.Equal(t, first, testkit.Read(t, dir))

	testkit.Write(t, dir, files{"fission.yaml": tuned("A: a")})
	kptRender(t, dir)
	assert.Equal(t, map[string]string{"A": "a"}, testkit.KptObjects(t, dir).Variables(t, "legacy"))

	testkit.Write(t, dir, files{"fission.yaml": testkit.Config(simple)})
	kptRender(t, dir)
	objects := testkit.KptObjects(t, dir)
	assert.Equal(t, "python", field(objects.Get(t, fission.Function, "legacy"), "spec.environment.name"))
	assert.Contains(t, objects.Names(), "Function/legacy")
	assert.Len(t, objects.OfKind(fission.Environment), 1)
	assertLinked(t, objects, fission.Kinds()...)
}

func TestKptFailureIsStructuredAndLosesNothing(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(testkit.Examples(t), "kpt")
	kptRender(t, dir)
	require.NoError(t, os.RemoveAll(filepath.Join(dir, "src/hello")))
	before := testkit.Read(t, dir)
	failed := testkit.KptRender(t, dir)
	assert.Equal(t, 1, failed.Code)
	assert.Contains(t, failed.Stderr, "src/hello does not exist")
	delete(before, "Kptfile") // newer releases of kpt write the failure into it
	assert.Subset(t, testkit.Read(t, dir), before)

	out := testkit.PlayKpt(t, dir, in{}, "fission-krm")
	assert.Equal(t, 1, out.Code)
	list := testkit.Parse(t, out.Stdout)[0]
	assert.Len(t, node.Items(list.Node, "items"), 6, "the package comes back as it was")
	assert.Equal(t, "error", field(list, "results.severity"))
	assert.Equal(t, "fission.yaml", field(list, "results.file.path"))
	assert.Equal(t, "spec.functions[0].deployment", field(list, "results.field.path"))
	assert.Equal(t, "15", field(list, "results.tags.line"))
	assert.Equal(t, "src/hello does not exist; create it, or correct the path", field(list, "results.message"))
	assert.NotContains(t, out.Stderr, dir)
}

// evalInput is shaped as `kpt fn eval` sends it: no package path, and no path on the function's config.
func evalInput(t *testing.T, functionConfig string) string {
	t.Helper()
	item := testkit.Parse(t, testkit.Config(simple+"\n  overlays: {prod: {namespace: prod}}"))[0]
	if functionConfig == "" {
		text, err := node.Encode(item.Node)
		require.NoError(t, err)
		functionConfig = string(text)
	}
	item.SetAnnotation("internal.config.kubernetes.io/path", "app/fission.yaml")
	item.SetAnnotation("config.kubernetes.io/path", "app/fission.yaml")
	text, err := node.Encode(node.Map(node.S("apiVersion", "config.kubernetes.io/v1"), node.S("kind", "ResourceList"),
		node.F("items", node.List(item.Node)), node.F("functionConfig", testkit.Parse(t, functionConfig)[0].Node)))
	require.NoError(t, err)
	return string(text)
}

func TestKptEval(t *testing.T) {
	t.Parallel()
	dir := testkit.Repo(t, files{"app/fission.yaml": testkit.Config(simple), "app/src/main.py": "x"})
	options := func(data string) string {
		return "{apiVersion: v1, kind: ConfigMap, metadata: {name: function-input}, data: {" + data + "}}"
	}
	for functionConfig, namespace := range map[string]string{"": "default", options("overlay: prod"): "prod"} {
		out := in{Dir: dir, Stdin: evalInput(t, functionConfig)}.Run(t, "fission-krm")
		assert.Contains(t, out, "path: app/generated/shop/function_hello.yaml")
		assert.Contains(t, out, "namespace: "+namespace)
		assert.NotContains(t, out, "previousNames", "kpt would write that to disk")
	}
	assert.Contains(t, in{Dir: dir, Stdin: evalInput(t, options("overlays: prod"))}.Try(t, "fission-krm").Stderr,
		`did you mean "overlay"?`)
	assert.Contains(t, in{Dir: testkit.Repo(t, files{"app/src/other.py": "x"}), Stdin: evalInput(t, "")}.Try(t,
		"fission-krm").Stderr, "error: app/fission.yaml is not below the working directory")
	assert.Contains(t, in{Dir: t.TempDir(), Stdin: evalInput(t, "")}.Try(t, "fission-krm").Stderr,
		"run `fission-krm embed`")
}

func TestEmbeddedSourcesGiveTheSameObjects(t *testing.T) {
	t.Parallel()
	repo := testkit.Repo(t, files{
		"app/fission.yaml": testkit.Config(`
  environments: [{name: python, image: i}]
  functions:
  - {each: "src/*", environment: python, deployment: {dir: "{path}", add: [{dir: /shared}]}}
  overlay: dev
  overlays: {dev: {functions: {"*": {envFile: dev.vars}}}}`),
		"app/dev.vars": "A=b", "shared/lib.py": "\n  odd \n\n", "app/src/a/main.py": "def main():\n\treturn 1\n",
		"app/src/a/crlf": "a\r\nb\r\n",
		"app/src/b/blob": testkit.Noise(1, 3000), "app/src/b/link": "-> ../a/main.py",
		"app/src/b/.fissionignore": "*.log", "app/src/b/x.log": "", "app/src/b/no": "null",
	})
	dir := filepath.Join(repo, "app")
	want := testkit.Parse(t, in{Dir: dir}.Run(t, "fission-krm", "render"))
	assert.Equal(t, 1, in{Dir: dir}.Try(t, "fission-krm", "embed", "--check").Code)
	in{Dir: dir}.Run(t, "fission-krm", "embed")
	assert.Contains(t, testkit.Read(t, dir)["shop.embedded.yaml"], "def main():\n", "text stays readable")

	// A container gets the items, and a package path that means nothing in there.
	hidden := in{Dir: t.TempDir()}
	out := testkit.PlayKpt(t, dir, hidden, "sh", "-c",
		"sed 's|package-path: .*|package-path: /nowhere|' | fission-krm")
	require.Zero(t, out.Code, out.Stderr)
	assert.Equal(t, want.Canonical(), testkit.KptObjects(t, dir).Canonical())
	in{Dir: dir}.Run(t, "fission-krm", "embed", "--check")

	testkit.Write(t, dir, files{"src/a/new.py": ""})
	for _, out := range []testkit.Outcome{in{Dir: dir}.Try(t, "fission-krm", "embed", "--check"),
		in{Dir: dir}.Try(t, "fission-krm", "render"), testkit.KptRender(t, dir)} {
		assert.Equal(t, 1, out.Code)
		assert.Contains(t, out.Stderr, "shop.embedded.yaml is stale (src/a/new.py); run `fission-krm embed`")
	}
}

func TestKptRefusesWhatWouldNeverSettle(t *testing.T) {
	t.Parallel()
	route := strings.Replace(handWrittenRoute, "web", "hello", 1)
	dir := testkit.Repo(t, files{"fission.yaml": testkit.Config(strings.Replace(simple, "dir: src", "dir: .", 1)),
		"route.yaml": route, "src/main.py": "x"})
	assert.Contains(t, testkit.KptRender(t, dir).Stderr,
		"route.yaml: this manifest is in the archive of Package hello")

	testkit.Write(t, dir, files{"fission.yaml": testkit.Config(simple)})
	kptRender(t, dir)
	moved := testkit.Parse(t, testkit.Read(t, dir)["route.yaml"])[0]
	node.SetText(moved.Node, "prod", "metadata", "namespace") // as a later set-namespace would
	testkit.Write(t, dir, files{"route.yaml": fission.RNodes(testkit.Objects{moved})[0].MustString()})
	assert.Contains(t, testkit.KptRender(t, dir).Stderr,
		"give both one namespace, here and in the config")
}

func TestKptKeepsDerivedObjectsInTheirNamespaces(t *testing.T) {
	t.Parallel()
	dir := testkit.Repo(t, files{
		"fission.yaml": testkit.Config("\n  namespace: shop\n  environments: [{name: e, image: i, " +
			"env: {A: b}}]\n  functions: [{name: f, environment: e, deployment: {dir: src}, executor: newdeploy, " +
			"naming: stable}]"),
		"src/main.py": "x",
		"by-hand.yaml": "{apiVersion: fission.io/v1, kind: Function, metadata: {name: g}, " +
			"spec: {environment: {name: e, namespace: shop}, package: {packageref: {name: f, namespace: shop}}, " +
			"InvokeStrategy: {ExecutionStrategy: {ExecutorType: newdeploy, MaxScale: 1}}}}",
	})
	kptRender(t, dir)
	first := testkit.Read(t, dir)
	assert.True(t, slices.ContainsFunc(testkit.KptObjects(t, dir).OfKind(fission.ConfigMap),
		func(o fission.Object) bool { return o.Namespace() == "shop" }))
	kptRender(t, dir)
	assert.Equal(t, first, testkit.Read(t, dir))
}
