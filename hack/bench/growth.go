//go:build unix

package main

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/fission-krm/fission-krm/hack/workload"
)

const bareConfig = "apiVersion: fission-krm.dev/v1alpha1\nkind: FissionPackageGenerator\nmetadata: {name: " +
	"bench}\nspec:\n"

// repeat joins n lines, each with its number for every #.
func repeat(n int, line string) string {
	var all strings.Builder
	for i := range n {
		all.WriteString(strings.ReplaceAll(line, "#", strconv.Itoa(i)))
	}
	return all.String()
}

// rendering times `render`, which must end with the given exit code.
func (b *bench) rendering(dir string, code int) *timing {
	return b.command(dir, "sh", "-c", fmt.Sprintf("fission-krm render; [ $? = %d ]", code))
}

// measureGrowth looks for work that grows faster than its input.
func (b *bench) measureGrowth(dir string) error {
	const function = "  - {name: f#, environment: elsewhere, deployment: {files: {a.py: x#}}, %s}\n"
	for i, shape := range []struct {
		name, line string
		code       int
	}{
		{"secrets, no Environment", fmt.Sprintf(function, "secrets: [s#]"), 0},
		{"errors", "  - {name: f#, package: missing#}\n" + strings.ReplaceAll(fmt.Sprintf(function, ""), "f#", "g#"),
			1},
	} {
		var sizes []*timing
		for _, n := range []int{500, 2000} {
			project := filepath.Join(dir, fmt.Sprint(i, "-", n))
			err := workload.WriteFiles(project,
				map[string]string{"fission.yaml": bareConfig + "  functions:\n" + repeat(n, shape.line)})
			if err != nil {
				return err
			}
			sizes = append(sizes, b.rendering(project, shape.code))
		}
		if err := alternate(5, sizes...); err != nil {
			return err
		}
		b.atMost(shape.name+", 2,000 / 500", ratio(sizes[1].median(), sizes[0].median()), 5)
	}
	files := map[string]string{"fission.yaml": bareConfig +
		"  functions: [{each: 'fn/*.py', environment: e, deployment: {dir: fn, include: ['{file}']}}]"}
	for i := range 2000 {
		files[fmt.Sprintf("fn/f%d.py", i)] = strconv.Itoa(i)
	}
	listing := b.command(filepath.Join(dir, "each"), b.binary, "ls")
	if err := cmp.Or(workload.WriteFiles(filepath.Join(dir, "each"), files), listing.once()); err != nil {
		return err
	}
	b.atMost("ls, each over 2,000 files, peak MB", listing.megabytes(), 300)
	return nil
}

// measureLimits renders the densest input of each kind that is within the limits, and some that is past them.
func (b *bench) measureLimits(dir string) error {
	const environment = "  environments: [{name: e, image: i, spec: {runtime: {container: {args: [%s]}}}}]\n"
	const spec = "{kind: Environment, metadata: {name: e}, spec: {version: 3, runtime: {image: i, " +
		"container: {args: [%s]}}}}"
	const deployment = "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {args: [%s]}}"
	dense := func(format string, n int) string { return fmt.Sprintf(format, strings.Repeat("a,", n)) }
	functions := "  functions:\n" + repeat(2000,
		"  - {name: f#, environment: e, deployment: {files: {a: b}}, env: {A: a#}}\n")
	for i, shape := range []struct {
		name  string
		code  int
		files map[string]string
	}{
		{"the densest config", 0, map[string]string{"fission.yaml": bareConfig + dense(environment, 249_000)}},
		{"the densest spec", 0, map[string]string{"specs/e.yaml": dense(spec, 499_000)}},
		{"the densest resource", 0, map[string]string{
			"kustomization.yaml": "resources: [p.yaml]", "p.yaml": dense(deployment, 499_000),
		}},
		{"a dense 4 MiB config", 1, map[string]string{"fission.yaml": bareConfig + dense(environment, 2_000_000)}},
		{"2,000 copies of a large Environment", 1, map[string]string{
			"fission.yaml": bareConfig + dense(environment, 100_000) + functions,
		}},
		{"a dense 63 MiB spec", 1, nil},
	} {
		project := filepath.Join(dir, strconv.Itoa(i))
		if shape.files == nil { // Made last, since a child's peak memory starts at its parent's.
			shape.files = map[string]string{"specs/e.yaml": dense(spec, 33_000_000)}
		}
		t := b.rendering(project, shape.code)
		if err := cmp.Or(workload.WriteFiles(project, shape.files), t.once()); err != nil {
			return fmt.Errorf("%s: %w", shape.name, err)
		}
		fmt.Fprintf(b.table, "%s\t%s\t%s\t%.0f MB\n", shape.name, []string{"rendered", "refused"}[shape.code], t,
			t.megabytes())
		b.atMost(shape.name+", peak MB", t.megabytes(), 1000)
	}
	return nil
}
