//go:build unix

// Command bench times fission-krm beside what people do without it. Run it with `make bench`.
//
// Every figure comes from one run on one machine, so compare ratios, not times.
package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/fission-krm/fission-krm/internal/leaf/parallel"
	"github.com/fission-krm/fission-krm/internal/leaf/text"
)

// loop is the CI script that this tool replaces. $1 is a flag for zip.
const loop = `set -e; out=$(mktemp -d); trap 'rm -r "$out"' EXIT
for dir in src/*; do
  archive="$out/${dir#src/}.zip"
  (cd "$dir" && zip -qr $1 "$archive" .)
  sha256sum "$archive"
  base64 "$archive"
done`

type bench struct {
	binary, kustomize string
	table             *tabwriter.Writer
	fleetDir          string
	goals, env        []string
}

func main() {
	log.SetFlags(0)
	if len(os.Args) < 3 {
		log.Fatal("usage: bench FISSION-KRM KUSTOMIZE [WORKLOAD...]")
	}
	if err := run(os.Args[1], os.Args[2], os.Args[3:]); err != nil {
		log.Fatal(err)
	}
}

func run(binary, kustomize string, only []string) error {
	binary, err := filepath.Abs(binary)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "fission-krm-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	b := &bench{binary: binary, kustomize: kustomize, table: tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	fmt.Printf("%s/%s, %d cores, warm file cache; medians of alternating runs\n\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	fmt.Fprintln(b.table, "workload\tsource\tfission-krm\tpeak memory\tloop\tloop / ours\tfloor\tkustomize build\trender DIR")
	for _, w := range workloads() {
		if len(only) > 0 && !slices.Contains(only, w.name) {
			continue
		}
		if err := b.measure(w, filepath.Join(dir, w.name)); err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
	}
	if len(only) == 0 || slices.Contains(only, "publish") {
		if err := b.measurePublish(filepath.Join(dir, "publish")); err != nil {
			return fmt.Errorf("publish: %w", err)
		}
	}
	if err := b.table.Flush(); err != nil {
		return err
	}
	fmt.Println()
	for _, goal := range b.goals {
		fmt.Println(goal)
	}
	return nil
}

func (b *bench) measure(w workload, dir string) error {
	if err := w.write(dir); err != nil {
		return err
	}
	syscall.Sync() // or the kernel's writing would take a core from the first rounds
	level, rounds := "-6", 15
	if w.stored {
		level = "-0"
	}
	ours := b.command(dir, b.binary, "render", "fission.yaml")
	script := b.command(dir, "sh", "-c", loop, "sh", level)
	startup := b.command(dir, b.kustomize, "version")
	hosted := b.command(dir, b.kustomize, "build", "--enable-alpha-plugins", "--enable-exec")
	inProcess := b.command(dir, b.binary, "render", ".")
	tenth := b.command(b.fleetDir, b.binary, "render", "fission.yaml")
	var size int64
	floor := &timing{step: func() (peak int64, err error) {
		size, err = readAndHash(dir)
		return 0, err
	}}
	for round := range rounds {
		steps := []*timing{floor, ours, startup}
		if w.functions < 1000 && round%2 == 0 || round == 0 { // the slow ones
			steps = append(steps, script)
		}
		if w.functions < 1000 && round%5 == 0 { // kustomize takes minutes over thousands of objects
			steps = append(steps, hosted, inProcess)
		}
		if w.name == "fleet10" && b.fleetDir != "" { // again, since a machine's speed drifts
			steps = append(steps, tenth)
		}
		for _, t := range steps {
			if err := t.once(); err != nil {
				return err
			}
		}
	}
	speedup := ratio(script.median(), ours.median())
	fmt.Fprintf(b.table, "%s\t%s\t%s\t%.0f MB\t%s\t%.1f\t%s\t%s\t%s\n", w.name, text.Size(size), ours, ours.megabytes(), script, speedup, floor, hosted, inProcess)
	switch w.name {
	case "one":
		b.atMost("one / kustomize version", ratio(ours.median(), startup.median()), 2.5)
	case "fleet":
		b.atLeast("loop / fleet", speedup, 10)
		b.fleetDir = dir
	case "vendored":
		b.atLeast("loop / vendored", speedup, 7)
		b.atMost("vendored, peak MB", ours.megabytes(), 100)
	case "fleet10":
		if b.fleetDir != "" {
			b.atMost("fleet10 / fleet", ratio(ours.median(), tenth.median()), 11)
		}
	}
	return nil
}

func ratio(a, b time.Duration) float64 { return a.Seconds() / b.Seconds() }

func (b *bench) atMost(what string, got, goal float64) {
	b.goal(what, got, "at most", goal, got <= goal)
}
func (b *bench) atLeast(what string, got, goal float64) {
	b.goal(what, got, "at least", goal, got >= goal)
}

func (b *bench) goal(what string, got float64, bound string, goal float64, met bool) {
	verdict := "met"
	if !met {
		verdict = "MISSED"
	}
	b.goals = append(b.goals, fmt.Sprintf("%-32s %6.1f   goal: %s %g, %s", what, got, bound, goal, verdict))
}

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
		cmd.Env = slices.Concat(os.Environ(), b.env, []string{"PATH=" + filepath.Dir(b.binary) + string(os.PathListSeparator) + os.Getenv("PATH")})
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
			if _ = syscall.Close(fd); err != nil {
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
