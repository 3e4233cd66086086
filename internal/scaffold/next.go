package scaffold

import (
	"regexp"
	"slices"
	"strings"
)

const newProject = `  fission-krm apply                          # dev, which answers at /dev/hello
  fission-krm apply --overlay prod           # prod, which answers at /hello
  fission-krm promote --from dev --to prod   # after an edit, to move it to prod
  fission-krm status                         # what runs, and what stalls

To deploy with a git push, see docs/flux.md or docs/argocd.md in fission-krm.`

const fromSpecs = `  fission-krm render                     # prints the manifests
  fission-krm diff --against cluster     # what deploying them would change

To take over from fission spec apply, see docs/migrating.md in fission-krm.`

// NextSteps says what to run once Write has written these files into dir.
func NextSteps(dir string, written []string) string {
	steps := "Next, with a kube context for a cluster that has Fission:\n\n"
	if dir != "." {
		steps += "  cd " + quoted(dir) + "\n"
	}
	if slices.Contains(written, "prod.lock.yaml") {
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
