package stack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// sandboxVariable tells a program that it runs in the sandbox, and names its scratch directory.
const sandboxVariable = "FISSION_KRM_SANDBOX"

// Interrupted is the exit code of a sandbox that was stopped by a signal.
const Interrupted = 130

// InSandbox reports whether this process was started by RunInSandbox.
func InSandbox() bool { return os.Getenv(sandboxVariable) != "" && os.Getpid() == 1 }

// RunInSandbox runs this program again, with the same arguments, as the first process of new
// network, mount and process namespaces. It returns the exit code. However either of the two
// ends, the kernel then removes every process, interface and mount that was made inside.
func RunInSandbox(extraFiles ...*os.File) (int, error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	scratch, err := os.MkdirTemp("", "stack")
	if err != nil {
		return 0, err
	}
	defer os.Remove(scratch) // it is only a mount point, so it is empty out here
	cmd := exec.CommandContext(ctx, self, os.Args[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = os.Stdout, os.Stderr, extraFiles
	cmd.Env = append(os.Environ(), sandboxVariable+"="+scratch)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   unix.CLONE_NEWNET | unix.CLONE_NEWPID,
		Unshareflags: unix.CLONE_NEWNS, // this way Go also keeps mounts from spreading to the host
		Pdeathsig:    syscall.SIGKILL,
		Setsid:       true,
	}
	runtime.LockOSThread() // Pdeathsig comes when the starting thread ends
	defer runtime.UnlockOSThread()
	err = cmd.Run()
	switch {
	case ctx.Err() != nil:
		return Interrupted, nil
	case cmd.ProcessState == nil:
		return 0, fmt.Errorf("making namespaces, which needs root: %w", err)
	}
	return cmd.ProcessState.ExitCode(), nil
}

// furnishSandbox mounts a scratch directory, and hides from all programs whatever would lead
// them to the user's own clusters, registries and accounts.
func furnishSandbox() (scratch string, err error) {
	if !InSandbox() {
		return "", errors.New("a cluster may be started only in the sandbox; see RunInSandbox")
	}
	scratch = os.Getenv(sandboxVariable)
	if err := errors.Join(unix.Mount("proc", "/proc", "proc", 0, ""),
		unix.Mount("scratch", scratch, "tmpfs", 0, "")); err != nil {
		return "", fmt.Errorf("mounting in the sandbox: %w", err)
	}
	syscall.Umask(0o022) // containers do not run as root
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy", "KUBERNETES_SERVICE_HOST"} {
		err = errors.Join(err, os.Unsetenv(name))
	}
	for name, value := range map[string]string{
		"PATH":                      checkout("bin") + ":" + programs + ":" + os.Getenv("PATH"),
		"TMPDIR":                    scratch,
		"KUBECONFIG":                os.DevNull,
		"KUBECACHEDIR":              scratch + "/kube-cache",
		"DOCKER_CONFIG":             scratch,
		"GIT_CONFIG_GLOBAL":         os.DevNull,
		"AWS_EC2_METADATA_DISABLED": "true",
	} {
		err = errors.Join(err, os.Setenv(name, value))
	}
	return scratch, err
}
