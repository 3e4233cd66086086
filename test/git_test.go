package test

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fission-krm/fission-krm/internal/testkit"
)

// checkout is a committed project, what then happens in its work tree, and what a command must say to that.
type checkout struct {
	input
	script string
}

func committed(t *testing.T, function string, more files) in {
	t.Helper()
	all := files{"src/main.py": "def main(): pass\n", "fission.yaml": helloConfig(function)}
	maps.Copy(all, more)
	return testkit.GitRepo(t, all)
}

func tryCheckouts(t *testing.T, checkouts map[string]checkout) {
	t.Helper()
	t.Parallel()
	for name, c := range checkouts {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			project := committed(t, c.function, c.files)
			project.Shell(t, c.script)
			c.check(t, project)
		})
	}
}

func TestWhatGitIgnoresDoesNotShip(t *testing.T) {
	const ignored = " would ship although Git ignores it"
	row := func(rules, function, script, fails string) checkout {
		return checkout{input{function: function, files: files{".gitignore": rules}, fails: fails}, script}
	}
	with := func(setting string) string { return "deployment: {dir: src, " + setting + "}" }
	const settings = "echo x > src/local.settings.json"
	specs := specFiles("specs/", "", "")
	specs[".gitignore"], specs["fission.yaml"] = "*.tfstate", testkit.Config("\n  specs: {dir: specs}")
	tryCheckouts(t, map[string]checkout{
		"settings":         row("local.settings.json", "", settings, "src/local.settings.json"+ignored),
		"state":            row("*.tfstate", "", "mkdir src/lib; echo x > src/lib/a.tfstate", "lib/a.tfstate"+ignored),
		"a copy of .env":   row(".env*", "", "echo A=b > 'src/.env copy'", "src/.env copy"+ignored),
		"a whole folder":   row("notes/", "", "mkdir src/notes; touch src/notes/a src/notes/b", `exclude: ["/notes/"]`),
		"all but a few":    row("*\n!*/\n!*.py\n!*.yaml\n!.gitignore", "", settings, "settings.json"+ignored),
		"a rule below":     row("", "", "echo '*.json' > src/.gitignore;"+settings, "settings.json"+ignored),
		"info/exclude":     row("", "", "echo '*.json' > .git/info/exclude;"+settings, "settings.json"+ignored),
		"the user's rule":  row("", "", `mkdir "$HOME/git"; echo '*.json' > "$HOME/git/ignore";`+settings, ignored),
		"the repository's": row("", "", "echo '*.json' > ../mine; git config core.excludesFile ../mine;"+settings, ignored),
		"an included one": row("", "", `echo '*.json' > "$HOME/real"; ln -s real "$HOME/mine"; git config include.path "$HOME/more"
			git config -f "$HOME/more" core.excludesFile '~/mine';`+settings, ignored),
		"in any case": row("Local.*", "", "git config core.ignoreCase true;"+settings, ignored),
		"one among output": row("*.js\n*.json", "deployment: {dir: app/dist}", "mkdir -p app/dist; touch app/dist/a.js app/dist/local.json",
			"app/dist/local.json"+ignored),
		"code that a rule names": row("*.local.js", "", "mkdir src/dist; touch src/dist/a.local.js", "a.local.js"+ignored),
		"a broad negation":       row("notes/", with("exclude: ['!*/']"), "mkdir src/notes; touch src/notes/a", "src/notes/"+ignored),
		"behind a link":          row("/private", "", "echo x > private; ln -s ../private src/a", "src/a"+ignored),
		"before any commit":      row("*.json", "", "rm -rf .git; git init -q;"+settings, ignored),
		"a broad include":        row("local.*", with("include: ['*.py', '*.json']"), settings, ignored),
		"an include of all":      row("local.*", with("include: ['**']"), settings, ignored),
		"in an added folder": row("*.json", with("add: [{dir: lib}]"), "mkdir lib; touch lib/a.py lib/a.json",
			"lib/a.json"+ignored),
		"among specs": {input{files: specs, fails: "a.tfstate" + ignored}, "touch src/a.tfstate"},

		"tracked":            row("*.json", "", settings+"; git add -f src", ""),
		"not yet added":      row("", "", settings, ""),
		"brought back":       row("*.json\n!local.*", "", settings, ""),
		"allowed":            row("*.json", with("allow: [local.settings.json]"), settings, ""),
		"included by name":   row("*.json", with("include: [main.py, local.settings.json]"), settings, ""),
		"compiled":           row("*.js", with("include: ['**/*.js']"), "touch src/a.js", ""),
		"an included folder": row("gen/", with("include: [gen]"), "mkdir src/gen; touch src/gen/a", ""),
		"added by name":      row("*.json", with("add: [{file: a.json}]"), "touch a.json", ""),
		"the directory":      row("/made", "deployment: {dir: made/fn}", "mkdir -p made/fn; touch made/fn/a", ""),
		"dependencies": row("node_modules\n*.log", "", "mkdir -p src/node_modules/a; touch src/node_modules/a/a.log",
			""),
		"output": row("src/dist/*\n!.gitkeep", "",
			"mkdir src/dist; touch src/dist/.gitkeep src/dist/a; git add -A", ""),
		"litter":      row("__pycache__", "", "mkdir src/__pycache__; touch src/__pycache__/a.pyc", ""),
		"an editor's": row(".idea/\n.vscode", "", "mkdir src/.idea src/.vscode; touch src/.idea/a src/.vscode/a", ""),
		"a tool's":    row("", "", "mkdir src/.pytest_cache; echo '*' > src/.pytest_cache/.gitignore", ""),
		"output, by its kinds": row("*.js\n*.js.map\n*.d.ts", "deployment: {dir: app/dist}",
			"mkdir -p app/dist/lib; cd app/dist; touch a.js a.js.map a.d.ts lib/b.js", ""),
		"beside its source": row("*.js", "", "touch src/a.ts src/a.js", ""),
		"a rule that is replaced": row("", "", `mkdir "$HOME/git"; echo '*.json' > "$HOME/git/ignore"
			git config core.excludesFile /dev/null;`+settings, ""),
		"our output": row("mine", "deployment: {dir: .}", "fission-krm render -o mine", ""),
	})
}

func TestATrackedFileRendersAlikeWithoutAnIndex(t *testing.T) {
	t.Parallel()
	project := committed(t, "", files{".gitignore": "*.json", "src/a.json": "{}"})
	project.Shell(t, "git add -f src; git commit -qm second")
	want := testkit.Parse(t, project.Run(t, ours("render")...)).Names()
	app := testkit.NewArgoApp(t, project.Dir, ".", "default", "")
	for _, script := range []string{"true", "mkdir .git"} { // the latter is what excluding .git/* leaves
		app.Shell(t, script)
		out := app.Generate(t)
		assert.ElementsMatch(t, want, unfolded(t, out.Stdout).Names(), out.Stderr)
	}
	for _, script := range []string{"rm .git/index", "rm -r .git"} {
		project.Shell(t, script)
		assert.Equal(t, want, testkit.Parse(t, project.Run(t, ours("render")...)).Names(), script)
	}
}

func eachOfSrc() files {
	return files{"src/a/main.py": "a", "src/b/main.py": "b", "fission.yaml": testkit.Config(`
  defaults: {environment: python, triggers: [{cron: "@daily"}]}
  functions: [{each: src/*/, deployment: {dir: "{path}"}}]
  overlays: {dev: {}, prod: {lock: locks/prod.yaml}}`)}
}

func TestASparseCheckoutIsNotTakenForADeletion(t *testing.T) {
	const lacks = " is in Git, and this sparse checkout lacks it"
	each := input{files: eachOfSrc(), fails: "src/b/main.py" + lacks}
	const promoted = "fission-krm promote --from dev --to prod; git add -A; git commit -qm lock;"
	promote := ours("promote", "--from=dev", "--to=prod")
	const without = "git sparse-checkout set --no-cone '/*' "
	tryCheckouts(t, map[string]checkout{
		"a function":      {each, "git sparse-checkout set src/a"},
		"a sparse index":  {input{files: each.files, fails: "src/b" + lacks}, "git sparse-checkout set --sparse-index src/a"},
		"index version 4": {each, "git update-index --index-version 4; git sparse-checkout set src/a"},
		"a split index":   {each, "git config core.splitIndex true; git sparse-checkout set src/a"},
		"SHA-256": {each, "rm -rf .git; git init -q --object-format=sha256; git add -A; git commit -qm first; " +
			"git sparse-checkout set src/a"},
		"a second work tree": {input{files: each.files, command: ours("render", "tree"), fails: lacks},
			"git worktree add -q tree; git -C tree sparse-checkout set src/a"},
		"what is left is litter": {each, "git sparse-checkout set src/a; mkdir -p src/b/__pycache__"},
		"promote":                {input{files: each.files, command: promote, fails: lacks}, "git sparse-checkout set src/a"},
		"the lock": {input{files: each.files, command: promote, fails: "locks/prod.yaml" + lacks},
			promoted + "git sparse-checkout set src"},
		"the whole source":  {input{fails: "src/main.py" + lacks}, "git sparse-checkout set docs"},
		"one file":          {input{files: files{"src/a.txt": ""}, fails: "src/a.txt" + lacks}, without + "'!*.txt'"},
		"an ignore file":    {input{files: files{".fissionignore": "x"}, fails: lacks}, without + "'!.fissionignore'"},
		"the kustomization": {input{files: files{"kustomization.yaml": "generators: [fission.yaml]"}, fails: lacks}, without + "'!kustom*'"},

		"something else": {input{files: files{"docs/a.md": ""}}, "git sparse-checkout set src"},
		"what is excluded": {input{function: "deployment: {dir: src, exclude: [tests]}", files: files{"src/tests/a": ""}},
			without + "'!tests'"},
		"a deletion": {input{files: each.files, hides: "name: b"}, "rm -r src/b"},
	})
}

func TestALinkThatGitWroteAsTextDoesNotShip(t *testing.T) {
	const asText = " is a symbolic link in Git, and this checkout has only the link's text"
	const onWindows = "git config core.symlinks false; find . -type l -delete; git checkout -q ."
	linked := eachOfSrc()
	linked["src/c"] = "-> a"
	util := files{"src/util.py": "-> ../lib/util.py", "lib/util.py": "x\n"}
	tryCheckouts(t, map[string]checkout{
		"a file":      {input{files: util, fails: "src/util.py" + asText}, onWindows},
		"a directory": {input{files: files{"src/lib": "-> ../lib", "lib/a": "x"}, fails: "src/lib" + asText}, onWindows},
		"a function":  {input{files: linked, fails: "src/c" + asText}, onWindows},
		"above the source": {input{function: "deployment: {dir: here/src}", files: files{"here": "-> ."},
			fails: "here" + asText}, onWindows},
		"a single file":      {input{function: "deployment: {file: src/util.py}", files: util, fails: asText}, onWindows},
		"excluded":           {input{function: "deployment: {dir: src, exclude: [util.py]}", files: util}, onWindows},
		"replaced by a file": {input{files: util}, "rm src/util.py; echo x > src/util.py"},
	})
}

func TestAGitlinkIsASubmodule(t *testing.T) {
	const absent = " is a Git submodule that is not checked out"
	link := func(path string) string {
		return "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD)," + path + "; mkdir " + path
	}
	tryCheckouts(t, map[string]checkout{
		"in a source": {input{fails: "src/lib" + absent}, link("src/lib")},
		"a function":  {input{files: eachOfSrc(), fails: "src/c" + absent}, link("src/c")},
		"elsewhere":   {input{}, link("theme")},
		"checked out": {input{files: files{".gitignore": "*.json"}}, link("src/lib") +
			"; cd src/lib; git init -q; touch a.json; git add -A"},
	})
}

func TestDiffWithFilesThatGitIgnores(t *testing.T) {
	t.Parallel()
	project := committed(t, "deployment: {dir: src}}\n  - {name: built, deployment: {dir: dist}", files{".gitignore": "dist"})
	project.Shell(t, "mkdir dist; echo x > dist/index.js; echo '# new' >> src/main.py")
	out := project.Try(t, ours("diff", "--against=git:HEAD")...)
	assert.Equal(t, 1, out.Code)
	assert.Empty(t, out.Stderr)
	assert.Contains(t, out.Stdout, "+# new")
	assert.Contains(t, out.Stdout, "unknown Package default/built\n  it has files that Git ignores")
	assert.NotContains(t, out.Stdout, "Function default/built")
}
