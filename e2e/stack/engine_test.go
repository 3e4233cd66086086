package stack_test

import (
	"fmt"
	"iter"
	"maps"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// These tests disturb the controller that runs the engine. All others share it, so each runs alone.

func TestTheEngineMayBeKilledInAnyPhase(t *testing.T) {
	needClusterAlone(t)
	// With no election, a killed controller is back as soon as the kubelet restarts it.
	setArguments := func(arguments string) {
		in{Env: []string{kubeconfig(t, cluster.Config, "fission-krm-system")}}.Run(t, "sh", "-ec",
			`kubectl patch deployment fission-krm-rollouts --type json -p '[{"op": "replace", `+
				`"path": "/spec/template/spec/containers/0/args/0", "value": "`+arguments+`"}]'; `+
				"kubectl rollout status deployment fission-krm-rollouts")
	}
	setArguments("--enable-leader-election=false")
	defer setArguments("--enable-leader-election")
	p := anotherProject(t, poolmgr, func(s *shop) { s.MoreSpec = "rollout: {observe: 3s, minRequests: 20}" })
	release := byKubectl.setUp(t, p)
	require.NoError(t, release(t))
	p.serves(t)
	history, before := record(t, p.Namespace), p.answer()
	dir, url := cluster.Files()
	mayBuild := p.Namespace + "-may-build" // else the build could end before the watch begins
	p.edit(t, code("v2"))
	p.edit(t, func(s *shop) {
		s.BuildStep = "curl --silent --fail --retry 120 --retry-delay 1 --retry-all-errors " + url + "/" + mayBuild
	})
	slowly := "import time\ntime.sleep(3)\n" + p.files(t)["orders/main.py"] // so that a kill comes while a pod loads
	testkit.Write(t, p.Dir, files{"orders/main.py": slowly})
	p.losesNothing(t, "a kill in each phase", []string{before, p.answer()}, func() {
		killed := map[api.Phase]bool{}
		p.Run(t, "bash", "-c", kubectlApply)
		for phase := range p.phases(t) {
			if phase == api.Ready || phase == api.Failed {
				require.Equal(t, api.Ready, phase)
				break
			}
			if !killed[phase] {
				killed[phase] = true
				if phase == api.Loading {
					p.awaitSecondPod(t)
				}
				for id := range processStatus("PPid", "fission-krm-controller", "rollouts") {
					_ = syscall.Kill(id, syscall.SIGKILL) // it may have just ended
				}
				// A new pod, since the kubelet would wait ever longer to restart this one.
				p.Run(t, "kubectl", "delete", "pod", "-n", "fission-krm-system", "--all", "--wait=false")
				testkit.Write(t, dir, files{mayBuild: ""})
			}
		}
		assert.Subset(t, slices.Collect(maps.Keys(killed)), []api.Phase{api.Building, api.Loading, api.Checking, api.Moving, api.Observing})
		p.serves(t)
	})
	assert.Empty(t, history.outages(t))
}

// awaitSecondPod waits until Fission has given one to another Function than that which serves.
func (p *project) awaitSecondPod(t *testing.T) {
	t.Helper()
	serving := p.function(t).Name()
	eventually(t, func() string {
		return unless(slices.ContainsFunc(list(t, p.Namespace, pod), func(o fission.Object) bool {
			return !slices.Contains([]string{"", serving}, field(o, "metadata.labels.functionName"))
		}), "the new Function has no pod")
	})
}

// phases yields that of orders whenever its status changes, once that is about its present spec.
func (p *project) phases(t *testing.T) iter.Seq[api.Phase] {
	t.Helper()
	return func(yield func(api.Phase) bool) {
		rollouts := resource(t, fission.Rollout, p.Namespace)
		latest, err := rollouts.Get(t.Context(), "orders", metav1.GetOptions{})
		require.NoError(t, err)
		// A watch with no version waits for the server's cache to catch up with etcd, and fails if no rollout is
		// written meanwhile.
		w, err := rollouts.Watch(t.Context(), metav1.ListOptions{
			FieldSelector: "metadata.name=orders", ResourceVersion: latest.GetResourceVersion(),
			TimeoutSeconds: new(int64(patience.Seconds())),
		})
		require.NoError(t, err)
		defer w.Stop()
		for {
			r, err := api.Decode(toObject(t, latest))
			require.NoError(t, err)
			if r.IsCurrent() && !yield(r.Status.Phase) {
				return
			}
			event, isOpen := <-w.ResultChan()
			require.True(t, isOpen, "the rollout has not ended")
			require.IsType(t, latest, event.Object, "the watch has failed: %v", event.Object)
			latest = event.Object.(*unstructured.Unstructured)
		}
	}
}

func TestRemovingTheControllerAndItsCRDRemovesNothing(t *testing.T) {
	needClusterAlone(t)
	p := anotherProject(t, readyToRun, poolmgr)
	release := byKubectl.setUp(t, p)
	require.NoError(t, release(t))
	p.serves(t)
	install := func() {
		p.Run(t, "kubectl", "apply", "-k", testkit.Checkout("deploy/controller"))
		scale(t, "fission-krm-system", "fission-krm-rollouts", 1)
	}
	serving := p.specs(t, fission.Kinds()...)
	p.losesNothing(t, "the removal", []string{p.answer()}, func() {
		defer install()
		p.Run(t, "kubectl", "delete", "crd", "fissionrollouts.fission-krm.dev") // while the controller looks on
		scale(t, "fission-krm-system", "fission-krm-rollouts", 0)
		assert.Contains(t, p.Try(t, "fission-krm", "status").Stdout, "kubectl apply -k deploy/rollout")
		assert.NotContains(t, p.apply(t), "created")
	})
	require.NoError(t, release(t))
	assert.Equal(t, serving, p.specs(t, fission.Kinds()...), "they are adopted as they are")
}

// The tests below share the controller like any other.

func TestPushRevertAndPushAgainInEachPhase(t *testing.T) {
	needCluster(t)
	for _, naming := range spread(1, config.Hashed, config.Stable) {
		t.Run(string(naming), func(t *testing.T) {
			p, release := scenario{byKubectl, fission.Poolmgr, naming}.install(t, readyToRun, func(s *shop) {
				s.MoreSpec = "rollout: {observe: 3s, minRequests: 20}"
			})
			history, right := record(t, p.Namespace), []string{p.answer()}
			phases := []api.Phase{api.Loading, api.Checking, api.Observing}
			for _, phase := range phases {
				right = append(right, string(phase)+" hello")
			}
			p.losesNothing(t, "pushes and reverts", right, func() {
				for _, phase := range phases {
					serving := p.Code
					p.edit(t, code(string(phase)))
					p.Run(t, "bash", "-c", kubectlApply)
					for now := range p.phases(t) {
						if slices.Index(api.Phases(), now) >= slices.Index(api.Phases(), phase) {
							break
						}
					}
					p.edit(t, code(serving))
					p.Run(t, "bash", "-c", kubectlApply)
					p.edit(t, code(string(phase)))
					require.NoError(t, release(t))
					p.serves(t)
				}
			})
			assert.Empty(t, history.outages(t))
		})
	}
}

func TestRenamingOneFunctionAndRemovingAnother(t *testing.T) {
	needCluster(t)
	for _, d := range spread(1, byFluxGit, byApply) {
		t.Run(d.name, func(t *testing.T) {
			p, release := byDefault(d).install(t, readyToRun, withExtra)
			p.answers(t, "extra", "extra")
			p.edit(t, func(s *shop) { s.HasExtra = false })
			testkit.Write(t, p.Dir, files{"fission.yaml": strings.Replace(p.files(t)["fission.yaml"], "name: orders", "name: sales", 1)})
			p.losesNothing(t, "the rename", []string{p.answer()}, func() {
				require.NoError(t, release(t))
				eventually(t, func() string {
					left := list(t, p.Namespace, fission.Function, fission.HTTPTrigger, fission.Package)
					isOld := func(o fission.Object) bool { return !strings.HasPrefix(o.Name(), "sales") }
					return unless(len(left) == 3 && !slices.ContainsFunc(left, isOld), "these are left: %v",
						left.Names())
				})
			})
			p.isGone(t, "extra")
		})
	}
}

func TestApplyFollowsARolloutThatTheClusterHas(t *testing.T) {
	p, _ := byDefault(byKubectl).install(t, readyToRun)
	p.releases(t, "by apply", p.command("fission-krm apply"), code("v2"))
	assert.Equal(t, p.function(t).Name(), field(get(t, fission.Rollout, p.Namespace, "orders"), "status.serving"))
	p.holdsBack(t, p.command("fission-krm apply"), faults[0])
}

func TestTheControllerReplacesANodePodThatHasLostItsCode(t *testing.T) {
	p, _ := scenario{byKubectl, fission.Newdeploy, config.Hashed}.install(t, readyToRun, onNode)
	testkit.Write(t, p.Dir, files{"orders/index.js": "module.exports = async ({request}) => {\n" +
		"  if (request.query.crash) process.exit(1);\n  return {status: 200, body: 'up'};\n};\n"})
	p.Run(t, "bash", "-c", kubectlApply)
	p.answers(t, "orders", "up")
	before := p.podsOf(t, p.function(t))
	url, _ := p.runtimeOf(t, "functionName="+p.function(t).Name())
	assert.Zero(t, send(t.Context(), http.MethodPost, url+"/?crash=1", nil).status)
	eventually(t, func() string {
		return unless(!slices.Contains(p.podsOf(t, p.function(t)), before[0]), "%s is still there", before[0])
	})
	p.answers(t, "orders", "up")
}

// tenantRights are a namespace admin's. Fission's chart does not add its kinds to that role.
const tenantRights = `
{apiVersion: v1, kind: ServiceAccount, metadata: {name: tenant, namespace: %[1]s}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: admin, namespace: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: admin}
subjects: [{kind: ServiceAccount, name: tenant, namespace: %[1]s}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: fission, namespace: %[1]s}
rules: [{apiGroups: [fission.io], resources: [%[2]s], verbs: ["*"]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: fission, namespace: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fission}
subjects: [{kind: ServiceAccount, name: tenant, namespace: %[1]s}]
`

func TestATenantGainsNoRight(t *testing.T) {
	p := newProject(t, readyToRun, poolmgr)
	apply(t, fmt.Sprintf(tenantRights, p.Namespace, "packages, environments, httptriggers"))
	release := p.renderInCluster(t, "--service-account=tenant")
	require.ErrorContains(t, release(t), "functions in this namespace, as the controller would")
	assert.Empty(t, list(t, p.Namespace, fission.Function))

	apply(t, fmt.Sprintf(tenantRights, p.Namespace, `"*"`))
	p.edit(t, code("v2"))
	require.NoError(t, release(t))
	p.serves(t)
	p.holdsBack(t, release, faults[0])
	eventually(t, func() string {
		return unless(slices.ContainsFunc(cluster.FluxEvents(), func(event string) bool {
			return strings.Contains(event, `"kind":"Kustomization","namespace":"`+p.Namespace+`"`) && strings.Contains(event, "no database")
		}), "Flux has no event with the cause")
	})
}
