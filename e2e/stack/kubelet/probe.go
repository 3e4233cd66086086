package kubelet

import (
	"context"
	"net"
	"net/http"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// probe keeps the container's readiness up to date while it runs. Until the
// container is ready it asks every second, whatever the probe's period.
func (c *container) probe(running context.Context) {
	probe := c.spec.ReadinessProbe
	if probe == nil {
		return
	}
	ready, failures := false, int32(0)
	for wait := probe.InitialDelaySeconds; pause(running, time.Duration(wait)*time.Second); {
		if failures++; c.answers(running, probe) {
			failures = 0
		}
		if now := failures == 0 || ready && failures < probe.FailureThreshold; now != ready {
			ready = now
			c.pod.report(context.WithoutCancel(running), func() { c.status.Ready = now })
		}
		if wait = 1; ready {
			wait = probe.PeriodSeconds
		}
	}
}

// answers tries an HTTP or a TCP probe. Any other kind fails.
func (c *container) answers(ctx context.Context, probe *corev1.Probe) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(probe.TimeoutSeconds)*time.Second)
	defer cancel()
	switch {
	case probe.TCPSocket != nil:
		connection, err := new(net.Dialer).DialContext(ctx, "tcp", c.address(probe.TCPSocket.Port))
		return err == nil && connection.Close() == nil
	case probe.HTTPGet != nil:
		url := "http://" + c.address(probe.HTTPGet.Port) + probe.HTTPGet.Path
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return false
		}
		request.Close = true
		response, err := http.DefaultTransport.RoundTrip(request)
		return err == nil && response.Body.Close() == nil && response.StatusCode < http.StatusBadRequest
	}
	return false
}

func (c *container) address(port intstr.IntOrString) string {
	number := port.IntValue()
	for _, named := range c.spec.Ports {
		if port.Type == intstr.String && named.Name == port.StrVal {
			number = int(named.ContainerPort)
		}
	}
	return net.JoinHostPort(c.pod.network.address.String(), strconv.Itoa(number))
}
