package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/polling"
	"github.com/fluxcd/cli-utils/pkg/kstatus/polling/clusterreader"
	"github.com/fluxcd/cli-utils/pkg/kstatus/polling/engine"
	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	fluxapi "github.com/fluxcd/pkg/apis/kustomize"
	fluxkustomize "github.com/fluxcd/pkg/kustomize"
	"github.com/fluxcd/pkg/runtime/cel"
	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/normalize"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/fission-krm/fission-krm/internal/testkit"
	"github.com/fission-krm/fission-krm/pkg/fission"
)

func decode(t *testing.T, text string) []byte {
	t.Helper()
	data, err := base64.StdEncoding.DecodeString(text)
	require.NoError(t, err)
	return data
}

// kustomization does with a Kustomization what Flux's controller does, with the controller's own libraries.
type kustomization struct {
	*cluster
	object *unstructured.Unstructured
	spec   struct {
		Path             string
		Prune, Wait      bool
		DependsOn        []struct{ Name string }
		HealthCheckExprs []fluxapi.CustomHealthCheck
	}
	inventory []*unstructured.Unstructured
}

// installKustomizations applies what `fission-krm flux` prints, and returns the two stages.
func (c *cluster) installKustomizations(t *testing.T, namespace string, more ...string) (build, serve *kustomization) {
	t.Helper()
	printed := in{}.Run(t, append([]string{"fission-krm", "flux", "--source", "GitRepository/shop", "--path", "out", "-n", namespace, "--target-namespace", namespace}, more...)...)
	c.apply(t, printed)
	var stages []*kustomization
	for _, u := range toUnstructured(t, testkit.Parse(t, printed)) {
		k := &kustomization{cluster: c, object: u}
		spec, err := yaml.Marshal(u.Object["spec"])
		require.NoError(t, err)
		require.NoError(t, yaml.Unmarshal(spec, &k.spec))
		stages = append(stages, k)
	}
	require.Equal(t, stages[0].object.GetName(), stages[1].spec.DependsOn[0].Name)
	return stages[0], stages[1]
}

func inventoryID(u *unstructured.Unstructured) string {
	return fmt.Sprintf("%s_%s_%s_%s", u.GetNamespace(), u.GetName(), u.GroupVersionKind().Group, u.GetKind())
}

func (k *kustomization) setStatus(t *testing.T, ready string) {
	t.Helper()
	var entries []string
	for _, u := range k.inventory {
		entries = append(entries, fmt.Sprintf(`{"id": %q, "v": "v1"}`, inventoryID(u)))
	}
	patch := fmt.Appendf(nil, `{"status": {"inventory": {"entries": [%s]}, "conditions": [{"type": "Ready", "status": %q, "reason": "Test", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}]}}`, strings.Join(entries, ","), ready)
	require.NoError(t, k.Status().Patch(t.Context(), k.object.DeepCopy(), client.RawPatch(types.MergePatchType, patch)))
}

func (k *kustomization) build(t *testing.T, source string) []*unstructured.Unstructured {
	t.Helper()
	root := t.TempDir()
	require.NoError(t, os.CopyFS(root, os.DirFS(source)))
	dir := filepath.Join(root, k.spec.Path)
	_, err := fluxkustomize.NewGenerator(root, *k.object).WriteFile(dir)
	require.NoError(t, err)
	resources, err := fluxkustomize.SecureBuild(root, dir, false)
	require.NoError(t, err)
	manifests, err := resources.AsYaml()
	require.NoError(t, err)
	objects := toUnstructured(t, testkit.Parse(t, string(manifests)))
	require.NoError(t, normalize.UnstructuredList(objects))
	return objects
}

// reconcile applies, prunes and checks health, in that order. It stops where alive says no.
func (k *kustomization) reconcile(t *testing.T, source string, timeout time.Duration, alive func() bool) error {
	t.Helper()
	options := polling.Options{ClusterReaderFactory: engine.ClusterReaderFactoryFunc(clusterreader.NewDirectClusterReader)}
	if len(k.spec.HealthCheckExprs) > 0 {
		reader, err := cel.NewStatusReader(k.spec.HealthCheckExprs)
		require.NoError(t, err)
		options.CustomStatusReaders = []engine.StatusReader{reader(k.RESTMapper())}
	}
	manager := ssa.NewResourceManager(k.cluster, polling.NewStatusPoller(k.cluster, k.RESTMapper(), options), ssa.Owner{Field: "kustomize-controller", Group: "kustomize.toolkit.fluxcd.io"})
	k.setStatus(t, "Unknown")
	objects := k.build(t, source)
	manager.SetOwnerLabels(objects, k.object.GetName(), k.object.GetNamespace())
	changes, err := manager.ApplyAllStaged(t.Context(), objects, ssa.DefaultApplyOptions())
	require.NoError(t, err)
	stale := slices.DeleteFunc(slices.Clone(k.inventory), func(old *unstructured.Unstructured) bool {
		return slices.ContainsFunc(objects, func(u *unstructured.Unstructured) bool { return inventoryID(u) == inventoryID(old) })
	})
	// After a kill here, the next run prunes what this one did not get to.
	if k.inventory = slices.Concat(stale, objects); !alive() {
		return nil
	}
	if k.spec.Prune {
		_, err := manager.DeleteAll(t.Context(), stale, ssa.DeleteOptions{
			PropagationPolicy: metav1.DeletePropagationBackground, Inclusions: manager.GetOwnerLabels(k.object.GetName(), k.object.GetNamespace()),
			Exclusions: map[string]string{"kustomize.toolkit.fluxcd.io/prune": "disabled"},
		})
		require.NoError(t, err)
	}
	k.inventory = objects
	if k.setStatus(t, "Unknown"); !alive() {
		return nil
	}
	if k.spec.Wait {
		if err := manager.WaitForSet(changes.ToObjMetadataSet(), ssa.WaitOptions{Interval: 50 * time.Millisecond, Timeout: timeout, FailFast: true}); err != nil {
			k.setStatus(t, "False")
			return err
		}
	}
	k.setStatus(t, "True")
	return nil
}

func always() bool { return true }

func TestRolloutWithFlux(t *testing.T) {
	s := newShop(t)
	build, serve := s.installKustomizations(t, s.namespace)
	releaseHistory(t, s, func(t *testing.T, steps int) (bool, error) {
		s.Run(t, "fission-krm", "render", "--deployer", "flux", "-o", "out")
		taken := 0
		alive := func() bool { taken++; return steps == 0 || taken < steps }
		if err := build.reconcile(t, s.Dir, time.Minute, alive); err != nil || !alive() {
			return false, err
		}
		err := serve.reconcile(t, s.Dir, time.Minute, alive)
		return alive(), err
	})
}

func TestFluxTakeover(t *testing.T) {
	s := newShop(t)
	s.Run(t, "fission-krm", "render", "-o", "out")
	build, serve := s.installKustomizations(t, s.namespace, "--serve-name", "existing")
	existing := *serve // one Kustomization for everything, with no annotation to protect anything
	existing.spec.Path = "out"
	require.NoError(t, existing.reconcile(t, s.Dir, time.Minute, always))
	uids := func() (all []string) {
		for _, o := range s.live(t) {
			all = append(all, field(o, "metadata.uid"))
		}
		return all
	}
	before := uids()

	s.Run(t, "fission-krm", "render", "--deployer", "flux", "-o", "out")
	serve.inventory = existing.inventory
	require.NoError(t, build.reconcile(t, s.Dir, time.Minute, always))
	require.NoError(t, serve.reconcile(t, s.Dir, time.Minute, always))
	assert.Equal(t, before, uids(), "nothing is pruned or recreated")
}

func TestFluxHealthExpressions(t *testing.T) {
	c := startCluster(t)
	build, _ := c.installKustomizations(t, c.namespace(t))
	evaluator, err := cel.NewStatusEvaluator(&build.spec.HealthCheckExprs[0].HealthCheckExpressions)
	require.NoError(t, err)
	for text, want := range map[string]status.Status{
		"{}": status.InProgressStatus, "{buildstatus: ''}": status.InProgressStatus, "{buildstatus: pending}": status.InProgressStatus, "{buildstatus: running}": status.InProgressStatus,
		"{buildstatus: succeeded}": status.CurrentStatus, "{buildstatus: none}": status.CurrentStatus, "{buildstatus: failed}": status.FailedStatus,
	} {
		result, err := evaluator.Evaluate(t.Context(), toUnstructured(t, testkit.Parse(t, "{apiVersion: fission.io/v1, kind: Package, status: "+text+"}"))[0])
		require.NoError(t, err)
		assert.Equal(t, want, result.Status, text)
	}

	// No builder runs in this namespace, so the Package has no status at all. Flux must neither pass nor fail it.
	dir := testkit.Repo(t, files{"fission.yaml": testkit.Config(shopHead), "orders/main.py": "v1"})
	in{Dir: dir}.Run(t, "fission-krm", "render", "--deployer", "flux", "-o", "out")
	require.ErrorContains(t, build.reconcile(t, dir, 2*time.Second, always), "timeout waiting for: [Package/")
	c.runFission(t, build.object.GetNamespace())
	require.NoError(t, build.reconcile(t, dir, time.Minute, always))
}

func TestFluxPullsAndBuildsOurArtifact(t *testing.T) {
	c, host := startCluster(t), startRegistry(t)
	dir := filepath.Join(testkit.Examples(t), "flux-oci")
	testkit.Write(t, dir, files{"fission.yaml": strings.Replace(testkit.Read(t, dir)["fission.yaml"], "GREETING: Hello", "GREETING: '${HOME}'", 1)})
	project := in{Dir: dir, Env: []string{dockerLogin(t, host, password)}}
	in{Dir: dir + "/../.."}.Run(t, "sh", "-c", "git init -q -b main && git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m test && git remote add origin https://ci:hunter2@git.example.com/shop.git")
	url := "oci://" + host + "/shop/manifests:main"
	pushed := project.Run(t, "fission-krm", "push", url)
	assert.Equal(t, pushed, project.Run(t, "fission-krm", "push", url), "the same input gives the same digest")

	ref, err := name.NewDigest(strings.TrimPrefix(strings.TrimSpace(pushed), "oci://"))
	require.NoError(t, err)
	image, err := remote.Image(ref, remote.WithAuth(&authn.Basic{Username: user, Password: password}))
	require.NoError(t, err)
	manifest, err := image.Manifest()
	require.NoError(t, err)
	assert.EqualValues(t, "application/vnd.cncf.flux.config.v1+json", manifest.Config.MediaType)
	assert.EqualValues(t, "application/vnd.cncf.flux.content.v1.tar+gzip", manifest.Layers[0].MediaType)
	assert.Equal(t, "https://git.example.com/shop.git", manifest.Annotations["org.opencontainers.image.source"])
	assert.Regexp(t, "^main@sha1:[0-9a-f]{40}$", manifest.Annotations["org.opencontainers.image.revision"])

	pulled := in{Dir: t.TempDir(), Env: project.Env}
	pulled.Run(t, "flux", "pull", "artifact", url, "--output", ".")
	project.Run(t, "fission-krm", "render", "-o", pulled.Dir, "--check")

	assert.Equal(t, "no changes\n", project.Run(t, "fission-krm", "diff", "--against", url))
	testkit.Write(t, dir, files{"src/hello/new.py": "pass\n"})
	assert.Contains(t, project.Try(t, "fission-krm", "diff", "--against", url).Stdout, "+pass")

	namespace := c.namespace(t)
	printed := project.Run(t, "fission-krm", "flux", "--name", "shop", "--url", url, "-n", namespace, "--target-namespace", "moved", "--secret-ref", "registry", "--insecure")
	c.apply(t, printed)
	var all testkit.Objects
	for i, stage := range []string{"build", "serve"} {
		k := fission.RNodes(testkit.Parse(t, printed))[i+1].MustString() + "  postBuild: {substitute: {HOME: eaten}}\n"
		file := filepath.Join(testkit.Repo(t, files{"k.yaml": k}), "k.yaml")
		objects := testkit.Parse(t, pulled.Run(t, "flux", "build", "kustomization", "shop-"+stage, "-n", namespace, "--path", stage, "--kustomization-file", file, "--dry-run"))
		assert.Len(t, objects.OfKind(fission.Package), 1-i)
		assert.Len(t, objects.OfKind(fission.Function), i)
		all = append(all, objects...)
	}
	assert.Equal(t, "${HOME}", all.Variables(t, "hello")["GREETING"])
	for _, o := range all {
		for _, link := range o.Links() {
			assert.Contains(t, all.Names(), string(link.To)+"/"+link.Name())
			assert.True(t, !link.HasNamespace || link.Namespace() == "moved", "targetNamespace reaches %s of %s", link.Field, o)
		}
	}
}
