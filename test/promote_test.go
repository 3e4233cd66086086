package test

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// promotedPair returns a repository whose functions a and b are in prod's committed lock.
func promotedPair(t *testing.T) in {
	t.Helper()
	project := testkit.GitRepo(t, files{"src/a/main.py": "a", "src/b/main.py": "b", "fission.yaml": testkit.Config(`
  environments: [{name: python, image: env-1, builder: builder-1}]
  functions:
  - {name: a, environment: python, source: {dir: src/a}, env: {A: x, B: y}, triggers: [{http: {path: /a}}]}
  - {name: b, environment: python, source: {dir: src/b}, triggers: [{http: {path: /b}}]}
  overlays: {dev: {}, prod: {lock: prod.yaml}}`)})
	project.Shell(t, promote+"; "+commit)
	return project
}

const (
	promote = "fission-krm promote --from dev --to prod"
	commit  = "git add -A; git commit -qm next"
)

func prodOf(t *testing.T, project in) testkit.Objects {
	t.Helper()
	return testkit.Parse(t, project.Run(t, ours("render", "--overlay=prod")...))
}

func TestALockThatHasLostAPartIsRefused(t *testing.T) {
	t.Parallel()
	project := promotedPair(t)
	lock := testkit.Read(t, project.Dir)["prod.yaml"]
	items := regexp.MustCompile(`(?m)^  - object:\n(    .*\n)+`).FindAllString(lock, -1)
	require.Len(t, items, 7)
	index := regexp.MustCompile(`  index.*\n(    .*\n)+`).FindString(lock)
	for _, part := range append(items, items[5]+items[6], "      B: \"y\"\n", index) {
		require.Contains(t, lock, part)
		testkit.Write(t, project.Dir, files{"prod.yaml": strings.Replace(lock, part, "", 1)})
		for _, command := range []string{"fission-krm render --overlay prod", promote, promote + " --only a"} {
			out := project.Try(t, strings.Fields(command)...)
			assert.Contains(t, out.Stderr, "restore the lock from Git", "%s without %s", command, part)
			assert.Empty(t, out.Stdout)
		}
	}
	project.Shell(t, promote+" --force")
	assert.Len(t, prodOf(t, project).OfKind(fission.Function), 2)
}

func TestPromotionsOfTwoFunctionsMerge(t *testing.T) {
	t.Parallel()
	const older = "sed -i -e '/^    digest:/d' -e '/^  index:/,/^  items:/{/^  items:/!d}' prod.yaml; "
	for name, row := range map[string]struct {
		first, flags string
		functions    int
	}{"whole": {"", "", 2}, "canaries": {"", " --weight 10", 4}, "a lock without an index": {older, "", 2}} {
		project := promotedPair(t)
		project.Shell(t, row.first+"echo 2 >> src/a/main.py; echo 2 >> src/b/main.py; "+commit)
		before := prodOf(t, project).OfKind(fission.Function).Names()
		for _, function := range []string{"a", "b"} {
			project.Shell(t, "git checkout -qb "+function+" main; "+promote+row.flags+" --only "+function+"; "+commit)
		}
		project.Shell(t, "git merge -q --no-edit a")
		after := prodOf(t, project).OfKind(fission.Function).Names()
		assert.Len(t, after, row.functions, name)
		assert.Len(t, slices.DeleteFunc(after, func(f string) bool { return slices.Contains(before, f) }), 2, name)
	}
}

func TestAHotfixIsNotUndoneWhenGitCannotTell(t *testing.T) {
	t.Parallel()
	const hotfix = "git checkout -qb hotfix; echo fix >> src/a/main.py; " + commit + "; " + promote + " --only a; " +
		"git stash -q; git checkout -q main; git stash pop -q; " + commit + "; "
	for name, script := range map[string]string{
		"a shallow clone":    `git clone -q --depth 1 "file://$PWD" clone`,
		"its branch is gone": `git branch -qD hotfix; git clone -q "file://$PWD" clone`,
		"no repository":      "mkdir clone; git archive main | tar -xC clone; rm -rf .git",
	} {
		project := promotedPair(t)
		project.Shell(t, hotfix+script)
		project.Dir += "/clone"
		before := testkit.Read(t, project.Dir)["prod.yaml"]
		assert.Contains(t, project.Try(t, strings.Fields(promote)...).Stderr, "this checkout cannot tell", name)
		assert.Equal(t, before, testkit.Read(t, project.Dir)["prod.yaml"], name)
		project.Shell(t, promote+" --force")
	}
}

func TestAFunctionThatAHotfixAddedIsNotRemovedUnseen(t *testing.T) {
	t.Parallel()
	project := promotedPair(t)
	project.Shell(t, "git checkout -qb hotfix; sed -i 's/name: b,/name: c,/' fission.yaml; "+commit+"; "+promote+
		"; git stash -q; git checkout -q main; git stash pop -q; "+commit)
	assert.Contains(t, project.Try(t, strings.Fields(promote)...).Stderr, "c was promoted from dev")
}

// The first promote is held while it looks for its archive, and the second overtakes it.
func TestOfTwoPromotionsAtOnceNoneIsLost(t *testing.T) {
	t.Parallel()
	project, cdn := promotedPair(t), t.TempDir()
	overtake := sync.OnceFunc(func() { project.Shell(t, promote+" --only b") })
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		overtake()
		http.FileServer(http.Dir(cdn)).ServeHTTP(w, r)
	}))
	defer web.Close()
	project.Shell(t, "echo 2 >> src/b/main.py; sed -i 's|name: a,|& delivery: {mode: url, url: {base: \""+web.URL+
		"\"}},|' fission.yaml; "+commit+"; fission-krm publish --overlay dev --to "+cdn)
	before := prodOf(t, project).Get(t, fission.Package, "b").Name()
	out := project.Try(t, strings.Fields(promote+" --only a --require-published")...)
	assert.Contains(t, out.Stderr, "prod.yaml has changed since this promote read it")
	assert.NotEqual(t, before, prodOf(t, project).Get(t, fission.Package, "b").Name())
}

func TestPromotingTheLastFunctionOfAnEnvironmentLeavesTheOthers(t *testing.T) {
	t.Parallel()
	for _, change := range []string{"s/env-1/env-2/", "s/builder-1/builder-2/"} {
		project := promotedPair(t)
		project.Shell(t, "sed -i "+change+" fission.yaml; "+commit+"; "+promote+" --only a")
		ofA := func() map[string]string {
			all := prodOf(t, project)
			a := testkit.Objects{all.Get(t, fission.Function, "a"), all.Get(t, fission.Package, "a")}
			return append(a, fission.Referred(all, a)...).Canonical()
		}
		before := ofA()
		project.Shell(t, promote+" --only b")
		assert.Equal(t, before, ofA(), change)
		assert.Contains(t, project.Shell(t, promote), "it moves from a copy of its Environment")
		assert.NotContains(t, testkit.Read(t, project.Dir)["prod.yaml"], "python@")
	}
}
