//go:build unix

package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/fission-krm/fission-krm/internal/support/parallel"
)

// timing is something that is run several times.
type timing struct {
	step  func() (peakBytes int64, err error)
	times []time.Duration
	peak  int64
}

func (t *timing) once() error {
	start := time.Now()
	peak, err := t.step()
	t.times, t.peak = append(t.times, time.Since(start)), max(t.peak, peak)
	return err
}

func (t *timing) median() time.Duration { return slices.Sorted(slices.Values(t.times))[len(t.times)/2] }
func (t *timing) megabytes() float64    { return float64(t.peak) / 1e6 }

func (t *timing) String() string {
	if len(t.times) == 0 {
		return "not run"
	}
	return fmt.Sprintf("%.1f ms", t.median().Seconds()*1000)
}

func (b *bench) command(dir string, args ...string) *timing {
	return &timing{step: func() (int64, error) {
		cmd := exec.CommandContext(context.Background(), args[0], args[1:]...)
		var stderr bytes.Buffer
		cmd.Dir, cmd.Stderr = dir, &stderr
		cmd.Env = slices.Concat(os.Environ(), b.env, []string{
			"PATH=" + filepath.Dir(b.binary) + string(os.PathListSeparator) + os.Getenv("PATH"),
		})
		if err := cmd.Run(); err != nil {
			return 0, fmt.Errorf("%s: %w\n%s", filepath.Base(args[0]), err, &stderr)
		}
		usage, _ := cmd.ProcessState.SysUsage().(*syscall.Rusage)
		if runtime.GOOS == "darwin" {
			return usage.Maxrss, nil
		}
		return usage.Maxrss << 10, nil
	}}
}

// readAndHash is the floor: the least that any tool must do, with no process to start.
func readAndHash(dir string) (size int64, err error) {
	var paths []string
	err = filepath.WalkDir(filepath.Join(dir, "src"), func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			paths = append(paths, path)
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	workers := runtime.GOMAXPROCS(0)
	sizes := make([]int64, workers)
	err = parallel.Each(workers, func(worker int) error {
		buffer := make([]byte, 1<<20) // larger than any file of a workload
		for i := worker; i < len(paths); i += workers {
			fd, err := syscall.Open(paths[i], syscall.O_RDONLY, 0)
			if err != nil {
				return err
			}
			n, err := syscall.Read(fd, buffer)
			_ = syscall.Close(fd)
			if err != nil {
				return err
			}
			sha256.Sum256(buffer[:n])
			sizes[worker] += int64(n)
		}
		return nil
	})
	for _, s := range sizes {
		size += s
	}
	return size, err
}
