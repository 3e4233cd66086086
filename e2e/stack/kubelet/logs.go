package kubelet

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"k8s.io/client-go/util/cert"
)

const logPort = 10250

func (c *Config) logPath(namespace, pod, container string) string {
	return filepath.Join(c.LogDir, namespace+"_"+pod+"_"+container+".log")
}

// previousSuffix ends the name of the log of a container's run before the last.
const previousSuffix = ".previous"

// newLog starts the log of one run of a container.
func newLog(path string) (*os.File, error) {
	if err := os.Rename(path, path+previousSuffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return os.Create(path)
}

// serveLogs answers the API server, for `kubectl logs` and `kubectl port-forward`.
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
		path := c.logPath(r.PathValue("namespace"), r.PathValue("pod"), r.PathValue("container"))
		if r.FormValue("previous") == "true" {
			path += previousSuffix
		}
		log, err := os.ReadFile(path)
		if err != nil {
			http.Error(w, "the container has not started", http.StatusBadRequest)
			return
		}
		size, lines := len(log), slices.Collect(bytes.Lines(log))
		if tail, err := strconv.Atoi(r.FormValue("tailLines")); err == nil {
			lines = lines[max(0, len(lines)-tail):]
		}
		log = bytes.Join(lines, nil)
		if limit, err := strconv.Atoi(r.FormValue("limitBytes")); err == nil {
			log = log[:min(len(log), limit)]
		}
		_, _ = w.Write(log)
		if r.FormValue("follow") == "true" {
			follow(r.Context(), w, path, size)
		}
	})
	mux.HandleFunc("/portForward/{namespace}/{pod}", c.forwardPorts)
	go func() {
		c.Log.Print(http.Serve(tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{pair}}), mux))
	}()
	return nil
}

// follow sends what is added to a log, until the client goes.
func follow(ctx context.Context, w http.ResponseWriter, path string, from int) {
	log, err := os.Open(path)
	if err != nil {
		return
	}
	defer log.Close()
	_, err = log.Seek(int64(from), io.SeekStart)
	for ticks := time.Tick(100 * time.Millisecond); err == nil && ctx.Err() == nil; <-ticks {
		_, err = io.Copy(w, log)
		err = cmp.Or(err, http.NewResponseController(w).Flush())
	}
}
