package test

import (
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

const (
	stockImage  = "ghcr.io/fission/python-env"
	plainSecret = "secretGenerator: [{name: db, literals: [k=v], options: {annotations: {fission-krm.dev/allow-plain: 'true'}}}]\n"
)

// scaffolded returns the project that `init` writes, whose function has a generated Secret in dev. overlays/eu builds
// on dev, with some more lines.
func scaffolded(t *testing.T, eu string, more files) in {
	t.Helper()
	project := in{Dir: testkit.Repo(t, nil)}
	project.Run(t, ours("init", "--name=shop")...)
	all := testkit.Read(t, project.Dir)
	all["fission.yaml"] = strings.Replace(all["fission.yaml"], "entrypoint:", "secrets: [db]\n    entrypoint:", 1)
	all["overlays/dev/kustomization.yaml"] += plainSecret
	all["overlays/eu/kustomization.yaml"] = "resources: [../dev]\n" + eu
	all["overlays/eu/rollout.yaml"] = testkit.RolloutTransformer
	maps.Copy(all, more)
	testkit.Write(t, project.Dir, all)
	return project
}

func TestAnOverlayOnTheScaffoldReachesIntoItsRollout(t *testing.T) {
	t.Parallel()
	for name, row := range map[string]struct{ eu, path, want string }{
		"a merged Secret": {"secretGenerator: [{name: db, behavior: merge, literals: [region=eu]}]", "spec.function.spec.secrets.name", "db-"},
		"a prefix":        {"namePrefix: eu-", "spec.function.spec.package.packageref.name", "eu-hello-"},
		"a namespace":     {"namespace: eu", "spec.function.spec.secrets.namespace", "eu"},
		"an image":        {"images: [{name: " + stockImage + ", newTag: eu}]", "spec.environment.spec.runtime.image", stockImage + ":eu"},
		"a patch":         {"patches: " + jsonPatch("{kind: Function}", "/spec/idletimeout", "9"), "spec.function.spec.idletimeout", "9"},
		"one by name": {"patches: [{patch: '{apiVersion: fission.io/v1, kind: HTTPTrigger, metadata: {name: hello}, spec: {host: eu}}'}]",
			"spec.triggers.spec.host", "eu"},
		"one on the Environment": {"patches: " + jsonPatch("{kind: Environment}", "/spec/poolsize", "7"), "spec.environment.spec.poolsize", "7"},
		"one that appends": {"patches: " + jsonPatch("{kind: HTTPTrigger}", "/spec/methods/-", `"PUT"`),
			"spec.triggers.spec.methods", "GET"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tag := ""
			if name == "an image" {
				tag = ":eu"
			}
			objects := build(t, scaffolded(t, row.eu, nil).Dir, "overlays/eu") // which compares the two
			assert.True(t, strings.HasPrefix(field(objects.OfKind(fission.Rollout)[0], row.path), row.want), row.path)
			requireWhole(t, objects, tag)
		})
	}
}

func TestOtherShapesOfAStack(t *testing.T) {
	t.Parallel()
	patch := "patches: " + jsonPatch("{kind: Function}", "/spec/idletimeout", "9") + "\n"
	region := func(name string) string {
		return "resources: [../base]\nnamespace: " + name + "\nnamePrefix: " + name + "-\n"
	}
	folding := generator + component + foldsLast
	const labels = "{apiVersion: builtin, kind: LabelTransformer, metadata: {name: l}, labels: {a: b}, fieldSpecs: [{path: metadata/labels, create: true}]}"
	for name, tree := range map[string]files{
		"one base twice": {"base/kustomization.yaml": folding, "eu/kustomization.yaml": region("eu"),
			"us/kustomization.yaml": region("us"), "top/kustomization.yaml": "resources: [../eu, ../us]"},
		"two bases that fold": {"eu/kustomization.yaml": region("eu") + foldsLast, "us/kustomization.yaml": region("us") + foldsLast,
			"top/kustomization.yaml": "resources: [../eu, ../us]\n" + patch},
		"two that are only gathered": {"eu/kustomization.yaml": region("eu") + foldsLast, "us/kustomization.yaml": region("us") + foldsLast,
			"top/kustomization.yaml": "resources: [../eu, ../us]"},
		"a Component": {"part/kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\n" + foldsLast,
			"top/kustomization.yaml": "resources: [../base]\ncomponents: [../part]\nnamePrefix: p-\n" + patch},
		"a transformer after ours": {"top/kustomization.yaml": "resources: [../base]\ntransformers: [rollout.yaml, labels.yaml]", "top/labels.yaml": labels},
		"a config after ours": {"base/kustomization.yaml": folding, "top/kustomization.yaml": "resources: [../base]\ntransformers: [tune.yaml]",
			"top/tune.yaml": named("tune", " {overlay: o, overlays: {o: {functions: {hello: {maxScale: 9}}}}}")},
		"a function that is deleted": {"base/kustomization.yaml": folding,
			"top/kustomization.yaml": "resources: [../base]\npatches: [{target: {kind: Function|HTTPTrigger}, patch: '{kind: X, metadata: {name: x}, $patch: delete}'}]"},
		"a builder": {"base/kustomization.yaml": folding, "base/fission.yaml": testkit.Config(strings.Replace(simple, "deployment", "source", 1)),
			"top/kustomization.yaml": region("eu") + "images: [{name: python-builder, newTag: '2'}]"},
		"no component": {"base/kustomization.yaml": generator + foldsLast, "top/kustomization.yaml": region("eu")},
		"the project's own references": {"base/fission.yaml": testkit.Config(simple + "\n  defaults: {secrets: [sealed]}"),
			"top/sealed.yaml": sealedSecret, "top/names.yaml": sealedNames,
			"top/kustomization.yaml": "resources: [../base, sealed.yaml]\nconfigurations: [names.yaml]\nnamePrefix: eu-\n" + foldsLast},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for file := range maps.Clone(tree) {
				dir, _, _ := strings.Cut(file, "/")
				tree[dir+"/rollout.yaml"] = testkit.RolloutTransformer
			}
			requireWhole(t, build(t, kustomized(t, tree), "top"), "")
		})
	}
}

func TestWhatAnOverlayCannotReachIsRefused(t *testing.T) {
	t.Parallel()
	other := named("other", "\n  functions: [{name: web, executor: container, image: web, triggers: [{cron: '@daily'}]}]")
	for name, row := range map[string]struct {
		eu, says string
		more     files
	}{
		"a route": {says: "HTTPTrigger by-hand would be deployed by itself", more: files{
			"overlays/eu/kustomization.yaml": "resources: [../dev, route.yaml]\n",
			"overlays/eu/route.yaml":         strings.Replace(handWrittenRoute, "web", "hello", 1)}},
		"another generator": {"generators: [other.yaml]\n", "Function web would be deployed by itself",
			files{"overlays/eu/other.yaml": other}},
		"another base": {says: "the config other would be deployed with no check", more: files{
			"overlays/eu/kustomization.yaml": "resources: [../dev, ../../other]\n",
			"other/kustomization.yaml":       generator, "other/fission.yaml": other}},
		"a Secret that a deployer would prune too early": {"secretGenerator: [{name: tls, literals: [k=v]}]\npatches: " +
			jsonPatch("{kind: HTTPTrigger}", "/spec/ingressconfig", `{"tls": "tls"}`) + "\n", "Secret tls-", nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			project := scaffolded(t, row.eu, row.more)
			out := project.Try(t, testkit.KustomizeBuild("overlays/eu")...)
			assert.Empty(t, out.Stdout)
			require.Contains(t, out.Stderr, row.says)
			_, advice, _ := strings.Cut(out.Stderr, "with:\n")
			advice, _, _ = strings.Cut(advice, "\nError")
			const file = "overlays/eu/kustomization.yaml"
			pasted := strings.ReplaceAll("\n"+advice, "\n    ", "\n")
			testkit.Write(t, project.Dir, files{file: testkit.Read(t, project.Dir)[file] + pasted})
			assert.NotEmpty(t, build(t, project.Dir, "overlays/eu").OfKind(fission.Rollout))
		})
	}
}

func TestAPatchOnARolloutIsRefusedAlike(t *testing.T) {
	t.Parallel()
	const merge = "{apiVersion: fission-krm.dev/v1alpha1, kind: FissionRollout, metadata: {name: hello-dev}, spec: {keepsName: true}}"
	for _, eu := range []string{
		"patches: " + jsonPatch("{kind: FissionRollout}", "/spec/keepsName", "true"),
		"patches: " + jsonPatch("{kind: FissionRollout}", "/spec/keepsName", "true") + "\n" + foldsLast,
		"patches: " + jsonPatch("{kind: FissionRoll.*}", "/spec/keepsName", "true"),
		"patches: " + jsonPatch("{group: fission-krm.dev}", "/spec", "{}"),
		"patches: [{path: patch.yaml}]",
		"transformers: [\"{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, patch: '" + merge + "'}\"]",
		"replacements: [{source: {kind: Secret, name: db}, targets: [{select: {kind: FissionRollout}, fieldPaths: [spec.function.kind]}]}]",
	} {
		project := scaffolded(t, eu, files{"overlays/eu/patch.yaml": merge})
		for _, command := range [][]string{ours("render", "overlays/eu"), testkit.KustomizeBuild("overlays/eu")} {
			input{command: command, fails: "a change is aimed at a FissionRollout"}.check(t, project)
		}
	}
}

func TestAGeneratorSeesTheOverlaysAboveIt(t *testing.T) {
	reading := files{"base/fission.yaml": testkit.Config(simple + "\n  defaults: {secrets: [db]}"), "base/src/main.py": "open('/secrets/default/db/k')",
		"base/kustomization.yaml": generator + "secretGenerator: [{name: db, literals: [k=v], options: {disableNameSuffixHash: true}}]"}
	under := func(top string, base files) files {
		all := maps.Clone(base)
		all["top/kustomization.yaml"] = "resources: [../base]\n" + top
		return all
	}
	building := files{"base/fission.yaml": testkit.Config(strings.Replace(simple, "deployment", "source", 1)), "base/src/main.py": "x",
		"base/kustomization.yaml": generator + "configurations: [references.yaml]", "base/references.yaml": string(fission.KustomizeConfig())}
	command := testkit.KustomizeBuild("top")
	tryInputs(t, map[string]input{
		"nothing moves": {files: under("labels: [{pairs: {a: b}}]", reading), command: command},
		"a prefix":      {files: under("namePrefix: eu-", reading), command: command, fails: "its code reads /secrets/default/db"},
		"a namespace":   {files: under("namespace: eu", reading), command: command, fails: "Fission mounts that at /secrets/eu/db"},
		"a builder":     {files: under("images: [{name: python-builder, newTag: '2'}]", building), command: command, fails: "would not be built again"},
	})
}

// outOfSight has the transformer of the base read only its own directory, as it does in a container.
func outOfSight(t *testing.T, top string) in {
	t.Helper()
	confined := strings.Replace(testkit.RolloutTransformer, "{path: fission-krm}", "{path: fission-krm, envs: [FISSION_KRM_ROOT=.]}", 1)
	return in{Dir: kustomized(t, files{
		"base/fission.yaml":       testkit.Config(simple + "\n  defaults: {secrets: [db], env: {A: b}}"),
		"base/kustomization.yaml": generator + component + plainSecret + foldsLast, "base/rollout.yaml": confined,
		"top/kustomization.yaml": "resources: [../base]\n" + top, "top/rollout.yaml": testkit.RolloutTransformer,
		"top/tune.yaml": named("tune", " {overlay: o, overlays: {o: {functions: {'*': {maxScale: 9}}}}}"),
	})}
}

func TestAnOverlayThatTheTransformerCannotSee(t *testing.T) {
	t.Parallel()
	const everyday = "namePrefix: eu-\nnamespace: eu\nimages: [{name: python-env, newTag: eu}]\nlabels: [{pairs: {a: b}}]\n" +
		"secretGenerator: [{name: db, behavior: merge, literals: [region=eu]}]\n"
	for _, top := range []string{everyday, everyday + foldsLast} {
		requireWhole(t, testkit.Parse(t, outOfSight(t, top).Run(t, testkit.KustomizeBuild("top")...)), ":eu")
	}
	for top, says := range map[string]string{
		"patches: [{target: {kind: Function, name: hello}, patch: '{kind: X, metadata: {name: x}, spec: {idletimeout: 9}}'}]": "wrong node kind",
		"patches: " + jsonPatch("{kind: HTTPTrigger}", "/spec/host", `"eu"`):                                                  "/spec/host",
		"patches: [{patch: '{apiVersion: fission.io/v1, kind: HTTPTrigger, metadata: {name: hello}, $patch: delete}'}]":       "no resource matches",
		"transformers: [tune.yaml]": "the overlay o cannot reach",
	} {
		input{command: testkit.KustomizeBuild("top"), fails: says}.check(t, outOfSight(t, top))
	}
}

// overRendered returns a project whose directory top builds on the output for Flux, with some more lines.
func overRendered(t *testing.T, top string) in {
	t.Helper()
	project := scaffolded(t, "", files{"top/kustomization.yaml": "resources: [../out]\n" + top})
	project.Run(t, ours("render", "overlays/dev", "--deployer=flux", "-o", "out")...)
	return project
}

func TestAPatchOverRenderedOutput(t *testing.T) {
	t.Parallel()
	onFunction := overRendered(t, "patches: "+jsonPatch("{kind: Function, name: hello}", "/spec/idletimeout", "9"))
	input{command: []string{"kustomize", "build", "top"}, fails: "/spec/idletimeout"}.check(t, onFunction)
	input{command: ours("render", "top"), fails: "/spec/idletimeout"}.check(t, onFunction)

	onRollout := overRendered(t, "patches: "+jsonPatch("{kind: FissionRollout}", "/spec/function/spec/idletimeout", "9"))
	patched := rolloutOf(t, build(t, onRollout.Dir, "top"), "hello-dev")
	assert.Equal(t, "9", field(patched.Spec.Function, "spec.idletimeout"))

	// kustomize cannot be made to fail for this one, so the engine says the same as `render`.
	onEnvironment := overRendered(t, "patches: "+jsonPatch("{kind: Environment}", "/spec/poolsize", "9"))
	input{command: ours("render", "top"), fails: "differs in spec.poolsize from the one in this rollout"}.check(t, onEnvironment)
}

func TestACanaryInRenderedOutputFollowsAPrefix(t *testing.T) {
	t.Parallel()
	project := scaffolded(t, "", files{"top/kustomization.yaml": "resources: [../out]\nnamePrefix: eu-"})
	project.Run(t, ours("promote", "--from=dev", "--to=prod", "--force")...)
	testkit.Write(t, project.Dir, files{"src/hello/main.py": "def main(): return 'next'\n"})
	project.Run(t, ours("promote", "--from=dev", "--to=prod", "--force", "--weight=10")...)
	project.Run(t, ours("render", "overlays/prod", "--deployer=flux", "-o", "out")...)
	r := rolloutOf(t, testkit.Parse(t, project.Run(t, "kustomize", "build", "top")), "eu-hello")
	require.NoError(t, r.Validate())
	weights := node.Get(r.Spec.Triggers[0].Spec(), "functionref", "functionweights")
	assert.Len(t, r.Spec.Triggers[0].Targets(), 2)
	assert.Equal(t, 10, node.Number(weights, r.Spec.Function.Name()))
	assert.Equal(t, 90, node.Number(weights, r.Spec.Previous.Function.Name()))
}

func TestFluxGetsANamespaceOnEveryObject(t *testing.T) {
	t.Parallel()
	const more = "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}\n---\n" + sealedSecret
	kustomization := generator + "resources: [more.yaml]\n" + plainSecret
	for _, namespace := range []string{"default", "shop"} {
		project := helloProject(t, "", files{"more.yaml": more, "kustomization.yaml": kustomization,
			"fission.yaml": helloConfig("deployment: {dir: src}, secrets: [db]") + "  namespace: " + namespace})
		objects := testkit.Parse(t, project.Run(t, ours("render", "--deployer=flux")...))
		for _, o := range objects {
			assert.Equal(t, o.Kind() != fission.Namespace, o.Namespace() == namespace, o)
		}
		mounted := rolloutOf(t, objects, "hello").Spec.Function.Refers(fission.Secret)
		assert.Equal(t, objects.OfKind(fission.Secret)[0].ID(), mounted)
		if namespace != "default" { // no deployer mends the name
			input{fails: "give both one namespace"}.check(t, project)
		}
	}
	elsewhere := named("other", " {namespace: other, functions: [{name: web, executor: container, image: web}]}")
	twice := helloProject(t, "", files{"other.yaml": elsewhere, "kustomization.yaml": "generators: [fission.yaml, other.yaml]\n" + plainSecret})
	input{command: ours("render", "--deployer=flux"), fails: "give one to Secret db-"}.check(t, twice)
}

func TestVarsInAFoldedFunctionAreRefused(t *testing.T) {
	const vars = "vars: [{name: DB, objref: {apiVersion: v1, kind: Secret, name: db}}]\n"
	tryInputs(t, map[string]input{"an annotation": {
		function: "deployment: {dir: src}, annotations: {uses: $(DB)}", command: testkit.KustomizeBuild("."), fails: "uses $(DB)",
		files: files{"kustomization.yaml": generator + plainSecret + vars + foldsLast, "rollout.yaml": testkit.RolloutTransformer},
	}})
}

func TestASpecKeepsTheNamespaceOfWhatItNames(t *testing.T) {
	spec := func(namespace string, more ...string) files {
		all := files{"fission.yaml": testkit.Config("\n  specs: {dir: specs}" + strings.Join(more, "")), "specs/f.yaml": `
apiVersion: fission.io/v1
kind: Function
metadata: {name: f}
spec:
  InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}, StrategyType: execution}
  environment: {namespace: ""}
  package: {packageref: {}}
  podspec: {containers: [{name: f, image: i, ports: [{containerPort: 80}]}]}
  secrets: [{name: sftp, namespace: ` + namespace + "}]"}
		return all
	}
	const refused = `spec.secrets.namespace is "vault"`
	kustomized := spec("vault")
	kustomized["kustomization.yaml"] = generator
	tryInputs(t, map[string]input{
		"another one":        {files: spec("vault"), fails: refused},
		"the project's":      {files: spec("vault", "\n  namespace: vault"), prints: "namespace: vault", hides: "default"},
		"the CLI's default":  {files: spec("default", "\n  namespace: shop"), prints: "namespace: shop", hides: "default"},
		"in a kustomization": {files: kustomized, fails: refused},
	})
	out := testkit.NewArgoApp(t, helloProject(t, "", kustomized).Dir, ".", "shop", "").Generate(t)
	assert.Contains(t, out.Stderr, refused)
	assert.Empty(t, out.Stdout)
}

func TestAnOverlayInAnotherRepository(t *testing.T) {
	t.Parallel()
	project, ops := scaffolded(t, "", nil), testkit.Repo(t, nil)
	dev, err := filepath.Rel(ops, filepath.Join(project.Dir, "overlays", "dev"))
	require.NoError(t, err)
	testkit.Write(t, ops, files{"kustomization.yaml": "resources: [" + dev + "]\npatches: " +
		jsonPatch("{version: v1, kind: Function}", "/spec/idletimeout", "9")})
	built := testkit.Parse(t, in{Dir: ops}.Run(t, testkit.KustomizeBuild(".")...))
	assert.Equal(t, "9", field(rolloutOf(t, built, "hello-dev").Spec.Function, "spec.idletimeout"))
}
