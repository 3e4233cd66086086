package test

import (
	"archive/zip"
	"maps"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// These inputs render, and then fail in a pod or in the router, unless the render sees to them.

func TestAVariableComesAfterThoseThatItUses(t *testing.T) {
	t.Parallel()
	for env, want := range map[string]string{
		`PGHOST: db, DATABASE_URL: "postgres://$(PGHOST)/shop"`: "PGHOST DATABASE_URL",
		`A: "$(B)", B: "$(C)", C: c, D: d`:                      "C B A D",
		`A: "$$(B)", B: "$(A)", C: "$(C) $(ELSEWHERE)"`:         "A B C",
	} {
		for _, function := range []string{"deployment: {dir: src}", "executor: container, image: i"} {
			var names []string
			rendered := helloProject(t, function+", env: {"+env+"}", nil).Run(t, ours("render")...)
			for _, match := range regexp.MustCompile(`- name: ([A-Z_]+)\n`).FindAllStringSubmatch(rendered, -1) {
				names = append(names, match[1])
			}
			assert.Equal(t, want, strings.Join(names, " "), function)
		}
	}
	circle := helloProject(t, `deployment: {dir: src}, env: {A: "$(B)", B: "$(A)"}`, nil)
	assert.Contains(t, circle.Try(t, ours("render")...).Stderr, "the variable A uses $(B), which comes after it")
}

func TestAnEnvFileGivesItsText(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{ // as Kubernetes is to read it
		`'pa$$word'`: "pa$$$$word", `"pa$$word"`: "pa$$$$word", `pa$$word`: "pa$$$$word", `pa$word$`: "pa$word$",
		`'$(HOST)'`: "$$(HOST)", `"\$(HOST)"`: "$$(HOST)", `"$(HOST)"`: "$(HOST)", `$(HOST)/$$`: "$(HOST)/$$$$",
	} {
		project := helloProject(t, "deployment: {dir: src}, envFile: vars", files{"vars": "P=" + line})
		assert.Equal(t, want, testkit.Parse(t, project.Run(t, ours("render")...)).Variables(t, "hello")["P"], line)
	}
}

func TestRoutesThatNoRequestWouldMatch(t *testing.T) {
	inputs := map[string]input{}
	for route, fails := range map[string]string{
		"path: '/a/{id:(}'": "cannot compile", "prefix: '/a/{id:(}'": "cannot compile", "path: '/a/{}'": "cannot compile",
		"path: '/a/{user-id}'": "cannot compile", "path: '/a/}{'": "a brace without its partner",
		"path: '/a?x=1'": "has a query", "path: '/a#b'": "has a query", "path: '/a%20b'": `write "/a b"`,
		"path: '/a '": "ends in a space", "path: /a/./b": `has a "." segment`,
		"path: '/a/{id:[0-9]{2}x?}/{rest:.*}'": "", "path: '/a b/100%/ü'": "",
	} {
		inputs[route] = input{function: "deployment: {dir: src}, triggers: [{http: {" + route + "}}]", fails: fails}
	}
	tryInputs(t, inputs)
}

func onRuntime(environment, function string, more files) files {
	all := files{"fission.yaml": strings.Replace(helloConfig(function), "image: i", environment, 1)}
	maps.Copy(all, more)
	return all
}

func TestACheckMustReachTheCode(t *testing.T) {
	check := func(image, path string) files {
		return onRuntime("image: "+image, "deployment: {dir: src}, check: [{path: '"+path+"'}]", nil)
	}
	tryInputs(t, map[string]input{
		"Python's own":   {files: check("ghcr.io/fission/python-env:1", "/healthz"), fails: "answers /healthz by itself"},
		"with a query":   {files: check("go-env-1.25", "/healthz?a"), fails: "answers /healthz by itself"},
		"PHP has only /": {files: check("php-env", "/ping"), fails: "hands only / to the code"},
		"in a list":      {files: check("php-env", "/'}, {path: '/ping"), fails: "hands only / to the code"},
		"PHP's /":        {files: check("php-env", "/?ping")},
		"Node has none":  {files: check("node-env", "/healthz")},
		"another image":  {files: check("go-envoy", "/healthz")},
	})
}

func TestCodeThatCouldNotLoad(t *testing.T) {
	const jvm, keep = "image: ghcr.io/fission/jvm-env, builder: jvm-builder", "set `spec: {keeparchive: true}`"
	const nodeEnv, source = "image: node-env, builder: node-builder", "source: {dir: src}"
	const lock = `{"packages": {"node_modules/uuid": {"bin": {"uuid": "cli.js"}}}}`
	tryInputs(t, map[string]input{
		"Maven source":               {files: onRuntime(jvm, source, nil), fails: keep},
		"a jar":                      {files: onRuntime(jvm, "deployment: {file: a.jar}", files{"a.jar": "PK"}), fails: keep},
		"a jar, kept":                {files: onRuntime(jvm+", spec: {keeparchive: true}", "deployment: {file: a.jar}", files{"a.jar": "PK"})},
		"npm's links":                {files: onRuntime(nodeEnv, source, files{"src/package-lock.json": lock}), fails: "`bin-links=false`"},
		"without links":              {files: onRuntime(nodeEnv, source, files{"src/package-lock.json": lock, "src/.npmrc": "bin-links=false"})},
		"no build script":            {files: onRuntime(nodeEnv, source+", buildcmd: ./build.sh", nil), fails: "which is not in the archive"},
		"a build that needs a shell": {files: onRuntime(nodeEnv, source+", buildcmd: 'a && b'", nil), fails: "without a shell"},
		"a build script with CRLF": {files: onRuntime(nodeEnv, source+", buildcmd: ./b.sh", files{"src/b.sh": "#!/bin/sh\r\n"}),
			fails: "ends in CRLF"},
		"variables for a binary": {files: onRuntime("image: binary-env", "deployment: {dir: src}, env: {A: b}", nil),
			fails: "`env: {A: null}`"},
		"no pool": {files: onRuntime("image: i, spec: {poolsize: 0}", "", nil), fails: "has a pool of 0"},
	})
}

func TestANewNodeProjectGetsNoLinks(t *testing.T) {
	t.Parallel()
	project := in{Dir: testkit.Repo(t, nil)}
	project.Run(t, ours("init", "--language=node")...)
	objects := testkit.Parse(t, project.Run(t, ours("render")...))
	shipped, _ := testkit.Unzip(t, testkit.Literal(t, objects.OfKind(fission.Package)[0]))
	assert.Contains(t, shipped[".npmrc"], "\nbin-links=false\n")
}

func TestAPatternThatMissesItsFiles(t *testing.T) {
	tests := files{"src/hello/main.py": "", "src/hello/tests/a.py": ""}
	tryInputs(t, map[string]input{
		"exclude": {function: "deployment: {dir: src/hello, exclude: [src/hello/tests]}", files: tests,
			fails: "write `exclude: [\"/tests\"]`"},
		"executable": {function: "deployment: {dir: src/hello, executable: [src/hello/main.py]}", files: tests,
			fails: "write `executable: [\"/main.py\"]`"},
		"an ignore file": {files: files{"src/.fissionignore": "./tests", "src/tests/a.py": ""},
			fails: "write /tests. As it is, src/tests/a.py would ship"},
		"a folder called like dir": {function: "deployment: {dir: src, exclude: [src/tests]}",
			files: files{"src/src/tests/a.py": "", "src/tests/a.py": ""}},
	})
}

func TestNestedSpecsFindTheirZipAsFissionsCLIDoes(t *testing.T) {
	t.Parallel()
	all := specFiles("deploy/specs/", "", "")
	for name, content := range all {
		all[name] = regexp.MustCompile(`include: \[.*\]`).ReplaceAllString(content, "include: [app.zip]")
	}
	all["app.zip"] = testkit.Zip(t, zip.FileHeader{Name: "new.py"})
	all["deploy/app.zip"] = testkit.Zip(t, zip.FileHeader{Name: "old.py"})
	project := in{Dir: testkit.Repo(t, all)}
	for _, script := range []string{"fission-krm ls", "fission-krm ls deploy/specs", "fission-krm init; fission-krm ls"} {
		assert.Contains(t, project.Shell(t, script), "new.py", script)
	}
	assert.Contains(t, testkit.Read(t, project.Dir)["fission.yaml"], `dir: "deploy/specs"`)
	assert.Contains(t, project.Shell(t, "cd deploy; fission-krm ls specs"), "old.py")
}

func TestThePreviewWorkflowRunsWhenAConflictingPullRequestCloses(t *testing.T) {
	workflow := testkit.Recipes(t)["Previews on GitHub Actions"].Files[".github/workflows/preview.yaml"]
	docs, err := node.Parse([]byte(workflow))
	require.NoError(t, err)
	// GitHub runs no pull_request workflow without a merge commit.
	assert.Equal(t, node.Canonical(node.Strings("closed")),
		node.Canonical(node.Get(docs[0], "on", "pull_request_target", "types")))
	assert.NotContains(t, node.Canonical(node.Get(docs[0], "on", "pull_request")), "closed")
}
