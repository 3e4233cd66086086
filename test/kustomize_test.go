package test

import (
	"fmt"
	"maps"
	"os"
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
	component = "components: [../component]\n"
	generator = "generators: [fission.yaml]\n"
	simple    = `
  environments: [{name: python, image: python-env, builder: python-builder}]
  functions:
  - {name: hello, environment: python, deployment: {dir: src}, triggers: [{http: {path: /hello}}]}`
)

func named(name, spec string) string {
	return strings.Replace(testkit.Config(spec), "name: shop", "name: "+name, 1)
}

// kustomized returns a repository with base/, the component, and more.
func kustomized(t *testing.T, more files) string {
	t.Helper()
	all := files{"base/kustomization.yaml": generator + component, "base/fission.yaml": testkit.Config(simple),
		"base/src/main.py": "x"}
	maps.Copy(all, more)
	dir := testkit.Repo(t, all)
	require.NoError(t, os.CopyFS(filepath.Join(dir, "component"), os.DirFS(testkit.Checkout("deploy/kustomize"))))
	return dir
}

// build runs the real kustomize, and holds `render` to the same bytes.
func build(t *testing.T, repo, dir string) testkit.Objects {
	t.Helper()
	want := in{Dir: repo}.Run(t, testkit.KustomizeBuild(dir)...)
	require.Equal(t, want, in{Dir: repo}.Run(t, "fission-krm", "render", dir))
	return testkit.Parse(t, want)
}

const everyReference = `
  environments:
  - name: python
    image: python-env
    builder: python-builder
    env: {A: {secretKeyRef: {name: db, key: k}}, B: {configMapKeyRef: {name: settings, key: k}}}
    spec:
      imagepullsecret: db
      runtime: {podspec: {containers: [{name: python, image: python-env}], volumes: [{name: v, secret: {secretName: db}}]}}
  delivery: {oci: {repository: registry.example.com/fn, imagePullSecrets: [db]}}
  defaults: {environment: python}
  functions:
  - name: hello
    source: {dir: src}
    env: {C: d}
    secrets: [db]
    configMaps: [settings]
    triggers:
    - http: {path: /hello}
    - cron: "@daily"
    - {queue: {type: kafka, topic: t}, spec: {secret: db}}
    - watch: {type: pod}
  - {name: steady, deployment: {dir: src}, delivery: {mode: oci}, executor: newdeploy, naming: stable}
  - {name: web, executor: container, image: web, env: {A: {secretKeyRef: {name: db, key: k}}}}`

const handWrittenRoute = `apiVersion: fission.io/v1
kind: HTTPTrigger
metadata: {name: by-hand}
spec: {relativeurl: /by-hand, functionref: {type: name, name: web}}
`

func TestComponentReachesEveryReference(t *testing.T) {
	t.Parallel()
	const overlay = `resources: [../base, route.yaml]
namespace: prod
namePrefix: a-
nameSuffix: -z
images: [{name: python-env, newTag: "2"}, {name: web, newTag: "4"}]
patches:
- target: {kind: Function, name: hello}
  patch: '[{"op": "add", "path": "/spec/functionTimeout", "value": 5}]'
- patch: '{apiVersion: fission.io/v1, kind: Function, metadata: {name: web}, spec: {functionTimeout: 6}}'
`
	withBuilder := strings.Replace(overlay, "images: [", `images: [{name: python-builder, newTag: "3"}, `, 1)
	repo := kustomized(t, files{
		"base/fission.yaml": testkit.Config(everyReference),
		"base/kustomization.yaml": generator + component + "secretGenerator: [{name: db, " +
			"literals: [k=v]}]\nconfigMapGenerator: [{name: settings, literals: [k=v]}]\n",
		"prod/route.yaml": handWrittenRoute, "prod/kustomization.yaml": overlay,
		// The same, with a transformer after the prefix and a further level after that.
		"tuned/route.yaml": handWrittenRoute, "tuned/kustomization.yaml": withBuilder + "transformers: [fission.yaml]\n",
		"tuned/fission.yaml": named("tune", "\n  overlay: o\n  overlays: {o: {environments: {python: {env: {E: "+
			"f}}}, functions: {hello: {env: {G: h}}, web: {env: {G: h}}}}}"),
		"outer/route.yaml":         strings.NewReplacer("by-hand", "outer", "web", "hello").Replace(handWrittenRoute),
		"outer/kustomization.yaml": "resources: [../tuned, route.yaml]\nnamespace: outer\nnamePrefix: o-\n",
	})
	for _, dir := range []string{"prod", "tuned", "outer"} {
		objects := build(t, repo, dir)
		assertLinked(t, objects, append(fission.Kinds(), fission.Secret, fission.ConfigMap)...)
		hello, web := objects.Get(t, fission.Function, "hello"), objects.Get(t, fission.Function, "web")
		assert.Regexp(t, `a-hello-[0-9a-f]{10}-z$`, hello.Name())
		assert.Regexp(t, `a-db-z-\w{10}$`, field(hello, "spec.secrets.name"))
		assert.Equal(t, "5", field(hello, "spec.functionTimeout"))
		assert.Equal(t, "6", field(web, "spec.functionTimeout"))
		assert.Equal(t, "web:4", field(web, "spec.podspec.containers.image"))
		assert.Equal(t, hello.Namespace(), field(objects.Get(t, fission.WatchTrigger, "hello"), "spec.namespace"))
		require.Len(t, objects.OfKind(fission.Environment), 2)
		require.Len(t, objects.OfKind(fission.ConfigMap), 2)
		for _, env := range objects.OfKind(fission.Environment) {
			assert.Equal(t, "python-env:2", field(env, "spec.runtime.image"))
		}
		if dir != "prod" {
			assert.Equal(t, "python-builder:3", field(objects.Get(t, fission.Environment,
				field(objects.Get(t, fission.Package, "hello"), "spec.environment.name")), "spec.builder.image"))
			assert.Equal(t, map[string]string{"A": "", "B": "", "C": "d", "E": "f", "G": "h"},
				objects.Variables(t, "hello"))
		}
	}
}

func TestRenderNeedsNoComponent(t *testing.T) {
	t.Parallel()
	const overlay = "resources: [../base]\nnamespace: prod\nnamePrefix: a-\n"
	with := build(t, kustomized(t, files{"prod/kustomization.yaml": overlay}), "prod")
	repo := kustomized(t, files{"prod/kustomization.yaml": overlay, "base/kustomization.yaml": generator})
	assert.Equal(t, with.Canonical(),
		testkit.Parse(t, in{Dir: repo}.Run(t, "fission-krm", "render", "prod")).Canonical())
}

func TestTransformerNeedsNoSourceAndAgreesWithTheGenerator(t *testing.T) {
	t.Parallel()
	const overlays = "\n  overlays: {prod: {functions: {hello: {maxScale: 9, env: {A: b}}}}}"
	repo := kustomized(t, files{
		"base/fission.yaml":            testkit.Config(simple + overlays),
		"generated/kustomization.yaml": generator + component,
		"generated/fission.yaml":       testkit.Config(" {from: ../base/fission.yaml, overlay: prod}"),
		"changed/kustomization.yaml":   "resources: [../base]\ntransformers: [fission.yaml, again.yaml]\n",
		"changed/fission.yaml":         testkit.Config(" {from: ../base/fission.yaml, overlay: prod}"),
		"changed/again.yaml":           named("again", "\n  overlay: prod"+overlays),
	})
	want := build(t, repo, "generated")
	assert.Equal(t, want.Canonical(), build(t, repo, "changed").Canonical())

	testkit.Write(t, repo, files{"changed/base.yaml": in{Dir: repo}.Run(t, testkit.KustomizeBuild("base")...),
		"changed/kustomization.yaml": "resources: [base.yaml]\ntransformers: [fission.yaml]\n"})
	require.NoError(t, os.RemoveAll(filepath.Join(repo, "base/src")))
	assert.Equal(t, want.Canonical(), build(t, repo, "changed").Canonical())
}

func TestWeightsAndCanariesFollow(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(testkit.Examples(t), "transformer", "prod")
	testkit.Write(t, dir, files{"weights.yaml": testkit.Read(t, dir)["weights.yaml"] + `---
apiVersion: fission.io/v1
kind: CanaryConfig
metadata: {name: search-next}
spec: {trigger: search-next, oldfunction: stable, newfunction: canary, weightincrement: 10, duration: 1m}
`})
	objects := build(t, filepath.Dir(dir), "prod")
	assertLinked(t, objects, append(fission.Kinds(), fission.Secret)...)
	weights := node.Get(objects.Get(t, fission.HTTPTrigger, "prod-search-next").Spec(), "functionref",
		"functionweights")
	assert.Equal(t, 90, node.Number(weights, objects.Get(t, fission.Function, "stable").Name()))
}

func TestOneBaseTwice(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"namespace: ", "namePrefix: "} {
		objects := build(t, kustomized(t, files{
			"base/fission.yaml": testkit.Config(strings.Replace(simple, "http: {path: /hello}", "cron: '@daily'",
				1)),
			"a/kustomization.yaml":   "resources: [../base]\n" + how + "a\n",
			"b/kustomization.yaml":   "resources: [../base]\n" + how + "b\n",
			"all/kustomization.yaml": "resources: [../a, ../b]\ntransformers: [fission.yaml]\n",
			"all/fission.yaml": named("all",
				"\n  overlay: o\n  overlays: {o: {functions: {hello: {env: {A: b}}}}}"),
		}), "all")
		assertLinked(t, objects, fission.Kinds()...)
		require.Len(t, objects.OfKind(fission.Function), 2)
		for _, o := range objects {
			for _, link := range o.Links() {
				assert.True(t, how == "namespace: " || link.Name()[0] == o.Name()[0], "%s refers to %s", o.Name(),
					link.Name())
			}
		}
	}
}

func TestTwoBasesWithOneGeneratorName(t *testing.T) {
	t.Parallel()
	objects := build(t, kustomized(t, files{
		"base/fission.yaml":        testkit.Config("\n  namespace: a" + simple),
		"other/kustomization.yaml": generator, "other/fission.yaml": testkit.Config("\n  namespace: b" + simple),
		"other/src/main.py":      "y",
		"all/kustomization.yaml": "resources: [../base, ../other]\n",
	}), "all")
	assert.Len(t, objects, 8)
	assertLinked(t, objects, fission.Kinds()...)
}

func TestOtherWaysToListTheConfig(t *testing.T) {
	t.Parallel()
	inline := "generators:\n- |\n  " + strings.ReplaceAll(testkit.Config(simple), "\n", "\n  ")
	local := strings.Replace(testkit.Config(simple), "annotations:",
		"annotations:\n    config.kubernetes.io/local-config: 'true'", 1)
	repo := kustomized(t, files{
		"inline/kustomization.yaml": inline, "inline/src/main.py": "x",
		"config/kustomization.yaml": "resources: [c.yaml]\npatches: [{target: {name: shop}, " +
			"patch: '[{\"op\": \"add\", \"path\": \"/spec/namespace\", \"value\": \"default\"}]'}]\n",
		"config/c.yaml":              local,
		"patched/kustomization.yaml": "generators: [../config]\n", "patched/src/main.py": "x",
		"part/kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\n" + generator,
		"part/fission.yaml":       testkit.Config(simple), "part/src/main.py": "x",
		"whole/kustomization.yaml": "components: [../part]\n",
	})
	want := build(t, repo, "base").Canonical()
	for _, dir := range []string{"inline", "patched", "whole"} {
		assert.Equal(t, want, build(t, repo, dir).Canonical(), dir)
	}
	assert.Equal(t, want,
		testkit.Parse(t, in{Dir: repo}.Run(t, "fission-krm", "render", "base/fission.yaml")).Canonical())
}

func TestValuesSurviveKustomize(t *testing.T) {
	t.Parallel()
	objects := build(t, kustomized(t, files{"base/fission.yaml": testkit.Config(`
  defaults: {env: {GONE: x}}
  functions:
  - &web {name: web, executor: container, image: i, env: {A: "${HOME}", B: "a\n---\nb: c\n", C: "1.10", D: yes, E: "2024-01-02", GONE: , F: ""}}
  - {<<: *web, name: other}`)}), "base")
	assert.Equal(t, map[string]string{"A": "${HOME}", "B": "a\n---\nb: c\n", "C": "1.10", "D": "yes", "E": "2024-01-02",
		"F": ""}, objects.Variables(t, "other"))
}

func TestErrorsUnderKustomize(t *testing.T) {
	t.Parallel()
	for value, what := range map[string]string{"1.10": "number", "2024-01-02": "date", "true": "boolean"} {
		repo := kustomized(t, files{"base/fission.yaml": testkit.Config("\n  environments: [{name: e, image: i, " +
			"env: {VERSION: " + value + "}}]")})
		out := in{Dir: repo}.Try(t, testkit.KustomizeBuild("base")...)
		assert.NotZero(t, out.Code)
		assert.Empty(t, out.Stdout)
		assert.Contains(t, out.Stderr,
			"error: fission.yaml:8: spec.environments[0].env.VERSION: YAML reads this as a "+what)
		assert.Contains(t, out.Stderr, "quote it")
	}
}

func TestRenderRefuses(t *testing.T) {
	t.Parallel()
	const other = "apiVersion: example.com/v1\nkind: Other\nmetadata: {name: o, " +
		"annotations: {config.kubernetes.io/function: 'exec: {path: touch, args: [ran]}'}}\n"
	weights := "apiVersion: fission.io/v1\nkind: HTTPTrigger\nmetadata: {name: w}\nspec: {relativeurl: /w, " +
		"functionref: {type: function-weights, name: '', functionweights: {hello: 100}}}\n"
	bomb := "a0: &a0 x\n"
	for i := range 9 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	for kustomization, want := range map[string]string{
		"generators: [other.yaml]": "lists the plugin Other o (example.com/v1), " +
			"and `render` runs no plugin but FissionPackageGenerator",
		"transformers: [other.yaml]":                     "runs no plugin but",
		"validators: [other.yaml]":                       "runs no plugin but",
		"generators: [empty.yaml]":                       "empty.yaml: the file is empty",
		"generators: [gone.yaml]":                        "gone.yaml does not exist",
		"buildMetadata: [managedByLabel]":                "set the label under `labels:`",
		"bases: [bomb.yaml]":                             "bomb.yaml: line 7: aliases expand to more than",
		"generators: [.]":                                "includes itself",
		"namePrefix: " + strings.Repeat("p", 50):         "has 66 characters, and Fission allows 63",
		"components: ['https://127.0.0.1:1/r.git']":      "works offline",
		"components: ['git@127.0.0.1:r.git']":            "works offline",
		"patches: [{path: 'http://127.0.0.1:1/p.yaml'}]": "works offline",
		"components: [../..]":                            "leads outside the root",
		"bases: [weights.yaml]": "list a FissionPackageGenerator under `transformers:` to " +
			"relink it",
		"bases: [config.yaml]": "FissionPackageGenerator shop is listed under " +
			"`resources:`, where nothing runs it",
		"namespace: default\nbases: [weights.yaml]": "list a FissionPackageGenerator under `transformers:` to " +
			"relink it",
	} {
		repo := kustomized(t, files{"top/kustomization.yaml": "resources: [../base]\n" + kustomization,
			"top/other.yaml": other, "top/weights.yaml": weights, "top/empty.yaml": "", "top/bomb.yaml": bomb,
			"top/config.yaml": testkit.Config(simple)})
		out := in{Dir: repo}.Try(t, "fission-krm", "render", "top")
		assert.Equal(t, 1, out.Code, kustomization)
		assert.Contains(t, out.Stderr, want)
		assert.Empty(t, out.Stdout)
		assert.NoFileExists(t, filepath.Join(repo, "top/ran"))
	}
}

func TestRenderFlagsReachAKustomization(t *testing.T) {
	t.Parallel()
	objects := testkit.Parse(t, in{}.Run(t, "fission-krm", "render", testkit.Checkout("examples/transformer/prod"),
		"-n", "moved", "--image", "python=pinned", "--overlay", "prod"))
	assertLinked(t, objects, append(fission.Kinds(), fission.Secret)...)
	for _, o := range objects {
		assert.Equal(t, "moved", o.Namespace())
		if o.Kind() == fission.Environment {
			assert.Equal(t, "pinned", field(o, "spec.runtime.image"))
		}
	}
}

func TestLsShowsFinalNamesAndNamespaces(t *testing.T) {
	t.Parallel()
	repo := kustomized(t, files{"prod/kustomization.yaml": "resources: [../base]\nnamespace: prod\nnamePrefix: p-"})
	assert.Regexp(t, "^prod/p-hello: deployment, 1 file,", in{Dir: repo}.Run(t, "fission-krm", "ls", "prod"))
}

func TestTransformersOfOneNameInTwoOverlays(t *testing.T) {
	t.Parallel()
	const guard = "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: guard}, " +
		"patch: '{apiVersion: fission-krm.dev/v1alpha1, kind: FissionPackageMarker, metadata: {name: tune}}'}"
	all := files{"all/kustomization.yaml": "resources: [../eu, ../us]"}
	for _, region := range []string{"eu", "us"} {
		all[region+"/kustomization.yaml"] = "resources: [../base]\ntransformers: [fission.yaml, " +
			"guard.yaml]\nnamespace: " + region
		all[region+"/fission.yaml"], all[region+"/guard.yaml"] = named("tune", " {}"), guard
	}
	assert.Len(t, build(t, kustomized(t, all), "all").OfKind(fission.Function), 2)
}

func TestTransformerKeepsPatchesOnEnvironmentCopies(t *testing.T) {
	t.Parallel()
	objects := build(t, kustomized(t, files{
		"base/fission.yaml": testkit.Config(simple + "\n  defaults: {env: {A: b}}"),
		"prod/kustomization.yaml": "resources: [../base]\ntransformers: [fission.yaml]\npatches: [{target: {kind: " +
			"Environment}, patch: '[{\"op\": \"add\", \"path\": \"/spec/poolsize\", \"value\": 7}]'}]",
		"prod/fission.yaml": named("tune",
			"\n  overlay: o\n  overlays: {o: {functions: {hello: {maxScale: 2}}}}"),
	}), "prod")
	require.Len(t, objects.OfKind(fission.Environment), 2)
	for _, env := range objects.OfKind(fission.Environment) {
		assert.Equal(t, "7", field(env, "spec.poolsize"))
	}
}

func TestTransformerSaysWhatItCannotDo(t *testing.T) {
	t.Parallel()
	const extra = "\n  functions: [{name: extra, executor: container, image: i}]"
	for config, want := range map[string]string{
		named("tune", "\n  from: ../base/fission.yaml"+extra): "spec.functions: a transformer " +
			"cannot add to what its base has generated",
		named("tune",
			"\n  from: ../base/fission.yaml\n  defaults: {maxScale: 7}"): "spec.defaults: a transformer cannot add",
		testkit.Config(extra): "warning: fission.yaml:8: spec.functions[0]: extra is not among " +
			"what was generated",
		named("tune", "\n  overlays: {prod: {}}"): `unknown overlay "prod"`,
	} {
		repo := kustomized(t, files{
			"top/kustomization.yaml": "resources: [../base]\ntransformers: [fission.yaml]", "top/fission.yaml": config,
		})
		args := []string{"fission-krm", "render", "top"}
		if strings.Contains(config, "prod") { // the base lacks it, and must not fall back to dev
			testkit.Write(t, repo, files{
				"base/fission.yaml": testkit.Config(simple + "\n  overlay: dev\n  overlays: {dev: {}}"),
			})
			args = append(args, "--overlay=prod")
		}
		assert.Contains(t, in{Dir: repo}.Try(t, args...).Stderr, want)
	}
}

func TestAKustomizationAsDataStaysAsItIs(t *testing.T) {
	t.Parallel()
	objects := build(t, kustomized(t, files{
		"top/kustomization.yaml": "configMapGenerator: [{name: c, files: [tpl/kustomization.yaml, " +
			"other=tpl/kustomization.yaml]}]",
		"top/tpl/kustomization.yaml": "# a template",
	}), "top")
	assert.Equal(t, "# a template", field(objects[0], "data.other"))
}

func TestOneConfigAsGeneratorAndTransformer(t *testing.T) {
	t.Parallel()
	objects := build(t, kustomized(t, files{
		"top/kustomization.yaml": generator + component + "transformers: [fission.yaml]", "top/fn/a.py": "x",
		"top/fission.yaml": named("top", "\n  from: ../base/fission.yaml\n  functions: [{each: fn/*.py, "+
			"environment: python, deployment: {dir: fn}}]"),
	}), "top")
	assert.Len(t, objects.OfKind(fission.Function), 2)
}
