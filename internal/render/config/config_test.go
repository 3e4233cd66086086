package config_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

func load(t *testing.T, files testkit.Files) (*config.Config, *source.Root, error) {
	t.Helper()
	root, err := source.NewRoot(testkit.Repo(t, files))
	require.NoError(t, err)
	configs, err := config.Load(root, filepath.Join(root.Base(), "fission.yaml"))
	if err != nil {
		return nil, root, err
	}
	return configs[0], root, nil
}

func function(fields string) string {
	return "\n  functions:\n  - {name: f, environment: e, deployment: {dir: d}, " + fields + "}"
}

func archive(fields string) string {
	return "\n  functions:\n  - {name: f, environment: e, deployment: {" + fields + "}}"
}

func TestErrors(t *testing.T) {
	for spec, want := range map[string]string{
		function("maxscale: 2"):        `fission.yaml:9: spec.functions[0].maxscale: unknown field "maxscale"; did you mean "maxScale"?`,
		function("functionTimeout: 2"): "Fission's own fields go under spec",
		function("env: {VERSION: 1.10}"): "spec.functions[0].env.VERSION: YAML reads " +
			"this as a number, which kustomize may respell (1.10 becomes 1.1); quote it",
		function("env: {A: true}"):               "as a boolean",
		function("env: {A: 2024-01-02}"):         "as a date",
		function("env: [{name: A, value: b}]"):   "must be a map from name to value",
		function("env: {A B: c}"):                `"A B" is not a valid variable name`,
		function("env: {A: {secretKeyRef: {}}}"): "secretKeyRef: needs key and name",
		function("executor: newdeply"):           `unknown value "newdeply"; did you mean "newdeploy"?`,
		function("maxScale: two"):                "must be a whole number",
		function("maxScale: -1"):                 "must be a whole number",
		function("minScale: 1"):                  "minScale has no effect under poolmgr",
		function("secrets: db"):                  "must be a list",
		function("secrets: [My.Secret]"):         `secrets[0]: "My.Secret" is not a valid name`,
		function("entrypoint: {stem}"):           "quote a value that starts with {",
		function("package: p"):                   "has deployment and package; keep only one",
		function("buildcmd: make"):               "buildcmd has no effect on a deployment",
		function("image: i"):                     "image is only for `executor: container`",
		function("executor: container"): "deployment has no effect on a container " +
			"function",
		function("triggers: [{}]"):   "needs one of http, cron, queue, watch",
		function("triggers: [null]"): "is empty",
		function("triggers: [{http: /a}]"): "must be a map with the fields host, methods, " +
			"path, prefix",
		function("triggers: [{cron: a}, {cron: b}]"):                 "triggers[1]: a second cron trigger needs a name",
		function("triggers: [{http: {path: /a, methods: [FETCH]}}]"): `unknown value "FETCH"`,
		function("name: g"):                                        `line 9: key "name" is already set on line 9`,
		archive(""):                                                "needs one of dir, files, file, url, oci",
		archive("dir: a, to: ../b"):                                "leads out of the archive",
		archive("url: 'https://h/a.zip'"):                          "url needs the archive's SHA-256",
		archive("oci: 'r.example/a:latest'"):                       "must be repository@sha256:digest",
		archive("file: a.zip, to: b"):                              "to does not go with file",
		"\n  functions: [{name: f, deployment: {dir: d}}]":         "needs environment",
		"\n  functions: [{name: " + strings.Repeat("a", 64) + "}]": "has 64 characters, and Fission allows 63",
		"\n  environments: [{name: e}]":                            "needs image",
		"\n  overlay: prd\n  overlays: {prod: {}}":                 `unknown overlay "prd"; did you mean "prod"?`,
		"\n  overlays: {prod: {functions: {'[a': {}}}}":            "is not a valid glob",
		"\n  fissionVersion: '2'":                                  "is not a Fission release",
		"\n  delivery: {url: {base: cdn.example.com}}": "must be a URL that starts with http:// or " +
			"https://",
		"\n  delivery: {url: {base: 'https://h/v1/archive'}}":      "Fission sends its own storage credentials",
		"\n  delivery: {oci: {repository: 'r.example/fn:latest'}}": "without credentials, a tag or a digest",
		"\n  from: fission.yaml":                                   "leads in a circle",
		"\n  from: ../../outside.yaml":                             "leads outside the root",
		"\n\tnamespace: a":                                         "indent with spaces, not tabs",
		"\n  overlays: {prod: {functions: {*: {}}}}":               "quote a value that starts with *",
		"\n  namespace: caf\xe9":                                   "line 8 is neither UTF-8 nor UTF-16",
		"\n  namespace: a\n---\nkind: ConfigMap":                   "expected `kind: FissionPackageGenerator`",
		" &a\n  defaults: *a":                                      "an anchor contains itself",
	} {
		_, _, err := load(t, testkit.Files{"fission.yaml": testkit.Config(spec)})
		assert.ErrorContains(t, err, want, spec)
	}
}

func TestPasswordIsRefusedAndNotPrinted(t *testing.T) {
	for _, spec := range []string{
		"\n  delivery: {url: {base: 'https://user:hunter2@host/'}}",
		"\n  delivery: {url: {base: 'https://user:hunter2%zz@host/'}}",
		"\n  delivery: {url: {base: 'https://host/?token=hunter2'}}",
		"\n  delivery: {url: {upload: 's3://key:hunter2@bucket/'}}",
		"\n  delivery: {oci: {repository: 'user:hunter2@host/fn'}}",
		archive("url: 'https://user:hunter2@host/a.zip', sha256: " + strings.Repeat("a", 64)),
	} {
		_, _, err := load(t, testkit.Files{"fission.yaml": testkit.Config(spec)})
		require.Error(t, err, spec)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestAllErrorsAtOnceAndEachOnce(t *testing.T) {
	_, _, err := load(t, testkit.Files{"fission.yaml": testkit.Config(`
  defaults: {environment: e, entrypont: x}
  functions:
  - {name: a, deploymnet: {dir: d}}
  - {name: B, deployment: {dir: d}, maxScale: x}`)})
	var list diag.List
	require.ErrorAs(t, err, &list)
	var fields []string
	for _, d := range list {
		fields = append(fields, fmt.Sprint(d.Position.Line, " ", d.Position.Field))
	}
	assert.ElementsMatch(t, []string{"8 spec.defaults.entrypont", "10 spec.functions[0].deploymnet",
		"11 spec.functions[1].maxScale", "11 spec.functions[1].name"}, fields)
}

func TestDefaultsApplyWhereTheyFit(t *testing.T) {
	c, _, err := load(t, testkit.Files{"fission.yaml": testkit.Config(`
  defaults: {environment: e, minScale: 2, buildcmd: make, source: {exclude: [tests/]}, labels: {a: b, c: d}}
  packages:
  - {name: p, source: {dir: p}}
  functions:
  - {name: pool, source: {dir: s}, labels: {a: null}}
  - {name: ready, deployment: {dir: 'src\d\'}, executor: NewDeploy}
  - {name: shared, package: p}
  - {name: web, executor: container, image: i}`)})
	require.NoError(t, err)
	pool, ready, shared, web := c.Spec.Functions[0], c.Spec.Functions[1], c.Spec.Functions[2], c.Spec.Functions[3]
	assert.Equal(t, []config.Pattern{"tests/"}, c.Spec.Packages[0].Source.Exclude)
	assert.Equal(t, "e", c.Spec.Packages[0].Environment)
	assert.Equal(t, "make", pool.BuildCmd)
	assert.Nil(t, pool.MinScale, "poolmgr has no minScale")
	assert.Equal(t, map[string]*string{"a": nil, "c": new("d")}, pool.Labels)
	assert.Equal(t, 2, *ready.MinScale)
	assert.Equal(t, "src/d/", ready.Deployment.Dir.Text)
	assert.Nil(t, ready.Source)
	assert.Empty(t, shared.Environment, "it takes its package's")
	assert.Empty(t, web.Environment)
}

func TestFromKeepsEachPathRelativeToItsFile(t *testing.T) {
	c, root, err := load(t, testkit.Files{
		"base/f.yaml": testkit.Config("\n  namespace: base\n  overlays: {prod: {context: c}}" +
			function("envFile: a.env")),
		"fission.yaml": testkit.Config(`
  from: base/f.yaml
  overlay: prod
  overlays: {prod: {namespace: prod}}
  functions: [{name: g, environment: e, deployment: {dir: /top}}]`),
	})
	require.NoError(t, err)
	assert.Equal(t, "base", c.Spec.Namespace)
	assert.Equal(t, "c", c.Spec.Overlays["prod"].Context)
	assert.Equal(t, "prod", c.Spec.Overlays["prod"].Namespace)
	assert.Equal(t, "base/d", root.Display(c.Spec.Functions[0].Deployment.Dir.Abs(root)))
	assert.Equal(t, "top", root.Display(c.Spec.Functions[1].Deployment.Dir.Abs(root)))
	assert.Equal(t, "fission.yaml:11: spec.functions[0]", c.Spec.Functions[1].Position().String())
}

func resolveEnvFile(t *testing.T, content string) (map[string]string, error) {
	t.Helper()
	c, root, err := load(t, testkit.Files{
		"a.env": content, "fission.yaml": testkit.Config(function("envFile: a.env, env: {OWN: wins}")),
	})
	require.NoError(t, err)
	vars, err := c.Spec.Functions[0].Resolve(root)
	values := map[string]string{}
	for name, v := range vars {
		values[name] = v.Value
	}
	return values, err
}

func TestEnvFile(t *testing.T) {
	got, err := resolveEnvFile(t, "\ufeff# comment\r\n\r\nexport A=1.10\r\n B = two words # note\nC=\"a\\nb "+
		"\\\"c\\\" C:\\dir\" # note\nD='${HOME} \\n #'\nE=\nF=a=b#c\nG=\"one\ntwo\"\nOWN=loses")
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"A": "1.10", "B": "two words", "C": "a\nb \"c\" C:\\dir", "D": `${HOME} \n #`,
		"E": "", "F": "a=b#c", "G": "one\ntwo", "OWN": "wins"}, got)

	for content, want := range map[string]string{
		"A=1\nhunter2":    "a.env:2: expected NAME=value",
		"A: hunter2":      "a.env:1: expected NAME=value",
		"A=\"hunter2\n":   "a.env:1: the quote is never closed",
		"A='hunter2' too": "a.env:1: text follows the closing quote",
	} {
		_, err := resolveEnvFile(t, content)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
