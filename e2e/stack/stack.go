// Package stack starts a whole cluster made of processes, for `make stack` and `make demo`.
//
// Kubernetes' control plane, kube-proxy and CoreDNS run beside a kubelet of our own. Fission,
// Flux and Argo CD are installed from their own manifests, and run as Pods under their own RBAC.
// All of it lives in a sandbox that has no route to the outside: see RunInSandbox.
package stack

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/fission-krm/fission-krm/e2e/stack/kubelet"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

var (
	podAddresses     = netip.MustParsePrefix("10.244.0.0/16")
	serviceAddresses = netip.MustParsePrefix("10.96.0.0/16")

	checkout = testkit.Checkout
	// programs is where `make stack-tools` puts what it builds.
	programs = checkout("bin/stack")
)

// Options adjust Start.
type Options struct {
	// Namespaces are created, and Fission watches them as well as default.
	Namespaces []string
	// PlatformNamespaces, if there are any, are watched by the Fission in Platform. KEDA and Redis come with that.
	PlatformNamespaces []string
	// LogDir is emptied, and gets the log of every program and container. It outlasts the cluster.
	LogDir string
}

// Cluster is a running cluster. It ends with the sandbox.
type Cluster struct {
	Options
	// Config and Client are those of an administrator.
	Config *rest.Config
	Client kubernetes.Interface
	// Router is the address of Fission's router, and PlatformRouter that of the other's.
	Router, PlatformRouter string

	events  eventLog
	scratch string
	node    netip.Addr
	// authority is the certificate of the API server.
	authority []byte
	// tokens holds the token of each client of the API server that is not a Pod.
	tokens map[string]string
}

// Missing returns why no cluster can be started here, or nil.
func Missing() error {
	if os.Geteuid() != 0 {
		return errors.New("the cluster needs root, for its namespaces")
	}
	for _, program := range []string{
		"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "etcd", "coredns", "kubectl",
		"helm", "flux", "redis-server", "nft", "docker-registry", "/usr/bin/git", "/usr/bin/python3",
		"/usr/bin/node", "/usr/bin/npm", "curl",
		programs + "/fission-bundle", programs + "/argocd", checkout("bin/image/usr/local/bin/fission-krm-controller"),
	} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%s is not installed; `make stack` installs it", program)
		}
	}
	return nil
}

// Start starts a cluster, and returns when everything in it is ready.
func Start(ctx context.Context, options Options) (_ *Cluster, err error) {
	c := &Cluster{Options: options}
	if c.scratch, err = furnishSandbox(); err != nil {
		return nil, err
	}
	if err := errors.Join(os.RemoveAll(c.LogDir), os.MkdirAll(c.LogDir, 0o755)); err != nil {
		return nil, err
	}
	network, err := kubelet.NewNetwork(podAddresses, serviceAddresses)
	if err != nil {
		return nil, err
	}
	c.node = network.Node()
	if err := c.startControlPlane(ctx); err != nil {
		return nil, fmt.Errorf("%w; the logs are in %s", err, c.LogDir)
	}
	if err := c.startKubelet(ctx, network); err != nil {
		return nil, err
	}
	var group errgroup.Group
	for _, start := range []func(context.Context) error{
		c.installFission, c.installFlux, c.installArgoCD, c.installKEDA, c.startServers,
	} {
		group.Go(func() error { return start(ctx) })
	}
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("%w; the logs are in %s", err, c.LogDir)
	}
	return c, nil
}

func (c *Cluster) startKubelet(ctx context.Context, network *kubelet.Network) error {
	logFile, err := os.Create(filepath.Join(c.LogDir, "kubelet.log"))
	if err != nil {
		return err
	}
	images, err := c.images()
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(c.configFor("kubelet"))
	if err != nil {
		return err
	}
	return kubelet.Start(ctx, kubelet.Config{
		Client: client, Network: network, APIServer: netip.AddrPortFrom(serviceAddresses.Addr().Next(), 443),
		Images: images, GoesFirst: carriesRequests, Dir: filepath.Join(c.scratch, "pods"), LogDir: c.LogDir,
		Log: log.New(logFile, "", log.Ltime|log.Lmicroseconds),
	})
}

// carriesRequests reports whether a Pod is on a request's way. In a real cluster such Pods do not share two cores
// with the control plane, the deployers and a dozen tests, and the router gives a pod only 50 ms to accept a
// connection.
func carriesRequests(pod *corev1.Pod) bool {
	return pod.Labels["svc"] == "router" || pod.Labels["executorType"] != ""
}
