package stack

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// Platform is the namespace of a second Fission, which is set up as those with queues are: its internalAuth is off.
	// Its router wants a token, and one lasts for tokenSeconds: a little longer than the engine's own.
	Platform     = "platform"
	tokenSeconds = 22
)

// Chart renders Fission's chart for a namespace, with its defaults wherever they can work here.
func Chart(ctx context.Context, namespace string, flags ...string) ([]byte, error) {
	source, err := moduleDir(ctx, "fission-flux", "github.com/fission/fission")
	if err != nil {
		return nil, err
	}
	return output(ctx, nil, "helm", append([]string{
		"template", namespace, source + "/charts/fission-all", "--namespace=" + namespace, "--kube-version=1.34.0",
		"--set=analytics=false,persistence.enabled=false,routerServiceType=ClusterIP",
		"--set=executor.enableOCIImageVolume=false", // so the fetcher loads OCI archives, and not the kubelet
	}, flags...)...)
}

func (c *Cluster) installFission(ctx context.Context) (err error) {
	source, err := moduleDir(ctx, "fission-flux", "github.com/fission/fission")
	if err == nil {
		err = c.apply(ctx, nil, "-k", source+"/crds/v1")
	}
	if err != nil {
		return err
	}
	var platform errgroup.Group
	if c.PlatformNamespaces != nil {
		platform.Go(func() error { return c.installPlatform(ctx) })
	}
	chart, err := Chart(ctx, "fission", "--no-hooks",
		fmt.Sprint("--set=mqt_keda.enabled=", c.PlatformNamespaces != nil),
		"--set=additionalFissionNamespaces={"+strings.Join(c.Namespaces, ",")+"}")
	if err == nil {
		c.Router, err = c.installChart(ctx, chart, "fission", c.Namespaces)
	}
	if err := errors.Join(err, platform.Wait()); err != nil {
		return err
	}
	environment := "apiVersion: fission.io/v1\nkind: Environment\nmetadata: {name: e}\nspec: {version: 3, " +
		"runtime: {image: i}}"
	return until(ctx, "Fission's webhook, which has no probe", func() error {
		return c.apply(ctx, []byte(environment), "--dry-run=server", "-f", "-")
	})
}

// installPlatform leaves out the webhook, of which a cluster has one.
func (c *Cluster) installPlatform(ctx context.Context) (err error) {
	flags := []string{
		"--set=defaultNamespace=" + c.PlatformNamespaces[0],
		"--set=additionalFissionNamespaces={" + strings.Join(c.PlatformNamespaces[1:], ",") + "}",
		"--set=internalAuth.enabled=false,authentication.enabled=true",
		fmt.Sprint("--set=authentication.jwtExpiryTime=", tokenSeconds),
	}
	chart, err := Chart(ctx, Platform, append(flags, "--no-hooks")...)
	// The Secret is a hook.
	password, passwordErr := Chart(ctx, Platform, append(flags, "--show-only=templates/router/secret.yaml")...)
	if err := errors.Join(err, passwordErr); err != nil {
		return err
	}
	for document := range bytes.SplitSeq(chart, []byte("\n---\n")) {
		if !bytes.Contains(document, []byte("templates/webhook-server/")) &&
			!bytes.Contains(document, []byte("WebhookConfiguration")) {
			password = fmt.Appendf(password, "\n---\n%s", document)
		}
	}
	c.PlatformRouter, err = c.installChart(ctx, password, Platform, c.PlatformNamespaces)
	return err
}

// installChart returns the address of its router.
func (c *Cluster) installChart(ctx context.Context, chart []byte, namespace string, watched []string) (string, error) {
	// With -n, kubectl would refuse the objects that name another namespace.
	kubeconfig := c.kubeconfigOf(namespace + "-installer")
	err := errors.Join(
		WriteKubeconfig(kubeconfig, c.configFor("installer"), namespace),
		c.apply(ctx, namespaces(append([]string{namespace}, watched...)...), "-f", "-"),
	)
	if err == nil {
		err = c.apply(ctx, chart, "--kubeconfig="+kubeconfig, "-f", "-")
	}
	if err == nil {
		err = c.waitForWorkloads(ctx, namespace)
	}
	if err != nil {
		return "", err
	}
	router, err := c.Client.CoreV1().Services(namespace).Get(ctx, "router", metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	return net.JoinHostPort(router.Spec.ClusterIP, "80"), nil
}
