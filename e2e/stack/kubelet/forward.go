package kubelet

import (
	"context"
	"io"
	"net"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

// forwardPorts answers the API server, for a port-forward.
func (c *Config) forwardPorts(w http.ResponseWriter, r *http.Request) {
	pod, err := c.Client.CoreV1().Pods(r.PathValue("namespace")).Get(r.Context(), r.PathValue("pod"),
		metav1.GetOptions{})
	if err != nil {
		http.Error(w, err.Error(), http.StatusNotFound)
		return
	}
	if _, err := httpstream.Handshake(r, w, []string{"portforward.k8s.io"}); err != nil {
		return
	}
	upgrader := spdy.NewResponseUpgrader()
	tunnel := upgrader.UpgradeResponse(w, r, func(s httpstream.Stream, replied <-chan struct{}) error {
		go func() {
			<-replied
			defer s.Close()
			if s.Headers().Get(corev1.StreamType) == corev1.StreamTypeData {
				relay(r.Context(), s, net.JoinHostPort(pod.Status.PodIP, s.Headers().Get(corev1.PortHeader)))
			}
		}()
		return nil
	})
	if tunnel != nil {
		<-tunnel.CloseChan()
	}
}

func relay(ctx context.Context, stream httpstream.Stream, address string) {
	conn, err := (&net.Dialer{Timeout: 5 * time.Second}).DialContext(ctx, "tcp", address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(conn, stream)
		_ = conn.Close()
	}()
	_, _ = io.Copy(stream, conn)
}
