// Package e2e tests the built program against real servers, all started here on loopback. What needs a
// cluster is in stack.
// It is its own module, so that Fission stays out of the product's go.mod.
package e2e

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/testkit"
)

type (
	files = testkit.Files
	in    = testkit.Command
)

var (
	field = testkit.Field
	// scratch outlives each test, for the servers that they share.
	scratch string
	stops   struct {
		sync.Mutex
		funcs []func()
	}
)

func TestMain(m *testing.M) {
	code, err := run(m)
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

func run(m *testing.M) (code int, err error) {
	if scratch, err = os.MkdirTemp("", "e2e"); err != nil {
		return 0, err
	}
	defer os.RemoveAll(scratch)
	build := exec.CommandContext(context.Background(), "make", "--silent", "build")
	build.Dir, build.Stderr = testkit.Checkout(), os.Stderr
	if err := build.Run(); err != nil {
		return 0, fmt.Errorf("building fission-krm: %w", err)
	}
	if err := testkit.InstallKustomize(); err != nil {
		return 0, err
	}
	// No test may find the credentials or the servers of whoever runs it.
	for name, value := range map[string]string{
		"PATH": testkit.Checkout("bin") + string(os.PathListSeparator) + os.Getenv("PATH"), "KUBECONFIG": os.DevNull,
		"KUBERNETES_SERVICE_HOST": "",
		"DOCKER_CONFIG":           scratch, "DOCKER_HOST": "unix://" + filepath.Join(scratch, "docker.sock"),
		"CONTAINERS_CONF": scratch + "/containers.conf", "CONTAINERS_STORAGE_CONF": scratch + "/storage.conf",
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "AWS_CONFIG_FILE": os.DevNull,
		"AWS_ENDPOINT_URL_S3":         "",
		"AWS_WEB_IDENTITY_TOKEN_FILE": "", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI": "",
		"AWS_CONTAINER_CREDENTIALS_FULL_URI": "", "AWS_SESSION_TOKEN": "", "AWS_PROFILE": "",
	} {
		if err := os.Setenv(name, value); err != nil {
			return 0, err
		}
	}
	code = m.Run()
	for _, stop := range slices.Backward(stops.funcs) {
		stop()
	}
	return code, nil
}

func atExit(stop func()) {
	stops.Lock()
	defer stops.Unlock()
	stops.funcs = append(stops.funcs, stop)
}

// shared is a server that the first test to need it starts.
type shared[T any] struct {
	once  sync.Once
	value *T
}

func (s *shared[T]) get(t *testing.T, start func() *T) *T {
	t.Helper()
	s.once.Do(func() { s.value = start() })
	require.NotNil(t, s.value, "the server did not start; see the first test that failed")
	return s.value
}

// daemon starts a program, and waits until ready says so. It returns the program's log if it does not.
func daemon(t *testing.T, stopWith syscall.Signal, ready func() bool, args ...string) error {
	t.Helper()
	logFile, err := os.Create(filepath.Join(scratch, filepath.Base(args[0])+".log"))
	require.NoError(t, err)
	cmd := exec.CommandContext(context.WithoutCancel(t.Context()), args[0], args[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = scratch, logFile, logFile
	require.NoError(t, cmd.Start())
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	atExit(func() {
		_ = cmd.Process.Signal(stopWith)
		<-exited
	})
	for deadline := time.After(90 * time.Second); !ready(); {
		select {
		case <-time.After(100 * time.Millisecond):
			continue
		case <-exited:
		case <-deadline:
		}
		output, _ := os.ReadFile(logFile.Name())
		return fmt.Errorf("%s did not come up:\n%s", args[0], output[max(0, len(output)-3000):])
	}
	return nil
}

// freePorts returns distinct ports on loopback.
func freePorts(t *testing.T, n int) (ports []int) {
	t.Helper()
	for range n {
		l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer l.Close() // each is held until all are chosen
		ports = append(ports, l.Addr().(*net.TCPAddr).Port)
	}
	return ports
}

// statusOf returns the answer to a GET, or 0.
func statusOf(t *testing.T, url string) int {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require.NoError(t, err)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	return resp.StatusCode
}
