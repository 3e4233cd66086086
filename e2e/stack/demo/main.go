// Demo starts the test cluster, deploys an example to it, and stays up until Ctrl-C. Run it with `make demo`.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"

	"k8s.io/client-go/rest"

	"github.com/fission-krm/fission-krm/e2e/stack"
	"github.com/fission-krm/fission-krm/internal/dev/testkit"
)

const example = "examples/argocd"

var kubeconfig = testkit.Checkout("bin/demo.kubeconfig")

func main() {
	log.SetFlags(0)
	run := outside
	if stack.InSandbox() {
		run = inside
	}
	if err := run(context.Background()); err != nil {
		log.Fatal("demo: ", err)
	}
}

// outside opens two ports on the host's loopback, and hands them to the sandbox. Nothing else leads in or out.
func outside(ctx context.Context) error {
	if err := stack.Missing(); err != nil {
		return err
	}
	var sockets []*os.File
	for range 2 {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		socket, err := listener.(*net.TCPListener).File()
		if err != nil {
			return err
		}
		sockets = append(sockets, socket)
	}
	defer os.Remove(kubeconfig)
	code, err := stack.RunInSandbox(sockets...)
	if err == nil && code != stack.Interrupted {
		err = fmt.Errorf("the cluster has stopped with exit code %d", code)
	}
	return err
}

func inside(ctx context.Context) error {
	log.Print("Starting Kubernetes, Fission, Flux and Argo CD. This takes about half a minute.")
	cluster, err := stack.Start(ctx, stack.Options{
		Namespaces: []string{"dev", "prod"}, LogDir: testkit.Checkout("bin/demo-logs"),
	})
	if err != nil {
		return err
	}
	apiServer, err := forward(ctx, os.NewFile(3, "API server"), cluster.APIServer())
	if err != nil {
		return err
	}
	router, err := forward(ctx, os.NewFile(4, "router"), cluster.Router)
	if err != nil {
		return err
	}
	if err := deploy(ctx, cluster.Config); err != nil {
		return err
	}
	fromHost := rest.CopyConfig(cluster.Config)
	fromHost.Host = "https://" + apiServer
	if err := stack.WriteKubeconfig(kubeconfig, fromHost, "default"); err != nil {
		return err
	}
	fmt.Printf(`
The cluster is up, and %[1]s is deployed. In another terminal, as root, in %[2]s:

  curl http://%[3]s/hello
  export KUBECONFIG=%[4]s PATH="$PWD/bin:$PWD/.tools/bin:$PATH"
  kubectl get functions,packages,pods

Edit %[1]s/src/hello/main.py, and roll the change out:

  fission-krm apply %[1]s --prune

Fission watches the namespaces default, dev and prod. The logs are in %[5]s.
Press Ctrl-C to stop.
`, example, testkit.Checkout(), router, kubeconfig, cluster.LogDir)
	select {}
}

func deploy(ctx context.Context, config *rest.Config) error {
	path := os.TempDir() + "/demo.kubeconfig"
	if err := stack.WriteKubeconfig(path, config, "default"); err != nil {
		return err
	}
	apply := exec.CommandContext(ctx, "fission-krm", "apply", "--kubeconfig", path, testkit.Checkout(example))
	apply.Stdout, apply.Stderr = os.Stdout, os.Stderr
	return apply.Run()
}

// forward passes the connections to a socket of the host on to an address in the sandbox. It returns the socket's.
func forward(ctx context.Context, socket *os.File, target string) (string, error) {
	listener, err := net.FileListener(socket)
	if err != nil {
		return "", err
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go pipe(ctx, client, target)
		}
	}()
	return listener.Addr().String(), nil
}

func pipe(ctx context.Context, client net.Conn, target string) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		log.Print(err)
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}
