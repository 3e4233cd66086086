package kubelet

import (
	"bytes"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"k8s.io/client-go/util/cert"
)

const logPort = 10250

func (c *Config) logPath(namespace, pod, container string) string {
	return filepath.Join(c.LogDir, namespace+"_"+pod+"_"+container+".log")
}

// serveLogs answers the API server, for `kubectl logs`. A log holds every run of its container, and is not followed.
func (c *Config) serveLogs(ctx context.Context) error {
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey(NodeName, nil, nil)
	if err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", netip.AddrPortFrom(c.Network.Node(), logPort).String())
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
		log, err := os.ReadFile(c.logPath(r.PathValue("namespace"), r.PathValue("pod"), r.PathValue("container")))
		if err != nil {
			http.Error(w, "the container has not started", http.StatusBadRequest)
			return
		}
		lines := slices.Collect(bytes.Lines(log))
		if tail, err := strconv.Atoi(r.FormValue("tailLines")); err == nil {
			lines = lines[max(0, len(lines)-tail):]
		}
		_, _ = w.Write(bytes.Join(lines, nil))
	})
	go func() {
		c.Log.Print(http.Serve(tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{pair}}), mux))
	}()
	return nil
}
