package stack

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/cgi"
	"os"
	"path/filepath"
)

// Registry returns the host and port of a registry that speaks plain HTTP, and wants no password.
func (c *Cluster) Registry() string { return net.JoinHostPort(c.node.String(), "5000") }

func (c *Cluster) webServer() string { return net.JoinHostPort(c.node.String(), "8080") }

// Files returns a directory, and the URL under which its files are served.
func (c *Cluster) Files() (dir, url string) {
	return filepath.Join(c.scratch, "files"), "http://" + c.webServer() + "/files"
}

// NewRepository creates an empty Git repository that anyone may read and push to, and returns its URL.
func (c *Cluster) NewRepository(ctx context.Context, name string) (string, error) {
	_, err := output(ctx, nil, "git", "init", "--bare", "--initial-branch=main",
		filepath.Join(c.scratch, "git", name+".git"))
	return "http://" + c.webServer() + "/git/" + name + ".git", err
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
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", c.webServer())
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("POST /{$}", &c.events)
	mux.Handle("/files/", http.StripPrefix("/files", http.FileServer(http.Dir(files))))
	mux.Handle("/git/", &cgi.Handler{Root: "/git", Path: "/usr/bin/git", Args: []string{"http-backend"}, Env: []string{
		"GIT_PROJECT_ROOT=" + filepath.Join(c.scratch, "git"), "GIT_HTTP_EXPORT_ALL=1",
		"REMOTE_USER=anyone", // Git lets only known users push
	}})
	go func() { _ = http.Serve(listener, mux) }()
	return until(ctx, "the registry", func() error {
		connection, err := new(net.Dialer).DialContext(ctx, "tcp", c.Registry())
		if err != nil {
			return err
		}
		return connection.Close()
	})
}
