package stack_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/support/text"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// firstSteps is the block of a page that has a mark, and takes an empty directory to a function that answers.
type firstSteps struct{ page, mark string }

// TestTheManualsFirstSteps runs each as it is written. Only the namespace and the route are the test's own. The
// demo's test follows Getting started.
func TestTheManualsFirstSteps(t *testing.T) {
	needCluster(t)
	for _, row := range spread(1,
		firstSteps{"flux", "init"},
		firstSteps{"argocd", "init"},
		firstSteps{"kustomize", "kubectl wait"},
		firstSteps{"kustomize", "kpt live"},
	) {
		t.Run(row.page+","+row.mark, func(t *testing.T) {
			if strings.HasPrefix(row.mark, "kpt") && !testkit.HasKpt() {
				testkit.Skip(t, "kpt is not on PATH, and no package manager has it")
			}
			p := newProject(t)
			if strings.HasPrefix(row.mark, "kpt") {
				p.installKptsCRD(t)
			}
			p.addRemote(t)
			p.Run(t, "sh", "-ec", "rm -r ./*; git config user.name test; git config user.email test@example.com; "+
				"git config push.default current")
			if row.mark == "init" {
				defer p.Try(t, "kubectl", "delete", "--wait=false", "-f", row.page+".yaml")
			}
			blocks := testkit.CodeBlocks(t, "docs/"+row.page+".md", "sh")
			i := slices.IndexFunc(blocks, func(block string) bool { return strings.Contains(block, row.mark) })
			require.GreaterOrEqual(t, i, 0)
			script := blocks[i]
			if !strings.HasPrefix(script, "fission-krm init") {
				script = "fission-krm init\n" + script
			}
			start, rest, _ := strings.Cut(script, "\n")
			own := fmt.Sprintf(`sed -i 's,path: /hello,path: /%[1]s/hello,; s,^spec:$,&\n  namespace: %[1]s,' fission.yaml
fission-krm promote --from dev --to prod --force`, p.Namespace)
			p.Run(t, "bash", "-eo", "pipefail", "-c", strings.Join([]string{
				strings.Replace(start, "init", "init --name "+p.Namespace, 1), own,
				strings.ReplaceAll(rest, "--namespace default", "--namespace "+p.Namespace),
			}, "\n"))
			answersAt(t, "/dev"+p.path("hello"), "Hello, world!\n")
		})
	}
}

// TestThePageOnABadRelease runs its commands, and holds the last line of each against the page.
func TestThePageOnABadRelease(t *testing.T) {
	p, release := byDefault(byFluxGit).install(t, readyToRun)
	varying := regexp.MustCompile(`\b[0-9a-f]{7}\b|\d+ of \d+|` + `\w{3} \d\d \d\d:\d\d:\d\d`)
	plain := func(s string) string {
		s = strings.NewReplacer("/"+p.Namespace, "", p.Namespace, "shop").Replace(s)
		return strings.Join(strings.Fields(varying.ReplaceAllString(s, "_")), " ")
	}
	blocks := testkit.CodeBlocks(t, "docs/recovery.md", "console")
	runsAsShown := func(commands ...string) {
		for _, command := range commands {
			out := p.onCall(t, strings.Fields(command)...)
			require.Zero(t, out.Code, out.Stderr)
			i := slices.IndexFunc(blocks, func(block string) bool {
				return strings.HasPrefix(block, "$ fission-krm "+command+" -n shop\n")
			})
			if assert.GreaterOrEqual(t, i, 0, command) {
				assert.Contains(t, plain(blocks[i]), plain(text.LastLine(out.Stderr)))
				assert.Contains(t, plain(blocks[i]), plain(text.LastLine(out.Stdout)))
			}
		}
	}
	p.client("v1 hello").during(t, func() {
		p.edit(t, code("v2"), func(s *shop) { s.Greeting = "welcome" })
		require.NoError(t, release(t))
		require.NoError(t, p.awaitPhase(t, api.Ready))
		runsAsShown("history orders", "rollback orders")

		testkit.Write(t, p.Dir, files{"orders/main.py": "def main():\n    return {}['total']\n"})
		require.ErrorContains(t, release(t), "was turned back")
		runsAsShown("logs orders --failed")

		p.edit(t, code("v3"), func(s *shop) { s.MoreSpec = "rollout: {approval: true}" })
		require.NoError(t, release(t))
		runsAsShown("invoke orders --candidate", "approve orders")
	})
}
