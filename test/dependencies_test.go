package test

import (
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// The end-to-end tests follow this advice with the real npm, pnpm, pip and Go.

func withBuilder(function string, more files) files {
	return onRuntime("image: i, builder: b", function, more)
}

func TestAModuleFindsItsDependencies(t *testing.T) {
	const needs = `{"dependencies": {"decimal": "1"}}`
	hoisted := func(all ...files) files {
		whole := files{"node_modules/decimal/package.json": `{"version": "1"}`}
		for _, more := range all {
			maps.Copy(whole, more)
		}
		return whole
	}
	linked := files{"src/node_modules/money": "-> ../../money", "money/package.json": needs}
	const advice = `add: [{dir: "node_modules", to: "node_modules", include: ["decimal"]}]`
	const asAdvised, store = "deployment: {dir: src, " + advice + "}", "src/node_modules/.pnpm/"
	const bundled = `{"dependencies": {"decimal": "1"}, "devDependencies": {"esbuild": "1"}}`
	grown := files{"src/package.json": needs, "node_modules/decimal/package.json": `{"dependencies": {"new": "1"}}`, "node_modules/new/i.js": ""}
	tryInputs(t, map[string]input{
		"a link's":       {files: hoisted(linked), fails: advice},
		"as advised":     {files: hoisted(linked), function: asAdvised},
		"the same ships": {files: hoisted(linked, files{"src/node_modules/decimal/package.json": `{"version": "1"}`})},
		"another ships": {files: hoisted(linked, files{"src/node_modules/decimal/package.json": `{"version": "2"}`}),
			fails: `to: "node_modules/money/node_modules", include: ["decimal"]`},
		"its own":                 {files: hoisted(linked, files{"money/node_modules/decimal/package.json": "{}"})},
		"the function's":          {files: hoisted(files{"src/package.json": needs}), fails: "src needs decimal"},
		"a dependency's":          {files: hoisted(files{"src/node_modules/money/package.json": needs}), fails: advice},
		"one that has grown":      {files: grown, function: asAdvised, fails: `include: ["new"]`},
		"that one, excluded":      {files: grown, function: strings.Replace(asAdvised, "include:", "exclude: [new], include:", 1)},
		"one that is not there":   {files: files{"src/package.json": needs}},
		"a path, not installed":   {files: files{"src/package.json": `{"dependencies": {"a": "file:../a"}}`, "a/i.js": ""}, fails: `{dir: "a", to: "node_modules/a"`},
		"an optional peer":        {files: hoisted(files{"src/package.json": `{"peerDependencies": {"decimal": "1"}, "peerDependenciesMeta": {"decimal": {"optional": true}}}`})},
		"a bundle":                {files: hoisted(files{"src/package.json": bundled, "src/i.js": "x"})},
		"what a bundle imports":   {files: hoisted(files{"src/package.json": bundled, "src/i.js": `import d from "decimal/round"`}), fails: advice},
		"another function's":      {files: hoisted(files{"package.json": needs, "src/i.js": "require('fs')"})},
		"what a builder installs": {files: withBuilder("source: {dir: src}", hoisted(files{"src/package.json": needs}))},
		"from an overlay's directory": {command: ours("render", "overlays/dev"), fails: advice, files: hoisted(files{"src/package.json": needs,
			"overlays/dev/fission.yaml": testkit.Config(" {from: ../../fission.yaml}")})},
		"pnpm": {fails: `{dir: "src/node_modules/.pnpm/money@1/node_modules", to: "node_modules", include: ["decimal"]}`, files: files{
			"src/node_modules/money":                          "-> .pnpm/money@1/node_modules/money",
			store + "money@1/node_modules/money/package.json": needs,
			store + "money@1/node_modules/decimal":            "-> ../../decimal@1/node_modules/decimal",
			store + "decimal@1/node_modules/decimal/i.js":     "",
		}},
	})
}

func TestSourceThatCouldNotBuild(t *testing.T) {
	const source = "source: {dir: src}"
	const replaced = "module a\nrequire kit v0.0.0\nreplace kit => ../kit"
	workspace := func(manifest string) files {
		return files{"package.json": `{"workspaces": {"packages": ["./libs/*"]}}`, "libs/b/package.json": manifest,
			"src/package.json": `{"dependencies": {"b": "^1.0.0"}}`}
	}
	inGoWork := func(mod string) files {
		return files{"go.work": "use ./src\nuse ./kit", "kit/go.mod": "module a.b/kit", "src/go.mod": mod, "src/a.go": `package a; import "a.b/kit/x"`}
	}
	inputs := map[string]input{
		"npm":                {function: source, files: files{"src/package.json": `{"dependencies": {"a": "file:../common"}}`, "common/i.js": ""}, fails: `add: [{dir: "common", to: "_local/common"}]`},
		"a workspace":        {function: source, files: workspace(`{"name": "b"}`), fails: `{dir: "libs/b", to: "_local/libs/b"}`},
		"a published member": {function: source, files: workspace(`{"name": "b", "publishConfig": {}}`)},
		"Go":                 {function: source, files: files{"src/go.mod": replaced, "kit/go.mod": "module kit"}, fails: `add: [{dir: "kit", to: "_local/kit"}]`},
		"a go.work":          {function: source, files: inGoWork("module a"), fails: `{dir: "kit", to: "_local/kit"}`},
		"a released module":  {function: source, files: inGoWork("module a\nrequire a.b/kit v1.2.0")},
		"pip":                {function: source, files: files{"src/requirements.txt": "-r ../requirements.txt", "requirements.txt": "a"}, fails: `add: [{file: "requirements.txt", to: "_local/requirements.txt"}]`},
		"in UTF-16":          {function: source, files: files{"src/requirements.txt": utf16("a\r\nb @ file:../b\r\n"), "b/setup.py": ""}, fails: `{dir: "b", to: "_local/b"}`},
		"the whole project":  {function: source, files: files{"src/requirements.txt": "-e .."}, fails: `{dir: ".", to: "_local/top"}`},
		"files in a circle":  {function: source, files: files{"src/requirements.txt": "-r b.txt", "src/b.txt": "-r requirements.txt"}},
		"other lines": {function: source, files: files{"src/requirements.txt": "# ../a\n-i https://example.com/a\n-f /opt/wheels\n" +
			"a==1 \\\n  --hash=sha256:0\nb @ git+https://example.com/b\n-e git+https://example.com/c#egg=c\n-f ./made-by-the-build\n-e .\n"}},
		"a build that moves it": {function: "source: {dir: src, add: [{dir: kit, to: kit}]}, buildcmd: ./b.sh",
			files: files{"src/go.mod": replaced, "kit/go.mod": "module kit", "src/b.sh": "#!/bin/sh\nmv kit .."}},
		"allowed": {function: "source: {dir: src, allow: ['/go.mod:dependencies']}", files: files{"src/go.mod": replaced}},
		"a password all the same": {function: "source: {dir: src, allow: ['/requirements.txt:dependencies']}", fails: "holds a password",
			files: files{"src/requirements.txt": "-r ../a.txt\n-i https://ci:hunter2@example.com"}},
		"extras": {function: source, files: files{"src/requirements.txt": "b[x] @ file:../b"}, fails: `{dir: "b", to: "_local/b"}`},
		"a second option": {function: source, files: files{"src/requirements.txt": "--no-index --find-links ../wheels"},
			fails: `{dir: "wheels", to: "_local/wheels"}`},
		"a deployment": {files: files{"src/go.mod": replaced, "src/requirements.txt": "-r ../requirements.txt"}},
		"a link by npm": {fails: "`install-links=true`", files: onRuntime("image: node-env, builder: node-builder", source,
			files{"src/package.json": `{"dependencies": {"a": "file:./a"}}`, "src/a/package.json": "{}"})},
	}
	for name, i := range inputs {
		i.files = withBuilder(i.function, i.files)
		inputs[name] = i
	}
	tryInputs(t, inputs)
}

func TestAPathOfOneMachineIsRefused(t *testing.T) {
	t.Parallel()
	for manifest, content := range map[string]string{
		"requirements.txt": "common @ file://DIR", "package.json": `{"dependencies": {"common": "file:DIR"}}`,
		"go.mod": "module a\nrequire common v0.0.0\nreplace common => DIR",
	} {
		project := helloProject(t, "source: {dir: src}", files{"common/README": ""})
		testkit.Write(t, project.Dir, files{"src/" + manifest: strings.Replace(content, "DIR", project.Dir+"/common", 1)})
		input{fails: "write its relative path, which is ../common"}.check(t, project)
	}
}

func TestALocalDependencyIsTheSameWhenEmbedded(t *testing.T) {
	t.Parallel()
	project := helloProject(t, "", withBuilder("source: {dir: src, add: [{dir: kit, to: _local/kit}, {file: all.txt, to: _local/all.txt}]}", files{
		"src/go.mod": "module a\nrequire kit v0.0.0\nreplace kit => ../kit", "kit/go.mod": "module kit",
		"src/requirements.txt": "-r ../all.txt", "all.txt": "-e ./kit",
	}))
	pkg := testkit.Parse(t, project.Run(t, ours("render")...)).Get(t, fission.Package, "hello")
	shipped, _ := testkit.Unzip(t, testkit.Literal(t, pkg))
	assert.Contains(t, shipped["go.mod"], "replace kit => ./_local/kit")
	assert.Equal(t, `-r "./_local/all.txt"`, shipped["requirements.txt"])
	assert.Equal(t, "./_local/kit", shipped["_local/all.txt"])
	project.Run(t, ours("embed")...)
	out := testkit.PlayKpt(t, project.Dir, in{Dir: t.TempDir()}, "sh", "-c",
		"sed 's|package-path: .*|package-path: /nowhere|' | fission-krm") // as in a container
	require.Zero(t, out.Code, out.Stderr)
	assert.Equal(t, pkg.Name(), testkit.KptObjects(t, project.Dir).Get(t, fission.Package, "hello").Name())
}
