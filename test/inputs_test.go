package test

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// input is a project, and what a command must say to it.
type input struct {
	// function is the fields of the function hello. By default it deploys src.
	function string
	// files are added to src/main.py and fission.yaml, or replace them.
	files files
	// command is `fission-krm render` by default.
	command []string
	// One of these is part of the messages: those of a failure, which prints nothing else, or those of a success.
	fails, warns string
	// prints and hides are parts of stdout.
	prints, hides string
}

func helloConfig(function string) string {
	return testkit.Config(`
  environments: [{name: python, image: i}]
  defaults: {environment: python, triggers: [{cron: "@daily"}]}
  functions:
  - {name: hello, ` + cmp.Or(function, "deployment: {dir: src}") + "}\n")
}

func helloProject(t *testing.T, function string, more files) in {
	t.Helper()
	all := files{"src/main.py": "def main(): pass\n", "fission.yaml": helloConfig(function)}
	maps.Copy(all, more)
	return in{Dir: testkit.Repo(t, all)}
}

func tryInputs(t *testing.T, inputs map[string]input) {
	t.Helper()
	t.Parallel()
	for name, i := range inputs {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			i.check(t, helloProject(t, i.function, i.files))
		})
	}
}

func (i input) check(t *testing.T, project in) {
	t.Helper()
	if i.command == nil {
		i.command = ours("render")
	}
	out := project.Try(t, i.command...)
	assert.Equal(t, i.fails != "", out.Code != 0, out.Stderr)
	assert.Contains(t, out.Stderr, i.fails+i.warns)
	assert.Contains(t, out.Stdout, i.prints)
	switch {
	case i.fails != "":
		assert.Empty(t, out.Stdout)
	case i.warns == "":
		assert.Empty(t, out.Stderr)
	}
	if i.hides != "" {
		assert.NotContains(t, out.Stdout+out.Stderr, i.hides)
	}
}

func ours(args ...string) []string { return append([]string{"fission-krm"}, args...) }

func utf16(s string) string {
	encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s) // all of Unicode fits
	return encoded
}

func TestAbsentSubmodules(t *testing.T) {
	const absent = "is a Git submodule that is not checked out"
	// The Finder's file makes the directory, and does not count.
	submodule := func(path string, more files) files {
		all := files{
			".gitmodules": "[submodule \"x\"]\n\tpath = " + path + "\n", strings.Trim(path, `"`) + "/.DS_Store": "",
		}
		maps.Copy(all, more)
		return all
	}
	each := testkit.Config("\n  functions: [{each: fns/*/, environment: e, deployment: {dir: '{dir}'}}]")
	tryInputs(t, map[string]input{
		"inside a source": {files: submodule("src/lib", nil), fails: "src/lib " + absent},
		"a quoted name":   {files: submodule(`"src/a b"`, nil), fails: "src/a b " + absent},
		"the source":      {function: "deployment: {dir: lib}", files: submodule("lib", nil), fails: "lib " + absent},
		"above a source": {
			function: "deployment: {dir: lib/py}", files: submodule("lib", nil), fails: "lib " + absent,
		},
		"added": {function: "deployment: {dir: src, add: [{dir: lib, to: lib}]}",
			files: submodule("lib", nil), fails: "lib " + absent},
		"behind a link": {files: submodule("lib", files{"src/lib": "-> ../lib"}), fails: "lib " + absent},
		"matched by each": {files: submodule("fns/other", files{"fns/a/main.py": "x", "fission.yaml": each}),
			fails: "fns/other " + absent},
		"inside another": {files: files{".gitmodules": "path = src/lib", "src/lib/.gitmodules": "path = deep",
			"src/lib/deep/.DS_Store": ""}, fails: "src/lib/deep " + absent},
		"excluded":    {function: "deployment: {dir: src, exclude: [lib]}", files: submodule("src/lib", nil)},
		"ignored":     {files: submodule("src/lib", files{".fissionignore": "src/lib"})},
		"elsewhere":   {files: submodule("docs/theme", nil)},
		"checked out": {files: submodule("src/lib", files{"src/lib/a.py": "x"})},
	})
}

func TestAbsentSubmodulesInCopies(t *testing.T) {
	t.Parallel()
	project := helloProject(t, "", files{".gitmodules": "[submodule \"x\"]\r\n\tpath = src/lib\r\n"})
	assert.Contains(t, testkit.NewArgoApp(t, project.Dir, ".", "n", "null").Generate(t).Stderr,
		"src/lib is a Git submodule")
	require.NoError(t, os.RemoveAll(filepath.Join(project.Dir, ".git")))
	assert.Contains(t, project.Try(t, ours("render")...).Stderr, "src/lib is a Git submodule", "an unpacked archive")
}

func TestFilesThatKustomizeReadsInPart(t *testing.T) {
	const (
		twoMaps = "{apiVersion: v1, kind: ConfigMap, metadata: {name: first}}\n---\n{apiVersion: v1, " +
			"kind: ConfigMap, metadata: {name: second}}\n"
		both     = "resources: [more.yaml]\ngenerators: [fission.yaml]\n"
		secret   = "generators: [fission.yaml]\nsecretGenerator: [{name: s, envs: [s.env]}]\n"
		cipher   = "PASSWORD=ENC[AES256_GCM,data:abc,iv:d,tag:e,type:str]\nsops_version=3.9.0\n"
		inTheWay = `"..." on line`
	)
	exec := helloConfig("")
	other := strings.NewReplacer("shop", "other", "hello", "second", "python", "node").Replace(exec)
	stray := exec + "...\n  - {name: second, deployment: {dir: src}}\n"
	kustomize := testkit.KustomizeBuild(".")
	pointer := files{"model.bin": "version https://git-lfs.github.com/spec/v1\n",
		"kustomization.yaml": "generators: [fission.yaml]\nconfigMapGenerator: [{name: c, files: [m=model.bin]}]"}
	only := func(config string) files {
		return files{"kustomization.yaml": "generators: [fission.yaml]", "fission.yaml": config}
	}
	tryInputs(t, map[string]input{
		"UTF-16 resources": {
			files: files{"kustomization.yaml": both, "more.yaml": utf16(twoMaps)}, prints: "name: second",
		},
		"UTF-16 generators": {files: only(utf16(exec + "---\n" + other)), prints: "name: second-"},
		"UTF-16 resources under kustomize": {command: kustomize,
			fails: "more.yaml: kustomize would read only the first",
			files: files{"kustomization.yaml": both, "fission.yaml": exec, "more.yaml": utf16(twoMaps)}},
		"UTF-16 generators under kustomize": {command: kustomize, files: only(utf16(exec + "---\n" + other)),
			fails: "fission.yaml: kustomize would read only the first"},
		"dots in a config under kustomize": {command: kustomize, files: only(stray), fails: inTheWay},
		"dots in resources": {files: files{"kustomization.yaml": both,
			"more.yaml": strings.Replace(twoMaps, "---", "...", 1)}, fails: inTheWay},
		"two objects with nothing between": {files: files{"kustomization.yaml": both,
			"more.yaml": strings.Replace(twoMaps, "---\n", "", 1)}, fails: "more.yaml: the document from line 1 ends"},
		"a key that is indented less than the first": {fails: "the document from line 2 ends", files: files{
			"kustomization.yaml": both,
			"more.yaml": "# a map\n---\n  apiVersion: v1\n  kind: ConfigMap\n" +
				"  metadata: {name: a}\ndata: {a: b}\n",
		}},
		"a repeated key in a kustomization": {fails: `"generators" is already set on line 2`,
			files: files{"kustomization.yaml": both + "generators: []", "more.yaml": twoMaps}},
		"a repeated key under kustomize": {command: kustomize, fails: `"resources" is already set`,
			files: files{"kustomization.yaml": both + "resources: []", "more.yaml": twoMaps}},
		"a second document in a kustomization": {fails: "would skip the document on line 3",
			files: files{"kustomization.yaml": "generators: [fission.yaml]\n---\nnamespace: prod"}},
		"a second document under kustomize": {command: kustomize, fails: "would skip the document on line 3",
			files: files{"kustomization.yaml": "generators: [fission.yaml]\n---\nnamespace: prod"}},
		"an LFS pointer in a ConfigMap":  {files: pointer, fails: "model.bin: it is a Git LFS pointer"},
		"an LFS pointer under kustomize": {command: kustomize, files: pointer, fails: "Git LFS pointer"},
		"dots at the end": {
			command: kustomize, files: only(exec + "...\n# the end\n"), prints: "name: hello-",
		},
		"SOPS in envs": {
			files: files{"kustomization.yaml": secret, "s.env": cipher}, fails: "s.env: it is encrypted with SOPS",
		},
		"SOPS in envs under kustomize": {command: kustomize, files: files{"kustomization.yaml": secret,
			"fission.yaml": exec, "s.env": cipher}, fails: "encrypted with SOPS"},
		"SOPS in an envFile": {function: "deployment: {dir: src}, envFile: s.env",
			files: files{"s.env": cipher}, fails: "encrypted with SOPS"},
		"UTF-16 data stays as it is": {prints: base64.StdEncoding.EncodeToString([]byte(utf16("a"))),
			files: files{"kustomization.yaml": "generators: [fission.yaml]\nconfigMapGenerator: [{name: c, " +
				"files: [a.txt]}]", "a.txt": utf16("a")}},
	})
}

func TestEmptyKeysAfterFrom(t *testing.T) {
	const empty = "is empty, which would remove what base.yaml has"
	from := func(more string) files {
		return files{
			"base.yaml":    helloConfig("") + "  overlays: {prod: {lock: prod.yaml}}\n",
			"fission.yaml": testkit.Config("\n  from: base.yaml\n  " + more + "\n"),
		}
	}
	underKustomize := from("functions:")
	underKustomize["kustomization.yaml"] = "generators: [fission.yaml]"
	tryInputs(t, map[string]input{
		"functions":               {files: from("functions:\n  # - {name: later}"), fails: empty},
		"under kustomize":         {files: underKustomize, command: testkit.KustomizeBuild("."), fails: empty},
		"environments":            {files: from("environments:"), fails: empty},
		"overlays":                {files: from("overlays:"), fails: empty},
		"an overlay":              {files: from("overlays:\n    prod:"), fails: empty},
		"a lock":                  {files: from("overlays:\n    prod:\n      lock:"), fails: empty},
		"one that the base lacks": {files: from("packages:"), prints: "name: hello-"},
		"null":                    {files: from("functions: null"), prints: "kind: Environment", hides: "hello"},
	})
}

func TestValuesThatMislead(t *testing.T) {
	const (
		code        = "deployment: {dir: src}, "
		substituted = "annotations: {kustomize.toolkit.fluxcd.io/substitute: enabled}"
	)
	builder := func(name string) files {
		return files{"fission.yaml": testkit.Config(fmt.Sprintf(`
  environments: [{name: %s, image: i, builder: b}]
  functions: [{name: f, environment: %[1]s, source: {dir: src}}]`, name))}
	}
	tryInputs(t, map[string]input{
		"octal": {function: code + "maxScale: 010",
			fails: "010 is ambiguous, as YAML reads a leading zero as octal; write 10 or 8"},
		"octal in a spec":           {function: code + "spec: {functionTimeout: 060}", fails: "write 60 or 48"},
		"a harmless zero":           {function: code + "maxScale: 07"},
		"a builder's name":          {files: builder("3py"), fails: "must start with a letter"},
		"a long one":                {files: builder(strings.Repeat("p", 55)), warns: "can get too long"},
		"a placeholder":             {function: code + "maxScale: '${MAX}'", fails: "${MAX} is a placeholder"},
		"one in a name":             {function: code + "secrets: ['db-${ENV}']", fails: "${ENV} is a placeholder"},
		"a dot in an ignore file":   {files: files{".fissionignore": "./src/a\r\n"}, warns: "write /src/a\n"},
		"a comment after a pattern": {files: files{".fissionignore": "a/ # old"}, warns: "a line of its own"},
		"one that nothing fills in": {
			function: code + "triggers: [{http: {path: /a, host: 'api.${DOMAIN}'}}]", fails: "substitute: enabled",
		},
		"one for Flux, on a function": {function: code + substituted +
			", triggers: [{http: {path: /a, host: 'api.${DOMAIN}'}}, {cron: '${WHEN}'}]",
			command: ours("render", "--deployer=flux"), prints: "api.${DOMAIN}"},
		"one for Flux, on a trigger": {function: code + "triggers: [{http: {path: /a, host: 'api.${DOMAIN}'}, " +
			substituted + "}]", prints: "api.${DOMAIN}"},
		"an escape in a file's name": {files: files{"src/\x1b[2J.env": "A=b"}, fails: `\x1b[2J.env`, hides: "\x1b"},
		"an escape in a listing": {
			files: files{"src/\x1b[2J\u202e.py": ""}, command: ours("ls"), prints: `\x1b[2J\u202e`, hides: "\x1b",
		},
	})
}

func specFiles(dir, packageFields, functionFields string) files {
	return files{dir + "hello.yaml": `
{apiVersion: fission.io/v1, kind: Environment, metadata: {name: e}, spec: {version: 3, runtime: {image: i}, builder: {image: b}}}
---
{kind: ArchiveUploadSpec, name: code, include: ["src/*"]}
---
{apiVersion: fission.io/v1, kind: Package, metadata: {name: p}, ` + cmp.Or(packageFields, `spec: {environment: {name: e}, deployment: {type: url, url: "archive://code"}}`) + `}
---
apiVersion: fission.io/v1
kind: Function
metadata: {name: from-specs}
spec:
  environment: {name: e}
  package: {packageref: {name: p}}
  ` + functionFields, "src/main.py": "x"}
}

func TestSpecsAreFoundAndExplained(t *testing.T) {
	t.Parallel()
	try := func(all files, args ...string) (in, testkit.Outcome) {
		project := in{Dir: testkit.Repo(t, all)}
		return project, project.Try(t, ours(args...)...)
	}
	for _, dir := range []string{"", "specs-dev/"} {
		all := specFiles(dir, "", "")
		all["docker-compose.yaml"] = "services: {}"
		project, out := try(all, "render")
		assert.Contains(t, out.Stdout, "from-specs", out.Stderr)
		project.Run(t, ours("init")...)
		assert.Contains(t, project.Run(t, ours("render")...), "from-specs", "after init in %q", dir)
	}
	two := specFiles("specs-dev/", "", "")
	maps.Copy(two, specFiles("specs-prod/", "", ""))
	for _, command := range []string{"render", "init"} {
		_, out := try(two, command)
		assert.Regexp(t, "specs-dev.*specs-prod", out.Stderr)
		assert.Equal(t, 1, out.Code)
	}
	for _, placeholder := range []string{"${MAX}", "{{ .Values.x }}"} {
		_, out := try(specFiles("specs/", "", "concurrency: "+placeholder), "render")
		assert.Contains(t, out.Stderr, placeholder+" is a placeholder")
		assert.Contains(t, out.Stderr, "overlays")
	}
	_, out := try(specFiles("specs/", `status: {buildstatus: pending}, spec: {environment: {name: e},
  source: {type: url, url: "archive://code"}, deployment: {type: url, url: "archive://code"}}`, ""), "render")
	assert.Contains(t, out.Stderr, "Fission builds its source")
	assert.NotEmpty(t, field(testkit.Parse(t, out.Stdout).Get(t, fission.Package, "p"), "spec.source.literal"))

	withSecret := specFiles("specs/", "", "")
	withSecret["src/prod.env"] = "A=b"
	project, out := try(withSecret, "render")
	require.Contains(t, out.Stderr, "under specs in fission.yaml")
	testkit.Write(t, project.Dir, files{
		"fission.yaml": testkit.Config("\n  specs: {dir: specs, " + advised(t, out, "exclude") + "}"),
	})
	project.Run(t, ours("render")...)
}

func TestReferencesOfALaterFission(t *testing.T) {
	t.Parallel()
	project := helloProject(t, "", files{
		"kustomization.yaml": "resources: [later.yaml]\ntransformers: [fission.yaml]",
		"fission.yaml": helloConfig("") + `  - {name: caller, deployment: {dir: src}, spec: {invocation: {onSuccess: {function: {type: name, name: hello}}}}}
  fissionVersion: "1.28"`,
		"later.yaml": `{apiVersion: fission.io/v1, kind: FunctionAlias, metadata: {name: a}, spec: {functionName: hello}}
---
{apiVersion: fission.io/v1, kind: Workflow, metadata: {name: w}, spec: {states: {start: {function: {type: name, name: hello}}}}}`,
	})
	objects := testkit.Parse(t, project.Run(t, ours("render")...))
	hashed := objects.Get(t, fission.Function, "hello").Name()
	require.NotEqual(t, "hello", hashed)
	assert.Equal(t, hashed,
		field(objects.Get(t, fission.Function, "caller"), "spec.invocation.onSuccess.function.name"))
	assert.Equal(t, hashed, field(objects.Get(t, "FunctionAlias", "a"), "spec.functionName"))
	assert.Equal(t, hashed, field(objects.Get(t, "Workflow", "w"), "spec.states.start.function.name"))
}

func TestArgoCDMaySendOnlyAPartOfTheRepository(t *testing.T) {
	t.Parallel()
	apps := testkit.Repo(t, files{"shop/fission.yaml": helloConfig("deployment: {dir: ../shared}"), "shared/m.py": "x"})
	whole := testkit.NewArgoApp(t, apps, "shop", "n", "null")
	want := whole.Generate(t).Stdout
	whole.Env = append(whole.Env, "ARGOCD_APP_SOURCE_PATH=apps/shop")
	out := whole.Generate(t)
	require.Zero(t, out.Code, out.Stderr)
	assert.Equal(t, want, out.Stdout)
}
