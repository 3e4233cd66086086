package stack

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"os"
	"path/filepath"
)

// Registry returns the host and port of a registry that speaks plain HTTP, and wants no password.
func (c *Cluster) Registry() string { return net.JoinHostPort(c.node.String(), "5000") }

// WebServer returns the host and port of the server of Files and of each repository.
func (c *Cluster) WebServer() string { return net.JoinHostPort(c.node.String(), "8080") }

// Files returns a directory, and the URL under which its files are served.
func (c *Cluster) Files() (dir, url string) {
	return filepath.Join(c.scratch, "files"), "http://" + c.WebServer() + "/files"
}

// NewRepository creates an empty Git repository that anyone may read and push to, and returns its URL.
func (c *Cluster) NewRepository(ctx context.Context, name string) (string, error) {
	_, err := output(ctx, nil, "git", "init", "--bare", "--initial-branch=main",
		filepath.Join(c.scratch, "git", name+".git"))
	return "http://" + c.WebServer() + "/git/" + name + ".git", err
}

// startServers starts what stands outside a cluster: a registry, a Git server and a file server.
func (c *Cluster) startServers(ctx context.Context) error {
	config := fmt.Sprintf("version: 0.1\nstorage: {filesystem: {rootdirectory: %s/registry}}\nhttp: {addr: '%s'}\n",
		c.scratch, c.Registry())
	files, _ := c.Files()
	err := errors.Join(os.Mkdir(files, 0o755), c.writeFile("registry.yaml", []byte(config)),
		c.daemon(ctx, "docker-registry", "serve", "registry.yaml"))
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", c.WebServer())
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("POST /{$}", &c.events)
	mux.Handle("/files/", http.StripPrefix("/files", http.FileServer(http.Dir(files))))
	git := &cgi.Handler{Root: "/git", Path: "/usr/bin/git", Args: []string{"http-backend"}, Env: []string{
		"GIT_PROJECT_ROOT=" + filepath.Join(c.scratch, "git"), "GIT_HTTP_EXPORT_ALL=1",
		"REMOTE_USER=anyone", // Git lets only known users push
	}}
	mux.Handle("/git/", withWholeBody(git))
	go func() { _ = http.Serve(listener, mux) }()
	return until(ctx, "the registry", func() error {
		connection, err := new(net.Dialer).DialContext(ctx, "tcp", c.Registry())
		if err != nil {
			return err
		}
		return connection.Close()
	})
}

// withWholeBody gives each request a length. Git sends a large push in chunks, which Go's CGI refuses.
func withWholeBody(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		next.ServeHTTP(w, r)
	}
}
