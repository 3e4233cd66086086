package scaffold

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const newProject = `  fission-krm apply                                   # dev, which answers at /dev/hello
  fission-krm promote --from dev --to prod --verify   # to take what has run in dev
  fission-krm apply --overlay prod                    # prod, which answers at /hello
  fission-krm status                                  # what runs, and what stalls

To deploy with a git push, run init with --deployer flux or --deployer argocd.`

const withGitOps = `  git add --all && git commit -m "Add a function" && git push
  kubectl apply -f %s.yaml   # once; check the repository's URL in it first
  fission-krm status

Each push then deploys dev, at /dev/hello, and after a promote also prod, at /hello.
The cluster needs our part too: see docs/%[1]s.md in fission-krm.`

const withKpt = `  kpt live init --namespace default
  kpt fn render --allow-exec
  kpt live apply --reconcile-timeout 10m   # dev, which answers at /dev/hello
  fission-krm status

The cluster needs our controller too: see docs/kustomize.md in fission-krm.`

const fromSpecs = `  fission-krm render                     # prints the manifests
  fission-krm diff --against cluster     # what deploying them would change

To take over from fission spec apply, see docs/migrating.md in fission-krm.`

// NextSteps says what to run once Write has written these files into dir.
func NextSteps(dir, deployer string, written []string) string {
	steps := "Next, with a kube context for a cluster that has Fission:\n\n"
	if dir != "." {
		steps += "  cd " + quoted(dir) + "\n"
	}
	switch {
	case deployer == "kpt":
		return steps + withKpt
	case deployer != "":
		return steps + fmt.Sprintf(withGitOps, deployer)
	case slices.Contains(written, "prod.lock.yaml"):
		return steps + newProject
	}
	return steps + fromSpecs
}

// quoted returns a path as one word of a shell command.
func quoted(path string) string {
	if regexp.MustCompile(`^[\w./][\w./-]*$`).MatchString(path) {
		return path
	}
	return "-- '" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
