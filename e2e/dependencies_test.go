package e2e

import (
	"archive/zip"
	"maps"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// monorepo is a project whose function, in fns/a, needs what lies outside it.
type monorepo struct {
	files files
	// install runs at the top of the project. In place of a registry, it has the tarballs and the wheel.
	install string
	// role is source or deployment. run builds the unpacked archive if it is source, and must print "works".
	role, run string
}

// offline keeps each package manager from any registry, and from the settings of whoever runs the tests.
func offline(t *testing.T) []string {
	t.Helper()
	home := t.TempDir()
	return []string{
		"HOME=" + home, "XDG_CONFIG_HOME=" + home, "XDG_DATA_HOME=" + home, "XDG_CACHE_HOME=" + home,
		"XDG_STATE_HOME=" + home, "npm_config_offline=true", "npm_config_audit=false", "npm_config_fund=false",
		"npm_config_update_notifier=false",
		"pnpm_config_offline=true", "pnpm_config_update_notifier=false", "pnpm_config_frozen_lockfile=false",
		"PIP_NO_INDEX=1", "PIP_DISABLE_PIP_VERSION_CHECK=1", "PIP_NO_BUILD_ISOLATION=0", "PIP_CONFIG_FILE=/dev/null",
		"GOPROXY=off", "GOFLAGS=", "GOTOOLCHAIN=local", "GOCACHE=" + strings.TrimSpace(in{}.Run(t, "go", "env", "GOCACHE")),
	}
}

func (m monorepo) config(more string) files {
	return files{"fission.yaml": testkit.Config(`
  environments: [{name: e, image: i, builder: b}]
  functions: [{name: a, environment: e, naming: stable, ` + m.role + `: {dir: fns/a, ` + more + `}}]`)}
}

// followAdvice renders, does once what the error says, and tries the archive where nothing else of the project is.
func (m monorepo) followAdvice(t *testing.T) {
	t.Parallel()
	project := in{Dir: testkit.Repo(t, m.files), Env: offline(t)}
	project.Shell(t, m.install)
	testkit.Write(t, project.Dir, m.config(""))
	refused := project.Try(t, "fission-krm", "render")
	advice := regexp.MustCompile("ship that with `([^`]+)`").FindStringSubmatch(refused.Stderr)
	require.NotNil(t, advice, refused.Stderr)
	require.Empty(t, refused.Stdout)
	if strings.HasPrefix(advice[1], "add:") {
		testkit.Write(t, project.Dir, m.config(advice[1]))
	} else {
		project.Shell(t, advice[1])
	}
	before := testkit.Read(t, project.Dir)
	rendered := project.Run(t, "fission-krm", "render")
	assert.Equal(t, before, testkit.Read(t, project.Dir), "the files on disk stay as they are")
	shipped, _ := testkit.Unzip(t, testkit.Literal(t, testkit.Parse(t, rendered).Get(t, fission.Package, "a")))
	unpacked := in{Dir: t.TempDir(), Env: project.Env}
	testkit.Write(t, unpacked.Dir, shipped)
	project.Shell(t, "mv "+project.Dir+" "+project.Dir+".gone")
	assert.True(t, strings.HasSuffix(unpacked.Shell(t, m.run), "works\n"))
	assert.Empty(t, unpacked.Shell(t, "find . -type l"), "Fission refuses to load a link")
}

func merged(all ...files) files {
	whole := files{}
	for _, some := range all {
		maps.Copy(whole, some)
	}
	return whole
}

// nodeWorkspace has a function that needs a package of the workspace, and one from a tarball. Each needs another,
// and two of those are different releases of one package.
func nodeWorkspace(common string) files {
	return files{
		"package.json":        `{"private": true, "workspaces": ["fns/*", "packages/*"]}`,
		"pnpm-workspace.yaml": "packages: [fns/*, packages/*]",
		"fns/a/package.json": `{"name": "a", "version": "1.0.0", "dependencies": {"@shop/common": "` + common +
			`", "left": "file:/TARBALLS/left-1.0.0.tgz", "word": "file:/TARBALLS/word-2.0.0.tgz"}}`,
		"fns/a/index.js": `if (require("@shop/common") + require("left") + require("word") == "common1two") console.log("works")`,
		"packages/common/package.json": `{"name": "@shop/common", "version": "1.0.0", "dependencies": {"util1": "file:../util"},
			"devDependencies": {"word": "file:/TARBALLS/word-2.0.0.tgz"}}`,
		"packages/common/index.js":   `module.exports = require("util1")`,
		"packages/util/package.json": `{"name": "util1", "version": "1.0.0"}`,
		"packages/util/index.js":     `module.exports = "common"`,
		"made/left/package.json":     `{"name": "left", "version": "1.0.0", "dependencies": {"word": "file:/TARBALLS/word-1.0.0.tgz"}}`,
		"made/left/index.js":         `module.exports = require("word")`,
		"made/one/package.json":      `{"name": "word", "version": "1.0.0"}`,
		"made/one/index.js":          `module.exports = "1"`,
		"made/two/package.json":      `{"name": "word", "version": "2.0.0"}`,
		"made/two/index.js":          `module.exports = "two"`,
	}
}

func TestTheAdviceOnNodeDependenciesWorks(t *testing.T) {
	testkit.Need(t, "npm")
	testkit.Need(t, "pnpm")
	tarballs := t.TempDir()
	pack := `grep -rl /TARBALLS . | xargs sed -i "s,/TARBALLS,` + tarballs + `/$$,g"; mkdir ` + tarballs + `/$$
		for dir in made/*; do (cd $dir; npm pack --silent --pack-destination ` + tarballs + `/$$); done; `
	const run, build = "node index.js", "npm install; node index.js"
	declaredAbove := merged(nodeWorkspace("*"), files{
		"package.json":   `{"dependencies": {"left": "file:/TARBALLS/left-1.0.0.tgz"}}`,
		"fns/a/index.js": `import("left").then(left => left.default == "1" && console.log("works"))`,
	})
	delete(declaredAbove, "fns/a/package.json")
	for name, m := range map[string]monorepo{
		"npm, hoisted":             {nodeWorkspace("^1.0.0"), pack + "npm install", "deployment", run},
		"npm, declared at the top": {declaredAbove, pack + "npm install", "deployment", run},
		"npm, a link":              {nodeWorkspace("file:../../packages/common"), pack + "rm package.json; cd fns/a; npm install", "deployment", run},
		"pnpm, linked":             {nodeWorkspace("workspace:*"), pack + "pnpm install", "deployment", run},
		"pnpm, hoisted":            {nodeWorkspace("workspace:*"), pack + "pnpm install --node-linker=hoisted", "deployment", run},
		"source with a path":       {nodeWorkspace("file:../../packages/common"), pack + "rm package.json; cd fns/a; npm install; rm -r node_modules", "source", build},
		"source in npm's":          {nodeWorkspace("^1.0.0"), pack, "source", build},
		"source in pnpm's":         {nodeWorkspace("workspace:*"), pack + "rm package.json", "source", build},
	} {
		t.Run(name, m.followAdvice)
	}
}

func TestTheAdviceOnPythonDependenciesWorks(t *testing.T) {
	testkit.Need(t, "pip")
	project := files{
		"fns/a/main.py":                  "import common, word\nprint(common.text + word.text)",
		"libs/common/pyproject.toml":     "[project]\nname = 'common'\nversion = '1'\n[project.optional-dependencies]\nfast = []",
		"libs/common/common/__init__.py": "text = 'wor'",
		"wheels/word-1-py3-none-any.whl": testkit.Zip(t,
			zip.FileHeader{Name: "word.py", Comment: "text = 'ks'"},
			zip.FileHeader{Name: "word-1.dist-info/METADATA", Comment: "Metadata-Version: 2.1\nName: word\nVersion: 1\n"},
			zip.FileHeader{Name: "word-1.dist-info/WHEEL", Comment: "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"},
			zip.FileHeader{Name: "word-1.dist-info/RECORD"}),
	}
	with := func(requirements string, more files) files {
		return merged(project, files{"fns/a/requirements.txt": requirements}, more)
	}
	// This is the python that pip belongs to.
	const run = `"$(dirname "$(command -v pip)")/python3" main.py`
	const build = "pip install -r requirements.txt -t .; " + run
	for name, m := range map[string]monorepo{
		"paths": {with("-e ../../libs/common[fast] # ours\r\n../../wheels/word-1-py3-none-any.whl\r\n", nil), "", "source", build},
		"a shared file": {with("-r ../../requirements.txt\n--constraint=../pins.txt", files{
			"requirements.txt": "common[fast] @ file:libs/common\n--no-index --find-links wheels\nword\n", "fns/pins.txt": "word==1"}), "", "source", build},
		"an editable install": {project, "pip install -t fns/a -e libs/common wheels/*", "deployment", run},
	} {
		t.Run(name, m.followAdvice)
	}
}

func TestTheAdviceOnGoDependenciesWorks(t *testing.T) {
	module := func(name, more string) string { return "module example.com/" + name + "\ngo 1.22\n" + more }
	project := files{
		"fns/a/main.go": "package main\nimport (\"fmt\"; \"example.com/kit/greet\")\nfunc main() { fmt.Println(greet.Text) }",
		"kit/go.mod":    module("kit", ""), "word/go.mod": module("word", ""), "word/word.go": "package word\nconst Text = \"works\"",
		"kit/greet/greet.go": "package greet\nimport \"example.com/word\"\nconst Text = word.Text",
	}
	replaced := merged(project, files{"fns/a/go.mod": module("a", `require (
	example.com/kit v0.0.0
	example.com/word v0.0.0
)
replace example.com/kit => ../../kit
replace example.com/word v0.0.0 => ../../word
replace example.com/unused => ../../unused
`)})
	workspace := merged(project, files{"fns/a/go.mod": module("a", ""), "other/go.mod": module("other", ""),
		"go.work": "go 1.22\nuse (\n./fns/a\n./kit\n./word\n./other\n)"})
	const build = "go mod download; go run ." // as Fission's builder does, but for a plugin
	for name, m := range map[string]monorepo{
		"replaced":     {replaced, "cd fns/a; go vet .", "source", build},
		"and vendored": {replaced, "cd fns/a; go mod vendor", "source", build},
		"a workspace":  {workspace, "go vet ./fns/a", "source", build},
	} {
		t.Run(name, m.followAdvice)
	}
}
