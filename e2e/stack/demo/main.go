// Demo starts the test cluster with a Git remote that Flux follows, and stays up until Ctrl-C. Run it with `make demo`.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/fission-krm/fission-krm/e2e/stack"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

const example = "examples/argocd"

var (
	outputDir = flag.String("dir", testkit.Checkout("bin"), "where to put the kubeconfig and the logs")
	picture   = flag.String("picture", "", "push a bad release, draw what happens into this SVG file, and stop")
)

func kubeconfig() string { return filepath.Join(*outputDir, "demo.kubeconfig") }

func main() {
	flag.Parse()
	log.SetFlags(0)
	run := outside
	if stack.InSandbox() {
		run = inside
	}
	if err := run(context.Background()); err != nil {
		log.Fatal("demo: ", err)
	}
}

// outside opens three ports on the host's loopback, and hands them to the sandbox. Nothing else leads in or out.
func outside(ctx context.Context) error {
	if err := stack.Missing(); err != nil {
		return err
	}
	var sockets []*os.File
	for range 3 {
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
	defer os.Remove(kubeconfig())
	code, err := stack.RunInSandbox(sockets...)
	if err == nil && code != stack.Interrupted && code != 0 {
		err = fmt.Errorf("the cluster has stopped with exit code %d", code)
	}
	return err
}

func inside(ctx context.Context) error {
	log.Print("Starting Kubernetes, Fission, Flux and Argo CD, and deploying an example. This takes about a minute.")
	cluster, err := stack.Start(ctx, stack.Options{
		Namespaces: []string{"demo", "dev", "prod"}, LogDir: filepath.Join(*outputDir, "demo-logs"),
	})
	if err != nil {
		return err
	}
	apiServer, apiServerErr := forward(ctx, os.NewFile(3, "API server"), cluster.APIServer())
	router, routerErr := forward(ctx, os.NewFile(4, "router"), cluster.Router)
	gitServer, gitErr := forward(ctx, os.NewFile(5, "Git server"), cluster.WebServer())
	remote, deployErr := deploy(ctx, cluster)
	if err := errors.Join(apiServerErr, routerErr, gitErr, deployErr); err != nil {
		return err
	}
	if *picture != "" {
		samples, err := recordBadRelease(ctx, cluster, remote)
		if err != nil {
			return err
		}
		return os.WriteFile(*picture, draw(samples), 0o644)
	}
	fromHost := rest.CopyConfig(cluster.Config)
	fromHost.Host = "https://" + apiServer
	if err := stack.WriteKubeconfig(kubeconfig(), fromHost, "default"); err != nil {
		return err
	}
	fmt.Printf(instructions, example, testkit.Checkout(), router, kubeconfig(),
		strings.Replace(remote, cluster.WebServer(), gitServer, 1), cluster.LogDir)
	select {}
}

const instructions = `
The cluster is up, and Flux has deployed a copy of %[1]s from Git. In another terminal, as root, in %[2]s:

  curl http://%[3]s/demo
  export KUBECONFIG="%[4]s" PATH="$PWD/bin:$PWD/.tools/bin:$PATH"
  kubectl get -n demo fissionrollouts,functions,packages

Clone it, edit it, and push:

  cd "$(mktemp -d)" && git clone %[5]s && cd hello
  sed -i s/world/GitOps/ src/hello/main.py
  git -c user.name=demo -c user.email=demo@example.com commit -am "Greet GitOps"
  git push

Watch it roll out, and give it the requests that it is judged by:

  until curl -s http://%[3]s/demo | grep GitOps; do kubectl get -n demo fissionrollouts; sleep 1; done
  until kubectl get -n demo fissionrollouts | grep Ready; do curl -s http://%[3]s/demo; sleep 0.1; done
  fission-krm status

Now push code that loads, and then fails each request. Keep calling it, and it goes back by itself:

  printf 'def main():\n    return "no database\\n", 500\n' > src/hello/main.py
  git -c user.name=demo -c user.email=demo@example.com commit -am "Break it"
  git push
  until kubectl get -n demo fissionrollouts | grep Failed; do curl -s http://%[3]s/demo; sleep 0.1; done
  curl http://%[3]s/demo
  fission-krm history hello

For a project of your own, follow docs/getting-started.md in that terminal.
Fission watches the namespaces default, demo, dev and prod. The logs are in %[6]s.
Press Ctrl-C to stop.
`

// deployScript does what docs/flux.md tells a user to do. The comment that `flux` prints belongs in the GitRepository.
// The example gets a namespace and a route of its own, and so leaves those of a new project free.
const deployScript = `
cp -R "$EXAMPLE/src" .
sed 's,# No namespace.*,namespace: demo,; s,path: /hello,path: /demo,' "$EXAMPLE/fission.yaml" > fission.yaml
git init --quiet --initial-branch=main
git add --all
git -c user.name=demo -c user.email=demo@example.com commit --quiet --message="Add a function"
git push --quiet "$REMOTE" main

objects=$(fission-krm flux --in-cluster --name hello --source GitRepository/hello --target-namespace demo)
flux create source git hello --url "$REMOTE" --branch main --interval 3s --export | kubectl apply -f -
kubectl patch -n flux-system gitrepository/hello --type merge --patch "$(echo "$objects" | sed -n 's/^#   //p')"
echo "$objects" | kubectl apply -f -
kubectl wait -n flux-system kustomization/hello-serve --for condition=Ready --timeout 3m
kubectl wait -n demo fissionrollouts --all --for condition=Ready --timeout 3m
curl --silent --fail --retry 30 --retry-delay 1 --retry-all-errors --output /dev/null "http://$ROUTER/demo"
`

// deploy pushes the example to a new repository, and returns its URL once Flux has deployed it.
func deploy(ctx context.Context, cluster *stack.Cluster) (remote string, err error) {
	if remote, err = cluster.NewRepository(ctx, "hello"); err != nil {
		return "", err
	}
	return remote, runScript(ctx, cluster, remote, deployScript)
}

// runScript runs commands in an empty directory, as the cluster's administrator.
func runScript(ctx context.Context, cluster *stack.Cluster, remote, commands string) error {
	path := filepath.Join(os.TempDir(), "demo.kubeconfig")
	dir, err := os.MkdirTemp("", "hello")
	if err := errors.Join(err, stack.WriteKubeconfig(path, cluster.Config, "default")); err != nil {
		return err
	}
	script := exec.CommandContext(ctx, "bash", "-eo", "pipefail", "-c", commands)
	script.Dir = dir
	script.Env = append(os.Environ(),
		"KUBECONFIG="+path, "EXAMPLE="+testkit.Checkout(example), "REMOTE="+remote, "ROUTER="+cluster.Router)
	if output, err := script.CombinedOutput(); err != nil {
		return fmt.Errorf("deploying %s: %w\n%s", example, err, output)
	}
	return nil
}
