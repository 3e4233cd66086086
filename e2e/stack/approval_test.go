package stack_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/cluster/status"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/text"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// These tests have someone let a release go on.

func TestAReleaseWaitsForAnApproval(t *testing.T) {
	needCluster(t)
	for _, d := range spread(2, byFluxGit, byApply) {
		t.Run(d.name, func(t *testing.T) {
			p, release := byDefault(d).install(t, readyToRun)
			p.edit(t, code("v2"), func(s *shop) { s.MoreSpec = "rollout: {approval: true}" })
			p.losesNothing(t, "while it waits", []string{"v1 hello"}, func() {
				require.NoError(t, release(t))
				assert.Contains(t, p.hasStatus(t, "orders", status.Waiting, "Unapproved"), "fission-krm approve orders")
				assert.Equal(t, "v1 hello", p.onCall(t, "invoke", "orders").Stdout)
				assert.Equal(t, "v1 hello", p.onCall(t, "invoke", "orders", "/no/route").Stdout)
				broken := in{Env: p.Env, Dir: t.TempDir()}
				testkit.Write(t, broken.Dir, files{"kustomization.yaml": "resources: [missing.yaml]"})
				assert.Equal(t, "v1 hello", broken.Try(t, "fission-krm", "invoke", "orders", "-n", p.Namespace).Stdout,
					"a project that does not have it is passed over")
				out := p.onCall(t, "invoke", "orders", "--candidate")
				assert.Equal(t, "v2 hello", out.Stdout)
				assert.Contains(t, text.LastLine(out.Stderr), "then run `fission-krm approve orders -n "+p.Namespace+"`")
			})
			p.losesNothing(t, "two approve at once", []string{"v1 hello", "v2 hello"}, func() {
				for _, out := range p.atOnce(t, []string{"approve", "orders"}, []string{"approve", "orders"}) {
					assert.Zero(t, out.Code, out.Stderr)
					assert.Contains(t, text.LastLine(out.Stderr), "orders serves revision 2")
				}
				require.NoError(t, p.awaitPhase(t, api.Ready))
			})
			assert.Regexp(t, `^0 of \d+ requests failed`, p.history(t, "orders")[0].Verdict, "it is judged all the same")
			assert.Contains(t, p.onCall(t, "invoke", "orders", "--candidate").Stderr, "has no release that has passed")
		})
	}
}

func TestTheCauseOfAVerdictIsKeptAndMayBeOverruled(t *testing.T) {
	p, release := byDefault(byApply).install(t, readyToRun, func(s *shop) { s.Timeout = 1 })
	testkit.Write(t, p.Dir, files{"orders/main.py": "def main():\n    return {}['total']\n"})
	client := p.client(p.answer())
	client.during(t, func() {
		client.await(t, "a baseline", func(soFar tally) bool { return soFar.sent >= 20 })
		err := release(t)
		require.ErrorContains(t, err, "KeyError: 'total'")
		assert.Regexp(t, "^orders serves revision 1 at GET "+p.path("orders")+`\. Revision 2 .*logs orders --failed`,
			text.LastLine(err.Error()))
	})
	eventually(t, func() string {
		require.Error(t, release(t))
		return unless(len(list(t, p.Namespace, fission.Function)) == 1, "the Function that has failed is left")
	})
	assert.Regexp(t, `(?s)Traceback.*KeyError: 'total'`, p.onCall(t, "logs", "orders", "--failed").Stdout)
	assert.Contains(t, p.onCall(t, "history", "orders").Stdout, "KeyError: 'total'")
	assert.Contains(t, p.hasStatus(t, "orders", status.Failed, api.ReasonTurnedBack), "Its log says: KeyError: 'total'")

	client = p.client(p.answer())
	client.during(t, func() {
		assert.Contains(t, p.operates(t, "approve", "orders"), "orders serves revision 3")
		client.await(t, "failures", func(soFar tally) bool { return len(soFar.failed) >= 20 })
	})
	require.NoError(t, release(t))
}

func TestRetryBringsInAnEditedSecret(t *testing.T) {
	needCluster(t)
	for _, s := range spread(2, byDefault(byKubectl), scenario{byApply, fission.Newdeploy, "stable"}) {
		t.Run(s.String(), func(t *testing.T) {
			p := newProject(t, readyToRun, func(shop *shop) {
				shop.Executor, shop.Naming, shop.Timeout = s.executor, s.naming, 2
				shop.Greeting, shop.MoreSpec = "{secretKeyRef: {name: db, key: greeting}}", "rollout: {observe: 3s, minRequests: 10}"
			})
			setSecret := func(value string) {
				apply(t, fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: %s}, "+
					"stringData: {greeting: %s}}", p.Namespace, value))
			}
			setSecret("old")
			require.NoError(t, s.deployer.setUp(t, p)(t))
			p.answers(t, "orders", "v1 old")
			if s.executor == fission.Poolmgr {
				p.awaitFullPools(t)
			}
			setSecret("new")
			p.answers(t, "orders", "v1 old")
			p.losesNothing(t, "new pods", []string{"v1 old", "v1 new"}, func() {
				assert.Contains(t, p.operates(t, "retry", "orders"), "orders serves revision 2")
				require.NoError(t, p.awaitPhase(t, api.Ready))
				p.answers(t, "orders", "v1 new")
			})
			assert.Equal(t, "new pods", p.history(t, "orders")[0].Changes)
			p.hasStatus(t, "orders", status.Healthy, "")
		})
	}
}
