//go:build unix

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/fission-krm/fission-krm/hack/workload"
)

// addScaffold has `init` write a project in dir/scaffold, and gives it the config in dir.
func (b *bench) addScaffold(dir string) error {
	if err := b.command(dir, b.binary, "init", "scaffold", "--name=bench").once(); err != nil {
		return err
	}
	config, err := os.ReadFile(filepath.Join(dir, "fission.yaml"))
	if err != nil {
		return err
	}
	return workload.WriteFiles(dir, map[string]string{
		"scaffold/fission.yaml": strings.ReplaceAll(string(config), "dir: src/", "dir: ../src/"),
	})
}

// measureOverlay compares us, from source, with kustomize on objects that are already rendered.
func (b *bench) measureOverlay(dir string) error {
	const overlay = "{namespace: prod, namePrefix: p-, components: [../scaffold/components/fission-krm], " +
		"resources: [%s]}"
	fleet := workload.All()[1]
	err := errors.Join(fleet.Write(filepath.Join(dir, "base")), workload.WriteFiles(dir, map[string]string{
		"ours/kustomization.yaml":   fmt.Sprintf(overlay, "../base"),
		"theirs/kustomization.yaml": fmt.Sprintf(overlay, "objects.yaml"),
	}))
	if err != nil {
		return err
	}
	if err := b.command(dir, "sh", "-ec",
		"fission-krm init scaffold; fission-krm render base > theirs/objects.yaml").once(); err != nil {
		return err
	}
	ours, theirs := b.command(dir, b.binary, "render", "ours"), b.command(dir, b.kustomize, "build", "theirs")
	if err := alternate(3, ours, theirs); err != nil {
		return err
	}
	fmt.Fprintf(b.table, "fleet under an overlay\t\t\t\t\t\t%s\t\t%s\n", ours, theirs)
	b.atMost("overlay, ours / kustomize", ratio(ours.median(), theirs.median()), 0.5)
	return nil
}

// measurePatch gives the growth of a build in which a patch selects every Function.
func (b *bench) measurePatch(dir string) error {
	const function = "  - {name: f#, environment: e, deployment: {files: {a.py: x#}}, triggers: [{http: {path: " +
		"/f#}}]}\n"
	var sizes []*timing
	for _, n := range []int{200, 2000} {
		project := filepath.Join(dir, strconv.Itoa(n))
		err := workload.WriteFiles(project, map[string]string{
			"fission.yaml": bareConfig + "  environments: [{name: e, image: i}]\n  functions:\n" + repeat(n, function),
			"kustomization.yaml": "generators: [fission.yaml]\npatches:\n" +
				"- {target: {kind: Function}, patch: '- {op: add, path: /spec/idletimeout, value: 9}'}",
		})
		if err != nil {
			return err
		}
		sizes = append(sizes, b.rendering(project, 0))
	}
	if err := alternate(3, sizes...); err != nil {
		return err
	}
	fmt.Fprintf(b.table, "a patch on 200 Functions\t\t\t\t\t\t%s\n", sizes[0])
	b.atMost("a patch on every Function, 2,000 / 200", ratio(sizes[1].median(), sizes[0].median()), 13)
	return nil
}

func alternate(rounds int, timings ...*timing) error {
	for range rounds {
		for _, t := range timings {
			if err := t.once(); err != nil {
				return err
			}
		}
	}
	return nil
}
