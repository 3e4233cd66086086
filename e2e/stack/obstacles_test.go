package stack_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/e2e/stack"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// This file has what cannot work on a cluster. Each is named with its cure, before any traffic moves.

// statusSays holds that `status` has a problem with a reason and a cure.
func (p *project) statusSays(t *testing.T, reason, cure string) {
	t.Helper()
	out := p.Try(t, "fission-krm", "status", "--output=json")
	assert.Contains(t, out.Stdout, `"`+reason+`"`)
	assert.Contains(t, strings.ToLower(out.Stdout), strings.ToLower(cure))
	assert.Equal(t, 1, out.Code)
}

func TestAConnectorThatTheChartShutsOut(t *testing.T) {
	const cure = "set internalAuth.enabled=false"
	p := newProject(t, readyToRun, poolmgr, withQueue)
	p.refuses(t, cure, "apply")
	p.statusSays(t, api.ReasonConnectorShutOut, cure)
	require.ErrorContains(t, byKubectl.setUp(t, p)(t), cure)
	p.statusSays(t, api.ReasonConnectorShutOut, cure)
	assert.Empty(t, list(t, p.Namespace, fission.QueueTrigger))

	// This is what it would have come to.
	plain := anotherProject(t, readyToRun, poolmgr, withQueue)
	apply(t, plain.Run(t, "fission-krm", "render"))
	plain.redis(t, "rpush", plain.Namespace, "1")
	eventually(t, func() string { return unless(len(plain.failed(t)) > 0, "the message has not failed") })
	assert.Equal(t, []failure{{"1", 401}}, plain.failed(t))
}

// Nothing enforces a policy here, and a test with a queue would meet this one.
func TestAConnectorThatTheChartsNetworkPolicyShutsOut(t *testing.T) {
	needClusterAlone(t)
	p := projectIn(t, cluster.unusedOfPlatform, readyToRun, poolmgr, withQueue)
	policy, err := stack.Chart(t.Context(), stack.Platform, "--set=networkPolicy.enabled=true",
		"--show-only=templates/router/networkpolicy.yaml")
	require.NoError(t, err)
	in{Env: p.Env, Stdin: string(policy)}.Run(t, "kubectl", "apply", "-f", "-")
	defer p.Run(t, "kubectl", "delete", "networkpolicies", "--all", "-n", stack.Platform)
	cure := "add one that lets the pods with the label app=orders in " + p.Namespace + " in"
	p.refuses(t, cure, "apply")
	p.statusSays(t, api.ReasonConnectorShutOut, cure)

	apply(t, strings.NewReplacer("namespace: fission", "namespace: "+stack.Platform,
		"shop", p.Namespace, "orders-in", "orders").
		Replace(testkit.CodeBlocks(t, "docs/clusters.md", "yaml")[1]))
	p.apply(t, "--dry-run")
}

func TestARouterThatIsNotThere(t *testing.T) {
	const cure = "name the right one in rollout.router"
	p := newProject(t, readyToRun, poolmgr, func(s *shop) { s.MoreSpec = "rollout: {router: fission/gone}" })
	p.refuses(t, "(there is no such Service); "+cure, "apply")
	p.statusSays(t, api.ReasonRouterUnreachable, cure)
	require.ErrorContains(t, byKubectl.setUp(t, p)(t), "add it to the controller's --router")
}

func TestAHotfixUnderATightQuota(t *testing.T) {
	p := newProject(t, readyToRun, func(s *shop) { s.MoreFunction, s.MoreSpec = "minScale: 1", "rollout: {observe: 0}" })
	release := byKubectl.setUp(t, p)
	require.NoError(t, release(t))
	// As under load:
	p.Run(t, "kubectl", "scale", "deployments", "--replicas=3", "--selector=functionName="+p.function(t).Name())
	leaveRoomForOne := func() {
		p.settles(t)
		pods := fmt.Sprint(len(list(t, p.Namespace, pod)) + 1)
		apply(t, fmt.Sprintf("{apiVersion: v1, kind: ResourceQuota, metadata: {name: tight, namespace: %s}, "+
			"spec: {hard: {pods: '%s'}}}", p.Namespace, pods))
		eventually(t, func() string {
			return unless(field(get(t, "ResourceQuota", p.Namespace, "tight"), "status.hard.pods") == pods,
				"it is not in force")
		})
	}
	p.awaitFullPools(t)
	leaveRoomForOne()
	p.releases(t, "a hotfix", release, code("v2"))
	p.awaitMessage(t, "it started with 1 of 3 pods, as there is no room for a pod (exceeded quota: tight")

	p.Run(t, "kubectl", "scale", "deployments", "--replicas=1", "--selector=functionName="+p.function(t).Name())
	leaveRoomForOne()
	p.edit(t, code("v3"), func(s *shop) { s.MoreFunction = "minScale: 5" })
	p.Run(t, "bash", "-c", kubectlApply)
	p.awaitMessage(t,
		"raise that quota, or end other pods, since an old and a new release run side by side; or lower minScale")
	assert.Contains(t, p.Try(t, "fission-krm", "status").Stdout, "raise that quota")
	p.answers(t, "orders", "v2 hello")
}

func TestAFullCluster(t *testing.T) {
	const cure = "add a node that it fits on"
	p := newProject(t, readyToRun, func(s *shop) { s.MoreFunction = "spec: {resources: {requests: {cpu: 2000}, limits: {cpu: 2000}}}" })
	said := p.fails(t, "apply")
	assert.Contains(t, said, "there is no room for a pod (0/1 nodes are available: 1 Insufficient cpu")
	assert.Contains(t, said, cure)
	p.statusSays(t, api.ReasonNoRoom, cure)
}
