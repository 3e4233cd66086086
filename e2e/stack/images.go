package stack

import (
	"embed"
	"errors"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/fission-krm/fission-krm/e2e/stack/kubelet"
)

// The images that a test can run code on.
const (
	RuntimeImage = "ghcr.io/fission/python-env"
	// UnknownImage is the same runtime, under a name that does not say what it answers by itself.
	UnknownImage = "registry.example.com/runtime"
	// BrokenImage starts, and loads no code.
	BrokenImage = "registry.example.com/broken/python-env"
	// FlakyImage is the same runtime again. Each container's first pull of it fails.
	FlakyImage   = "registry.example.com/flaky/python-env"
	BuilderImage = "ghcr.io/fission/python-builder"

	NodeImage        = "ghcr.io/fission/node-env"
	NodeBuilderImage = "ghcr.io/fission/node-builder"
	// LazyImage runs Python too. Like Fission's image of that name, it loads code only when that is called.
	LazyImage = "ghcr.io/fission/dotnet8-env"
)

// The binaries of the last release and of the one before it, which the Makefile builds. Each is also an image: Released
// has that release's controller, and Earlier its own binary.
const (
	Released = "fission-krm-027491f"
	Earlier  = "fission-krm-56e88af"
)

//go:embed images
var imageFiles embed.FS

// images returns every image that the cluster can pull.
func (c *Cluster) images() (map[string]kubelet.Image, error) {
	ours := filepath.Join(c.scratch, "images")
	if err := os.CopyFS(c.scratch, imageFiles); err != nil {
		return nil, err
	}
	if err := errors.Join(os.Chmod(ours+"/build-python", 0o755), os.Chmod(ours+"/build-node", 0o755)); err != nil {
		return nil, err
	}
	redis, err := exec.LookPath("redis-server")
	if err != nil {
		return nil, err
	}
	alone := func(program string, user int64) kubelet.Image {
		path := "/" + program
		return kubelet.Image{Files: map[string]string{path: programs + path}, Entrypoint: []string{path}, User: user}
	}
	argoCD := kubelet.Image{HostPrograms: true, User: 999, Files: map[string]string{}}
	for _, name := range []string{"argocd", "argocd-repo-server", "argocd-application-controller"} {
		argoCD.Files["/usr/local/bin/"+name] = programs + "/argocd"
	}
	python := func(args ...string) kubelet.Image {
		return kubelet.Image{
			HostPrograms: true, Entrypoint: append([]string{"python3", "-u", "/runtime.py"}, args...),
			Files: map[string]string{"/runtime.py": ours + "/runtime.py"},
		}
	}
	flaky := python()
	flaky.FailedPulls = 1
	builder := func(command string) kubelet.Image {
		return kubelet.Image{
			HostPrograms: true,
			Files:        map[string]string{"/builder": programs + "/builder", "/usr/local/bin/build": ours + command},
		}
	}
	const nobody, nonRoot = 65534, 65532
	return map[string]kubelet.Image{
		"ghcr.io/fission/fission-bundle":      alone("fission-bundle", nonRoot),
		"ghcr.io/fission/fetcher":             alone("fetcher", nonRoot),
		"ghcr.io/fluxcd/source-controller":    alone("source-controller", nobody),
		"ghcr.io/fluxcd/kustomize-controller": alone("kustomize-controller", nobody),
		"quay.io/argoproj/argocd":             argoCD,
		"public.ecr.aws/docker/library/redis": {
			HostPrograms: true, Entrypoint: []string{"/opt/redis/bin/redis-server"},
			Files: map[string]string{"/opt/redis": filepath.Dir(filepath.Dir(redis))}, // with its libraries
		},
		"ghcr.io/kedacore/keda": {Files: map[string]string{"/keda": programs + "/keda-operator"}, User: nonRoot},
		"ghcr.io/fission/keda-redis-http-connector": {
			HostPrograms: true, Entrypoint: []string{"python3", "-u", "/connector.py"},
			Files: map[string]string{"/connector.py": ours + "/connector.py"},
		},
		RuntimeImage: python(), UnknownImage: python(), BrokenImage: python("broken"),
		FlakyImage: flaky, LazyImage: python("lazy"),
		NodeImage: {
			HostPrograms: true, Entrypoint: []string{"node", "/runtime.mjs"},
			Files: map[string]string{"/runtime.mjs": ours + "/runtime.mjs"},
		},
		BuilderImage: builder("/build-python"), NodeBuilderImage: builder("/build-node"),
		Released: {
			FromScratch: true, User: nobody, Files: map[string]string{
				"/usr/local/bin/fission-krm-controller": programs + "/fission-krm-controller-027491f",
			},
		},
		Earlier: {
			FromScratch: true, Entrypoint: []string{"fission-krm"}, User: nobody,
			Files: map[string]string{"/usr/local/bin/fission-krm": programs + "/" + Earlier},
		},
		"fission-krm": { // the files of our real image, which has no shell
			FromScratch: true, Entrypoint: []string{"fission-krm"}, User: nobody,
			Files: map[string]string{
				"/usr": checkout("bin/image/usr"), "/etc/passwd": checkout("bin/image/etc/passwd"),
			},
		},
	}, nil
}
