package stack_test

import (
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// week is the project of examples/recipes/README.md. Only its namespaces are the test's own.
type week struct {
	*project
	recipes map[string]testkit.Recipe
	remote  string
}

// follow writes a recipe's files, and returns a function that runs its next block of commands.
func (w week) follow(t *testing.T, title string) (next func()) {
	t.Helper()
	recipe, ok := w.recipes[title]
	require.True(t, ok, title)
	delete(w.recipes, title)
	ours := strings.NewReplacer("namespace: default", "namespace: "+w.Namespace, "-n flux-system", "-n "+w.Namespace,
		"flux --in-cluster", "flux --in-cluster -n "+w.Namespace, "https://github.com/example/shop.git", w.remote)
	for name, content := range recipe.Files {
		testkit.Write(t, w.Dir, files{name: ours.Replace(content)})
	}
	t.Cleanup(func() {
		assert.True(t, t.Failed() || len(recipe.Scripts) == 0, "%s has commands that were not run", title)
	})
	return func() {
		w.Run(t, "bash", "-eo", "pipefail", "-c", ours.Replace(recipe.Scripts[0]))
		recipe.Scripts = recipe.Scripts[1:]
	}
}

func TestRecipes(t *testing.T) {
	w := week{project: newProject(t), recipes: testkit.Recipes(t)}
	w.Env = append(w.Env, "HOME="+t.TempDir(), "SOPS_DISABLE_VERSION_CHECK=true")
	w.Run(t, "sh", "-ec", "rm -r ./*; git config user.name test; git config user.email test@example.com")
	w.addGitRepository(t)
	w.remote = strings.TrimSpace(w.Run(t, "git", "remote", "get-url", "origin"))

	w.follow(t, "A monorepo with a platform team's Environment")()
	answersAt(t, "/dev/orders", "orders 1")
	w.follow(t, "Dev to prod")()
	answersAt(t, "/orders", "orders 1")

	next := w.follow(t, "A hotfix")
	next()
	answersAt(t, "/orders", "orders 2")
	assert.Contains(t, w.fails(t, "promote", "shop", "--from=staging", "--to=prod"), "orders was promoted from dev")
	next()

	next = w.follow(t, "A canary")
	next()
	assert.Contains(t, w.Run(t, "fission-krm", "status", "shop", "--overlay=prod"), "billing (10%)")
	next()
	answersAt(t, "/billing", "billing 2")

	w.promotingOnASchedule(t)
	w.previewsOnGitHub(t)
	w.previewsWithAnApplicationSet(t)

	patch(t, gitRepository, w.Namespace, "shop", pasted(w.fluxObjects(t, "--in-cluster",
		"--source=GitRepository/shop")))
	w.follow(t, "Secrets with SOPS")()
	w.notifyFlux(t, gitRepository, "shop")
	answersAt(t, "/vault", "7")
	assert.NotContains(t, w.Run(t, "git", "show", "HEAD:vault/db.yaml"), "aHVudGVyMg")
	assert.Empty(t, slices.Collect(maps.Keys(w.recipes)), "every recipe is run")
}

// stepsOf returns the scripts of a workflow, by the names of their steps.
func (w week) stepsOf(t *testing.T, workflow string) map[string]string {
	t.Helper()
	docs, err := node.Parse([]byte(testkit.Read(t, w.Dir)[".github/workflows/"+workflow+".yaml"]))
	require.NoError(t, err)
	steps := map[string]string{}
	for _, step := range node.Items(docs[0], "jobs", workflow, "steps") {
		steps[node.Text(step, "name")] = node.Text(step, "run")
	}
	return steps
}

// fakeGH notes its calls, and has a pull request open once one has been created.
const fakeGH = `#!/bin/sh
calls=$(dirname "$0")/calls
case $2 in
list) if [ -e "$calls" ]; then echo 7; fi ;;
close) echo "$1 $2 $3" >> "$calls" ;;
*) echo "$1 $2 $3" >> "$calls"; for last; do :; done; cat "$last" >> "$calls" ;;
esac
`

// promotingOnASchedule runs the workflow's own steps, each time in a new clone, with a script in place of gh.
func (w week) promotingOnASchedule(t *testing.T) {
	t.Helper()
	w.follow(t, "Promoting on a schedule")()
	steps, tools := w.stepsOf(t, "promote"), testkit.Repo(t, files{"gh": fakeGH})
	require.NoError(t, os.Chmod(tools+"/gh", 0o755))
	run := func() (branch string) {
		w.push(t)
		runner := in{Dir: t.TempDir(), Env: slices.Concat(w.Env,
			[]string{"RUNNER_TEMP=" + t.TempDir(), "PATH=" + tools + ":" + os.Getenv("PATH")})}
		runner.Run(t, "git", "clone", "--branch=main", w.remote, ".")
		runner.Run(t, "bash", "-ec", steps["Promote"])
		runner.Run(t, "bash", "-ec", steps["Open a pull request"])
		return runner.Run(t, "git", "ls-remote", "origin", "promote-prod")
	}
	assert.Empty(t, run(), "staging has not soaked")
	assert.NotContains(t, testkit.Read(t, tools), "calls")

	w.Run(t, "sed", "-i", "s/soak: 30m/soak: 1ms/", "shop/fission.yaml")
	branch := run()
	require.NotEmpty(t, branch)
	assert.Equal(t, branch, run(), "the next run pushes nothing")
	w.Run(t, "sed", "-i", "s/soak: 1ms/soak: 30m/", "shop/fission.yaml")
	run()
	assert.Regexp(t, `(?s)^pr create --head\n    verify +billing +verified as revision 1 in staging.*\npr edit 7\n.*pr close 7\n$`,
		testkit.Read(t, tools)["calls"])
}

// previewsOnGitHub runs the workflow's own steps, with the variables that GitHub would set.
func (w week) previewsOnGitHub(t *testing.T) {
	t.Helper()
	w.follow(t, "Previews on GitHub Actions")
	w.push(t)
	steps, summary := w.stepsOf(t, "preview"), t.TempDir()
	runner := in{Dir: w.Dir, Env: slices.Concat(w.Env,
		[]string{"PREVIEW=pr-12", "GITHUB_BASE_REF=main", "GITHUB_STEP_SUMMARY=" + summary + "/summary"})}
	w.Run(t, "sed", "-i", "s/orders 2/orders 3/", "shop/src/orders/main.py")
	runner.Run(t, "bash", "-ec", steps["Deploy"])
	answersAt(t, "/pr-12/dev/orders", "orders 3")
	assert.Contains(t, testkit.Read(t, summary)["summary"], `+    return "orders 3"`)
	runner.Run(t, "bash", "-ec", steps["Remove"])
	assert.Equal(t, http.StatusNotFound, call(t.Context(), "/pr-12/dev/orders").status)
	answersAt(t, "/dev/orders", "orders 1")
}

// previewsWithAnApplicationSet fills the template in for one pull request, since there is no GitHub to list them.
func (w week) previewsWithAnApplicationSet(t *testing.T) {
	t.Helper()
	w.follow(t, "Previews with an ApplicationSet")
	commit := w.push(t)
	in{Dir: w.Dir, Env: w.Env}.Run(t, "kubectl", "apply", "--dry-run=server", "--validate=strict", "-f",
		"previews.yaml")
	filled := strings.NewReplacer("{{.number}}", "13", "{{.head_sha}}", commit).Replace(testkit.Read(t,
		w.Dir)["previews.yaml"])
	app := node.Get(testkit.Parse(t, filled)[0].Spec(), "template")
	node.SetText(app, "argoproj.io/v1alpha1", "apiVersion")
	node.SetText(app, "Application", "kind")
	node.SetText(app, "argocd", "metadata", "namespace")
	// Its controller adds this too.
	node.Set(app, node.Strings("resources-finalizer.argocd.argoproj.io"), "metadata", "finalizers")
	apply(t, fission.RNodes([]fission.Object{{Node: app}})[0].MustString())
	answersAt(t, "/pr-13/dev/orders", "orders 3")
	w.Run(t, "kubectl", "delete", "application", "-n", "argocd", "shop-pr-13", "--timeout="+patience.String())
	eventually(t, func() string {
		left := strings.Join(w.live(t).Names(), " ")
		return unless(!strings.Contains(left, "pr-13"), "%s", left)
	})
	answersAt(t, "/dev/orders", "orders 1")
}
