package stack

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/fission-krm/fission-krm/e2e/stack/kubelet"

	"k8s.io/apimachinery/pkg/util/wait"
)

// startTimeout is how long any part of the cluster may take to become ready.
const startTimeout = 3 * time.Minute

// daemon starts a program that runs for as long as the cluster does.
func (c *Cluster) daemon(ctx context.Context, program string, args ...string) error {
	log, err := os.Create(filepath.Join(c.LogDir, program+".log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = c.scratch, log, log
	cmd.Env = append(os.Environ(), "GOGC="+kubelet.GCPercent)
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() {
		if err := cmd.Wait(); ctx.Err() == nil {
			fmt.Fprintf(os.Stderr, "%s has stopped (%v); see %s\n", program, err, log.Name())
		}
	}()
	return nil
}

// output runs a program to its end.
func output(ctx context.Context, stdin []byte, program string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(stdin), &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w: %s", program, strings.Join(args, " "), err, stderr.Bytes())
	}
	return stdout, nil
}

// until repeats try until it succeeds. If it never does, its last error is returned.
func until(ctx context.Context, what string, try func() error) (last error) {
	_ = wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, startTimeout, true,
		func(context.Context) (bool, error) {
			last = try()
			return last == nil, nil
		})
	if last != nil {
		return fmt.Errorf("waiting for %s: %w", what, last)
	}
	return nil
}

func (c *Cluster) writeFile(name string, data []byte) error {
	path := filepath.Join(c.scratch, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o644)
}
