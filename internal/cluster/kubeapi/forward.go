package kubeapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/support/parallel"
)

// Backends is a Service, with the pods behind it.
type Backends struct {
	Service corev1.Service
	// Pods are those that run, ready or not.
	Pods []corev1.Pod
}

// ReadBackends looks a Service up, by namespace/name.
func (c *Client) ReadBackends(ctx context.Context, service string) (found Backends, err error) {
	namespace, name, _ := strings.Cut(service, "/")
	found.Service, err = GetAs[corev1.Service](ctx, c, fission.ID{Kind: kube.Service, Namespace: namespace, Name: name})
	if err != nil {
		return found, err
	}
	if len(found.Service.Spec.Selector) == 0 {
		return found, fmt.Errorf("the Service %s selects no pods", service)
	}
	pods, err := c.Pods(ctx, namespace, labels.Set(found.Service.Spec.Selector).String())
	found.Pods = slices.DeleteFunc(pods, func(p corev1.Pod) bool { return p.Status.PodIP == "" })
	return found, err
}

// target returns a ready pod, and its port for a port of the Service.
func (b Backends) target(servicePort int) (corev1.Pod, int, error) {
	pod := slices.IndexFunc(b.Pods, kube.IsReady)
	port := slices.IndexFunc(b.Service.Spec.Ports, func(p corev1.ServicePort) bool {
		return int(p.Port) == servicePort
	})
	if pod < 0 || port < 0 {
		return corev1.Pod{}, 0, fmt.Errorf("the Service %s/%s has no ready pod for its port %d", b.Service.Namespace,
			b.Service.Name, servicePort)
	}
	target := b.Service.Spec.Ports[port].TargetPort
	for _, container := range b.Pods[pod].Spec.Containers {
		for _, named := range container.Ports {
			if named.Name != "" && named.Name == target.StrVal {
				return b.Pods[pod], int(named.ContainerPort), nil
			}
		}
	}
	return b.Pods[pod], cmp.Or(int(target.IntVal), servicePort), nil
}

// ServiceTransport sends every request to a port of a Service, through port-forwards. Unlike the API server's proxy,
// those work wherever the control plane cannot reach pods, as on EKS.
func (c *Client) ServiceTransport(service string, port int) *http.Transport {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		backends, err := c.ReadBackends(ctx, service)
		if err != nil {
			return nil, err
		}
		pod, podPort, err := backends.target(port)
		if err != nil {
			return nil, err
		}
		return c.DialPod(ctx, pod, podPort)
	}
	return &http.Transport{DialContext: dial, MaxIdleConnsPerHost: 64, IdleConnTimeout: 30 * time.Second}
}

// DialPod connects to a port of a pod, through a port-forward of its own.
func (c *Client) DialPod(ctx context.Context, p corev1.Pod, port int) (net.Conn, error) {
	conn, err := parallel.Abandon(ctx, func() (net.Conn, error) { return c.forward(p, port) })
	if err != nil {
		return nil, fmt.Errorf("a port-forward to %s: %w", kube.PodID(p), err)
	}
	return conn, nil
}

func (c *Client) forward(p corev1.Pod, port int) (net.Conn, error) {
	tunnel, err := c.openTunnel(p)
	if err != nil {
		return nil, err
	}
	headers := http.Header{}
	headers.Set(corev1.PortHeader, strconv.Itoa(port))
	headers.Set(corev1.PortForwardRequestIDHeader, "0")
	var data httpstream.Stream
	for _, purpose := range []string{corev1.StreamTypeError, corev1.StreamTypeData} { // the kubelet waits for both
		headers.Set(corev1.StreamType, purpose)
		data, err = tunnel.CreateStream(headers)
		if err != nil {
			return nil, errors.Join(err, tunnel.Close())
		}
	}
	ours, theirs := net.Pipe()
	relay := func(to io.Writer, from io.Reader) {
		_, _ = io.Copy(to, from) // the reader of ours sees that the connection has ended
		_, _ = theirs.Close(), tunnel.Close()
	}
	go relay(data, theirs)
	go relay(theirs, data)
	return ours, nil
}

// openTunnel does as kubectl does: a WebSocket, or SPDY where the server or a proxy has none.
func (c *Client) openTunnel(p corev1.Pod) (httpstream.Connection, error) {
	address := c.rest.Post().AbsPath("/api/v1/namespaces", p.Namespace, "pods", p.Name, "portforward").URL()
	address.RawQuery = ""
	transport, upgrader, err := spdy.RoundTripperFor(c.config)
	if err != nil {
		return nil, err
	}
	webSocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(address, c.config)
	if err != nil {
		return nil, err
	}
	plain := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, address)
	tunnel, _, err := portforward.NewFallbackDialerForStreaming(webSocket, plain, func(error) bool { return true }).
		Dial(portforward.PortForwardProtocolV1Name)
	return tunnel, err
}
