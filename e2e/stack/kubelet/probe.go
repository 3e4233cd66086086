package kubelet

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }

// probeReadiness keeps the container's readiness up to date while it runs. Until the
// container is ready it asks every second, whatever the probe's period.
func (c *container) probeReadiness(running context.Context) {
	probe := c.spec.ReadinessProbe
	if probe == nil {
		return
	}
	ready, failures := false, int32(0)
	for wait := probe.InitialDelaySeconds; pause(running, seconds(wait)); {
		failures++
		if c.answers(running, probe) {
			failures = 0
		}
		now := failures == 0 || ready && failures < probe.FailureThreshold
		if now != ready {
			ready = now
			c.pod.report(context.WithoutCancel(running), func() { c.status.Ready = now })
		}
		wait = 1
		if ready {
			wait = probe.PeriodSeconds
		}
	}
}

// failsLiveness returns true once the liveness probe has failed too often in a row, and false when the context ends.
func (c *container) failsLiveness(running context.Context) bool {
	probe := c.spec.LivenessProbe
	if probe == nil {
		<-running.Done()
		return false
	}
	failures := int32(0)
	for wait := probe.InitialDelaySeconds; pause(running, seconds(wait)); wait = probe.PeriodSeconds {
		failures++
		if c.answers(running, probe) {
			failures = 0
		}
		if failures >= probe.FailureThreshold {
			return running.Err() == nil
		}
	}
	return false
}

// probeTransport is like a kubelet's: it keeps no connection, and verifies no certificate.
var probeTransport = &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}

// answers tries an HTTP or a TCP probe. Any other kind fails.
func (c *container) answers(ctx context.Context, probe *corev1.Probe) bool {
	ctx, cancel := context.WithTimeout(ctx, seconds(probe.TimeoutSeconds))
	defer cancel()
	switch {
	case probe.TCPSocket != nil:
		connection, err := new(net.Dialer).DialContext(ctx, "tcp", c.address(probe.TCPSocket.Port))
		return err == nil && connection.Close() == nil
	case probe.HTTPGet != nil:
		url := strings.ToLower(string(probe.HTTPGet.Scheme)) + "://" + c.address(probe.HTTPGet.Port) +
			probe.HTTPGet.Path
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return false
		}
		response, err := probeTransport.RoundTrip(request)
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
