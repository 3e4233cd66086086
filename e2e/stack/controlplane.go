package stack

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/fission-krm/fission-krm/e2e/stack/kubelet"
)

// APIServer returns the API server's address. Its certificate is also valid for loopback.
func (c *Cluster) APIServer() string { return net.JoinHostPort(c.node.String(), "6443") }

func (c *Cluster) startControlPlane(ctx context.Context) (err error) {
	if err := c.writeCredentials(); err != nil {
		return err
	}
	err = errors.Join(
		c.daemon(ctx, "etcd", "--data-dir=etcd", "--log-level=warn", "--unsafe-no-fsync",
			"--listen-client-urls=http://127.0.0.1:2379",
			"--advertise-client-urls=http://127.0.0.1:2379"),
		c.daemon(ctx, "kube-apiserver", "--etcd-servers=http://127.0.0.1:2379",
			"--advertise-address="+c.node.String(), "--service-cluster-ip-range="+serviceAddresses.String(),
			"--tls-cert-file=server.crt", "--tls-private-key-file=server.key",
			"--token-auth-file=tokens.csv", "--authorization-mode=RBAC",
			"--service-account-issuer=https://kubernetes.default.svc",
			"--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key",
			"--kubelet-preferred-address-types=InternalIP", "--enable-priority-and-fairness=false",
			"--disable-admission-plugins=TaintNodesByCondition"), // the kubelet sends no heartbeats
	)
	if err != nil {
		return err
	}
	c.Config = c.configFor("admin")
	if c.Client, err = kubernetes.NewForConfig(c.Config); err != nil {
		return err
	}
	err = until(ctx, "the API server", func() error {
		return c.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
	if err != nil {
		return err
	}
	corefile := fmt.Sprintf(". {\n bind %s\n errors\n kubernetes cluster.local {\n  kubeconfig %s test\n }\n}\n",
		c.node, c.kubeconfigOf("coredns"))
	return errors.Join(
		c.daemon(ctx, "kube-controller-manager", "--kubeconfig="+c.kubeconfigOf("kube-controller-manager"),
			"--leader-elect=false", "--secure-port=0", "--controllers=*,-node-lifecycle-controller",
			"--kube-api-qps=200", "--kube-api-burst=400", "--flex-volume-plugin-dir=volume-plugins",
			"--service-account-private-key-file=accounts.key", "--root-ca-file=server.crt"),
		c.daemon(ctx, "kube-scheduler", "--kubeconfig="+c.kubeconfigOf("kube-scheduler"),
			"--leader-elect=false", "--secure-port=0"),
		// The zeros keep it from changing settings that the kernel shares with the host.
		c.daemon(ctx, "kube-proxy", "--kubeconfig="+c.kubeconfigOf("kube-proxy"),
			"--hostname-override="+kubelet.NodeName, "--proxy-mode=nftables", "--masquerade-all",
			"--conntrack-max-per-core=0", "--conntrack-tcp-timeout-established=0",
			"--conntrack-tcp-timeout-close-wait=0", "--oom-score-adj=0"),
		c.writeFile("Corefile", []byte(corefile)),
		c.daemon(ctx, "coredns", "-conf=Corefile"),
	)
}

// writeCredentials writes the API server's keys, and a kubeconfig for each of its clients.
func (c *Cluster) writeCredentials() error {
	addresses := []net.IP{c.node.AsSlice(), serviceAddresses.Addr().Next().AsSlice(), net.IPv4(127, 0, 0, 1)}
	serverCert, serverKey, err := cert.GenerateSelfSignedCertKey("kubernetes.default.svc", addresses, nil)
	if err != nil {
		return err
	}
	accountsKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	c.authority, c.tokens = serverCert, map[string]string{}
	var tokens []byte
	for _, client := range []string{
		"admin", "kubelet", "kube-controller-manager", "kube-scheduler", "kube-proxy", "coredns", "installer",
	} {
		c.tokens[client] = rand.Text()
		tokens = fmt.Appendf(tokens, "%s,%s,%[2]s,system:masters\n", c.tokens[client], client)
		err = errors.Join(err, WriteKubeconfig(c.kubeconfigOf(client), c.configFor(client), "default"))
	}
	return errors.Join(err, c.writeFile("server.crt", serverCert), c.writeFile("server.key", serverKey),
		c.writeFile("accounts.key", accountsKey), c.writeFile("tokens.csv", tokens))
}

func (c *Cluster) configFor(client string) *rest.Config {
	return &rest.Config{
		Host: "https://" + c.APIServer(), TLSClientConfig: rest.TLSClientConfig{CAData: c.authority},
		BearerToken: c.tokens[client], QPS: -1, WarningHandler: rest.NoWarnings{},
	}
}

func (c *Cluster) kubeconfigOf(client string) string {
	return filepath.Join(c.scratch, client+".kubeconfig")
}

// WriteKubeconfig writes a kubeconfig with two equal contexts: test, which is current, and prod.
func WriteKubeconfig(path string, config *rest.Config, namespace string) error {
	context := &clientcmdapi.Context{Cluster: "stack", AuthInfo: "user", Namespace: namespace}
	user := &clientcmdapi.AuthInfo{Token: config.BearerToken, Impersonate: config.Impersonate.UserName}
	data, err := clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{
			"stack": {Server: config.Host, CertificateAuthorityData: config.CAData},
		},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"user": user},
		Contexts:       map[string]*clientcmdapi.Context{"test": context, "prod": context},
		CurrentContext: "test",
	})
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}
