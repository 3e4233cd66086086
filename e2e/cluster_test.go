package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	fissionv1 "github.com/fission/fission/pkg/apis/core/v1"
	_ "github.com/fission/fission/pkg/mqtrigger/messageQueue/kafka" // registers itself with the webhook, as in Fission's binary
	fissionwebhook "github.com/fission/fission/pkg/webhook"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	admission "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/testkit"
	"github.com/fission-krm/fission-krm/pkg/fission"
)

// cluster is a real kube-apiserver and etcd, with Fission's CRDs and admission webhook, and Flux's CRDs.
type cluster struct {
	client.WithWatch
	env        *envtest.Environment
	namespaces atomic.Int32
}

var sharedCluster shared[cluster]

func startCluster(t *testing.T) *cluster {
	t.Helper()
	assets := os.Getenv("KUBEBUILDER_ASSETS")
	apiServer, etcd := filepath.Join(assets, "kube-apiserver"), filepath.Join(assets, "etcd")
	apiServer, etcd = testkit.Need(t, apiServer), testkit.Need(t, etcd)
	testkit.Need(t, "flux")
	return sharedCluster.get(t, func() *cluster {
		log.SetLogger(logr.Discard())
		fissionDir := strings.TrimSpace(in{}.Run(t, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/fission/fission"))
		fluxCRDs := filepath.Join(scratch, "flux.yaml")
		testkit.Write(t, scratch, files{"flux.yaml": in{}.Run(t, "flux", "install", "--export", "--components=source-controller,kustomize-controller")})
		env := &envtest.Environment{
			CRDDirectoryPaths: []string{filepath.Join(fissionDir, "crds/v1"), fluxCRDs, "testdata/application-crd.yaml"}, ErrorIfCRDPathMissing: true,
			ControlPlane:             envtest.ControlPlane{APIServer: &envtest.APIServer{Path: apiServer}, Etcd: &envtest.Etcd{Path: etcd}},
			WebhookInstallOptions:    webhookConfiguration(),
			ControlPlaneStartTimeout: 2 * time.Minute, UseExistingCluster: new(false),
		}
		env.CRDInstallOptions.MaxTime = time.Minute
		env.ControlPlane.APIServer.Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")
		config, err := env.Start()
		require.NoError(t, err)
		atExit(func() { _ = env.Stop() })
		types := runtime.NewScheme()
		require.NoError(t, scheme.AddToScheme(types))
		require.NoError(t, fissionv1.AddToScheme(types))
		startWebhook(t, env, types)
		config.WarningHandler, config.QPS = rest.NoWarnings{}, -1
		c, err := client.NewWithWatch(config, client.Options{Scheme: types})
		require.NoError(t, err)
		return &cluster{WithWatch: c, env: env}
	})
}

// webhookConfiguration registers the hooks that Fission's chart does.
func webhookConfiguration() envtest.WebhookInstallOptions {
	hook := func(verb, kind string) admission.ValidatingWebhook {
		return admission.ValidatingWebhook{
			Name: verb + kind + ".fission.io", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admission.SideEffectClassNone), FailurePolicy: new(admission.Fail),
			ClientConfig: admission.WebhookClientConfig{Service: &admission.ServiceReference{Path: new(verb + "-fission-io-v1-" + kind)}},
			Rules: []admission.RuleWithOperations{{
				Operations: []admission.OperationType{admission.Create, admission.Update},
				Rule:       admission.Rule{APIGroups: []string{"fission.io"}, APIVersions: []string{"v1"}, Resources: []string{kind + "s"}},
			}},
		}
	}
	validating := &admission.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "fission"}}
	for _, kind := range []string{"environment", "function", "package", "kuberneteswatchtrigger", "messagequeuetrigger"} {
		validating.Webhooks = append(validating.Webhooks, hook("validate", kind))
	}
	m := hook("mutate", "package")
	mutating := &admission.MutatingWebhookConfiguration{ObjectMeta: validating.ObjectMeta, Webhooks: []admission.MutatingWebhook{{
		Name: m.Name, AdmissionReviewVersions: m.AdmissionReviewVersions, SideEffects: m.SideEffects, FailurePolicy: m.FailurePolicy, ClientConfig: m.ClientConfig, Rules: m.Rules,
	}}}
	return envtest.WebhookInstallOptions{
		LocalServingHost:   "127.0.0.1",
		ValidatingWebhooks: []*admission.ValidatingWebhookConfiguration{validating}, MutatingWebhooks: []*admission.MutatingWebhookConfiguration{mutating},
	}
}

func startWebhook(t *testing.T, env *envtest.Environment, types *runtime.Scheme) {
	t.Helper()
	options := env.WebhookInstallOptions
	server := webhook.NewServer(webhook.Options{Host: options.LocalServingHost, Port: options.LocalServingPort, CertDir: options.LocalServingCertDir})
	mgr, err := manager.New(env.Config, manager.Options{Scheme: types, Metrics: metrics.Options{BindAddress: "0"}, WebhookServer: server})
	require.NoError(t, err)
	for _, hook := range []fissionwebhook.WebhookInjector{
		&fissionwebhook.Environment{}, &fissionwebhook.Package{}, &fissionwebhook.Function{}, &fissionwebhook.MessageQueueTrigger{}, &fissionwebhook.KubernetesWatchTrigger{},
	} {
		require.NoError(t, hook.SetupWebhookWithManager(mgr))
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(t.Context()))
	atExit(stop)
	go func() { _ = mgr.Start(ctx) }()
	require.Eventually(t, func() bool { return server.StartedChecker()(nil) == nil }, time.Minute, 50*time.Millisecond)
}

// namespace creates a new one.
func (c *cluster) namespace(t *testing.T) string {
	t.Helper()
	name := fmt.Sprint("test-", c.namespaces.Add(1))
	c.ensureNamespace(t, name)
	return name
}

func (c *cluster) ensureNamespace(t *testing.T, name string) {
	t.Helper()
	require.NoError(t, client.IgnoreAlreadyExists(c.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})))
}

// kubeconfig returns a variable for a kubeconfig with the contexts test, which is current, and prod.
func kubeconfig(t *testing.T, config *rest.Config, namespace string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	kubeContext := &clientcmdapi.Context{Cluster: "c", AuthInfo: "u", Namespace: namespace}
	require.NoError(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:  map[string]*clientcmdapi.Cluster{"c": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"u": {ClientCertificateData: config.CertData, ClientKeyData: config.KeyData, Impersonate: config.Impersonate.UserName}},
		Contexts:  map[string]*clientcmdapi.Context{"test": kubeContext, "prod": kubeContext}, CurrentContext: "test",
	}, path))
	return "KUBECONFIG=" + path
}

func toUnstructured(t *testing.T, objects testkit.Objects) (all []*unstructured.Unstructured) {
	t.Helper()
	for _, o := range objects {
		data, err := yaml.NewRNode(o.Node).MarshalJSON()
		require.NoError(t, err)
		u := &unstructured.Unstructured{}
		require.NoError(t, u.UnmarshalJSON(data))
		all = append(all, u)
	}
	return all
}

// tryApply is `kubectl apply --server-side --validate=strict`. It returns each object's resourceVersion.
func (c *cluster) tryApply(t *testing.T, manifests string, options ...client.PatchOption) (map[string]string, error) {
	t.Helper()
	versions := map[string]string{}
	for _, u := range toUnstructured(t, testkit.Parse(t, manifests)) {
		body, err := u.MarshalJSON()
		require.NoError(t, err)
		patch := client.RawPatch("application/apply-patch+yaml", body)
		if err := c.Patch(t.Context(), u, patch, append([]client.PatchOption{client.FieldOwner("kubectl"), client.FieldValidation("Strict")}, options...)...); err != nil {
			return nil, fmt.Errorf("%s %s: %w", u.GetKind(), u.GetName(), err)
		}
		versions[u.GetKind()+"/"+u.GetName()] = u.GetResourceVersion()
	}
	return versions, nil
}

func (c *cluster) apply(t *testing.T, manifests string, options ...client.PatchOption) map[string]string {
	t.Helper()
	versions, err := c.tryApply(t, manifests, options...)
	require.NoError(t, err)
	return versions
}

func listOf(kind fission.Kind) *unstructured.UnstructuredList {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(fissionv1.SchemeGroupVersion.WithKind(string(kind) + "List"))
	return list
}

// objects returns the Fission objects in a namespace.
func (c *cluster) objects(t *testing.T, namespace string) (objects testkit.Objects) {
	t.Helper()
	for _, kind := range fission.Kinds() {
		list := listOf(kind)
		require.NoError(t, c.List(t.Context(), list, client.InNamespace(namespace)))
		for _, u := range list.Items {
			n, err := yaml.FromMap(u.Object)
			require.NoError(t, err)
			objects = append(objects, fission.Object{Node: n.YNode()})
		}
	}
	return objects
}
