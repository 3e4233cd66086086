//go:build unix

// Command bench times fission-krm beside what people do without it. Run it with `make bench`.
//
// Every figure comes from one run on one machine, so compare ratios, not times.
package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/fission-krm/fission-krm/hack/workload"
	"github.com/fission-krm/fission-krm/internal/support/text"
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
	// released is the binary of the last release.
	released   string
	table      *tabwriter.Writer
	fleetDir   string
	goals, env []string
}

func main() {
	log.SetFlags(0)
	if len(os.Args) < 4 {
		log.Fatal("usage: bench FISSION-KRM RELEASED-FISSION-KRM KUSTOMIZE [WORKLOAD...]")
	}
	if err := run(os.Args[1], os.Args[2], os.Args[3], os.Args[4:]); err != nil {
		log.Fatal(err)
	}
}

func run(binary, released, kustomize string, only []string) error {
	binary, err := filepath.Abs(binary)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "fission-krm-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	b := &bench{
		binary: binary, released: released, kustomize: kustomize,
		table: tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0),
	}
	fmt.Printf("%s/%s, %d cores, warm file cache; medians of alternating runs\n\n", runtime.GOOS, runtime.GOARCH,
		runtime.NumCPU())
	fmt.Fprintln(b.table,
		"workload\tsource\tfission-krm\tpeak memory\tloop\tfloor\trender DIR\tas init writes it\tkustomize build")
	for _, w := range workload.All() {
		if len(only) > 0 && !slices.Contains(only, w.Name) {
			continue
		}
		if err := b.measure(w, filepath.Join(dir, w.Name)); err != nil {
			return fmt.Errorf("%s: %w", w.Name, err)
		}
	}
	for _, other := range []struct {
		name    string
		measure func(dir string) error
	}{{"overlay", b.measureOverlay}, {"growth", b.measureGrowth}, {"publish", b.measurePublish},
		{"limits", b.measureLimits}, {"patch", b.measurePatch}, {"diff", b.measureDiff}} {
		if len(only) > 0 && !slices.Contains(only, other.name) {
			continue
		}
		if err := other.measure(filepath.Join(dir, other.name)); err != nil {
			return fmt.Errorf("%s: %w", other.name, err)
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

func (b *bench) measure(w workload.Workload, dir string) error {
	if err := w.Write(dir); err != nil {
		return err
	}
	if err := b.addScaffold(dir); err != nil {
		return err
	}
	syscall.Sync() // or the kernel's writing would take a core from the first rounds
	level, rounds := "-6", 15
	if w.Stored {
		level = "-0"
	}
	ours := b.command(dir, b.binary, "render", "fission.yaml")
	released := b.command(dir, b.released, "render", "fission.yaml")
	script := b.command(dir, "sh", "-c", loop, "sh", level)
	startup := b.command(dir, b.kustomize, "version")
	hosted := b.command(dir, b.kustomize, "build", "--enable-alpha-plugins", "--enable-exec")
	inProcess := b.command(dir, b.binary, "render", ".")
	scaffolded := b.command(dir, b.binary, "render", "scaffold")
	tenth := b.command(b.fleetDir, b.binary, "render", "fission.yaml")
	tenthInProcess := b.command(b.fleetDir, b.binary, "render", ".")
	var size int64
	floor := &timing{step: func() (peak int64, err error) {
		size, err = readAndHash(dir)
		return 0, err
	}}
	for round := range rounds {
		steps := []*timing{floor, ours, startup, inProcess, scaffolded}
		if w.Functions < 1000 && round%2 == 0 || round == 0 { // the slow ones
			steps = append(steps, script)
		}
		if w.Functions < 1000 && round%5 == 0 { // kustomize takes minutes over thousands of objects
			steps = append(steps, hosted)
		}
		if w.Name == "fleet" {
			steps = append(steps, released)
		}
		if w.Name == "fleet10" && b.fleetDir != "" { // again, since a machine's speed drifts
			steps = append(steps, tenth, tenthInProcess)
		}
		for _, t := range steps {
			if err := t.once(); err != nil {
				return err
			}
		}
	}
	speedup := ratio(script.median(), ours.median())
	fmt.Fprintf(b.table, "%s\t%s\t%s\t%.0f MB\t%s\t%s\t%s\t%s\t%s\n", w.Name, text.Size(size), ours, ours.megabytes(),
		script, floor, inProcess, scaffolded, hosted)
	switch w.Name {
	case "one":
		b.atMost("one / kustomize version", ratio(ours.median(), startup.median()), 2.5)
	case "fleet":
		b.atLeast("loop / fleet", speedup, 10)
		b.atMost("fleet / the last release", ratio(ours.median(), released.median()), 1)
		b.atMost("fleet, DIR / config", ratio(inProcess.median(), ours.median()), 2)
		b.atMost("fleet, as init writes it / config", ratio(scaffolded.median(), ours.median()), 2)
		b.fleetDir = dir
	case "vendored":
		b.atLeast("loop / vendored", speedup, 7)
		b.atMost("vendored, peak MB", ours.megabytes(), 100)
	case "fleet10":
		if b.fleetDir != "" {
			b.atMost("fleet10 / fleet", ratio(ours.median(), tenth.median()), 11)
			b.atMost("fleet10 / fleet, DIR", ratio(inProcess.median(), tenthInProcess.median()), 12)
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
	b.goals = append(b.goals, fmt.Sprintf("%-44s %6.2f   goal: %s %g, %s", what, got, bound, goal, verdict))
}
