package stack

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// kubectl runs kubectl as the installer.
func (c *Cluster) kubectl(ctx context.Context, stdin []byte, args ...string) error {
	_, err := output(ctx, stdin, "kubectl", append([]string{"--kubeconfig=" + c.kubeconfigOf("installer")}, args...)...)
	return err
}

func (c *Cluster) apply(ctx context.Context, stdin []byte, args ...string) error {
	return c.kubectl(ctx, stdin, append([]string{"apply", "--server-side", "--force-conflicts", "--validate=false"},
		args...)...)
}

// moduleDir returns the source of a module that one of the modules under e2e/tools requires.
func moduleDir(ctx context.Context, tools, module string) (string, error) {
	dir, err := output(ctx, nil, "go", "-C", checkout("e2e/tools", tools), "list", "-m", "-f", "{{.Dir}}", module)
	return string(bytes.TrimSpace(dir)), err
}

func namespaces(names ...string) (manifests []byte) {
	for _, name := range names {
		manifests = fmt.Appendf(manifests, "---\napiVersion: v1\nkind: Namespace\nmetadata: {name: %s}\n", name)
	}
	return manifests
}

// installFlux installs what the Flux CLI does, with the CRDs that go with the controllers' version.
func (c *Cluster) installFlux(ctx context.Context) error {
	manifests, err := output(ctx, nil, "flux", "install", "--export",
		"--components=source-controller,kustomize-controller")
	if err != nil {
		return err
	}
	gate, err := os.ReadFile(checkout("deploy/flux/external-artifact.yaml"))
	err = errors.Join(err, c.writeFile("flux/flux.yaml", manifests), c.writeFile("flux/external-artifact.yaml", gate),
		c.writeFile("flux/kustomization.yaml", []byte(fluxKustomization)))
	if err := cmp.Or(err, c.apply(ctx, nil, "-k", filepath.Join(c.scratch, "flux"))); err != nil {
		return err
	}
	for _, controller := range []string{"source-controller", "kustomize-controller"} {
		source, err := moduleDir(ctx, "fission-flux", "github.com/fluxcd/"+controller)
		if err != nil {
			return err
		}
		if err := c.apply(ctx, nil, "-f", source+"/config/crd/bases"); err != nil {
			return err
		}
	}
	return c.installController(ctx)
}

// fluxKustomization has the patch that docs/flux.md gives. It also gives Flux a worker for each test: with its own
// four, a test would wait for the builds of other tests.
const fluxKustomization = `
resources: [flux.yaml]
patches:
- {path: external-artifact.yaml, target: {kind: Deployment, name: kustomize-controller}}
- patch: '- {op: add, path: /spec/template/spec/containers/0/args/-, value: --concurrent=32}'
  target: {kind: Deployment, name: kustomize-controller}
`

// storeVolume is what a provisioner would make for the store's claim.
const storeVolume = `
apiVersion: v1
kind: PersistentVolume
metadata: {name: store}
spec: {capacity: {storage: 10Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /unused}}
`

// installController installs our controller and the store, as they are shipped.
func (c *Cluster) installController(ctx context.Context) error {
	err := errors.Join(c.apply(ctx, []byte(storeVolume), "-f", "-"), c.routeEvents(ctx),
		c.kubectl(ctx, nil, "apply", "-k", checkout("deploy/controller")))
	if err != nil {
		return err
	}
	return errors.Join(c.waitForWorkloads(ctx, "flux-system"), c.waitForWorkloads(ctx, "fission-krm"),
		c.waitForWorkloads(ctx, "fission-krm-system"))
}

// argoCDKustomization is what docs/argocd.md tells users to write, less the parts that the tests do not use.
const argoCDKustomization = `
namespace: argocd
resources: [core-install.yaml]
components: [component]
replicas: [{name: argocd-applicationset-controller, count: 0}]
patches:
- patch: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: argocd-repo-server}
    spec: {template: {spec: {containers: [{name: argocd-repo-server,
      env: [{name: ARGOCD_GPG_ENABLED, value: "false"}]}]}}}
- patch: |
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: argocd-cm}
    data: # or it would spend a quarter of a core on following every test's pods
      resource.inclusions: |
        - {apiGroups: [fission.io, fission-krm.dev, batch, rbac.authorization.k8s.io], kinds: ["*"], clusters: ["*"]}
        - {apiGroups: [""], kinds: [Secret, ConfigMap, ServiceAccount, Namespace], clusters: ["*"]}
`

// argoCDProject is the project that Argo CD's API server would create.
const argoCDProject = `
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata: {name: default, namespace: argocd}
spec:
  sourceRepos: ["*"]
  destinations: [{server: "*", namespace: "*"}]
  clusterResourceWhitelist: [{group: "*", kind: "*"}]
`

func (c *Cluster) installArgoCD(ctx context.Context) error {
	source, err := moduleDir(ctx, "argocd", "github.com/argoproj/argo-cd/v3")
	if err != nil {
		return err
	}
	manifests, err := os.ReadFile(source + "/manifests/core-install.yaml")
	dir := filepath.Join(c.scratch, "argocd")
	err = errors.Join(err,
		c.writeFile("argocd/core-install.yaml", manifests),
		c.writeFile("argocd/kustomization.yaml", []byte(argoCDKustomization)),
		os.CopyFS(dir+"/component", os.DirFS(checkout("deploy/argocd"))),
		c.apply(ctx, namespaces("argocd"), "-f", "-"))
	if err != nil {
		return err
	}
	if err := c.apply(ctx, nil, "-k", dir); err != nil {
		return err
	}
	if err := c.waitForWorkloads(ctx, "argocd"); err != nil {
		return err
	}
	return c.apply(ctx, []byte(argoCDProject), "-f", "-")
}

// waitForWorkloads waits until each Deployment and StatefulSet in a namespace has all its Pods ready.
func (c *Cluster) waitForWorkloads(ctx context.Context, namespace string) error {
	return until(ctx, "the Pods in "+namespace, func() error {
		deployments, err := c.Client.AppsV1().Deployments(namespace).List(ctx, metav1.ListOptions{})
		for _, d := range deployments.Items {
			if d.Status.ReadyReplicas < *d.Spec.Replicas {
				return fmt.Errorf("%s is not ready", d.Name)
			}
		}
		sets, setsErr := c.Client.AppsV1().StatefulSets(namespace).List(ctx, metav1.ListOptions{})
		for _, s := range sets.Items {
			if s.Status.ReadyReplicas < *s.Spec.Replicas {
				return fmt.Errorf("%s is not ready", s.Name)
			}
		}
		return errors.Join(err, setsErr)
	})
}
