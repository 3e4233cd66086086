//go:build unix

package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
)

// workload is a project of a given shape, with the goal for it.
type workload struct {
	name                       string
	functions, files, meanSize int
	// stored means one ready-to-run archive that is delivered by URL, and so is not compressed.
	stored bool
}

func workloads() []workload {
	return []workload{
		{name: "one", functions: 1, files: 3, meanSize: 2000},
		{name: "fleet", functions: 200, files: 20, meanSize: 4500},
		{name: "vendored", functions: 1, files: 10_000, meanSize: 13_600, stored: true},
		{name: "fleet10", functions: 2000, files: 20, meanSize: 4500},
	}
}

const configHead = `apiVersion: fission-krm.dev/v1alpha1
kind: FissionPackageGenerator
metadata:
  name: bench
  annotations:
    config.kubernetes.io/function: "exec: {path: fission-krm}"
spec:
  delivery:
    %s
  environments:
  - {name: python, image: ghcr.io/fission/python-env, builder: ghcr.io/fission/python-builder}
  functions:
`

const configFunction = `  - name: %[1]s
    environment: python
    %[2]s:
      dir: src/%[1]s
    entrypoint: main.main
    triggers:
    - http:
        path: /%[1]s
`

// write makes the project in dir. The text is seeded, and deflates about 4:1, as code does.
func (w workload) write(dir string) error {
	random := rand.New(rand.NewPCG(1, 2))
	lines := statements(random)
	role := "source"
	if w.stored {
		role = "deployment"
	}
	config := fmt.Appendf(nil, configHead, "url: {base: 'https://archives.example.com/fn'}")
	for f := range w.functions {
		name := fmt.Sprintf("fn-%04d", f)
		config = fmt.Appendf(config, configFunction, name, role)
		for i := range w.files {
			var text strings.Builder
			fmt.Fprintf(&text, "# module %d of %s\n", i, name)
			topic := lines[random.IntN(len(lines)-64):][:64] // a file keeps returning to the same few statements
			for size := int(random.ExpFloat64() * float64(w.meanSize)); text.Len() < size; {
				if random.IntN(5) == 0 {
					text.WriteString(lines[random.IntN(len(lines))])
				} else {
					text.WriteString(topic[random.IntN(len(topic))])
				}
			}
			path := fmt.Sprintf("src/%s/lib/p%d/m%d.py", name, i/25, i)
			if i == 0 {
				path = "src/" + name + "/main.py"
			}
			if err := writeFile(filepath.Join(dir, path), strings.NewReader(text.String())); err != nil {
				return err
			}
		}
	}
	return writeFiles(dir, map[string]string{
		"fission.yaml": string(config), "kustomization.yaml": "generators: [fission.yaml]\n",
	})
}

func writeFiles(dir string, files map[string]string) error {
	for name, content := range files {
		if err := writeFile(filepath.Join(dir, name), strings.NewReader(content)); err != nil {
			return err
		}
	}
	return nil
}

func statements(random *rand.Rand) []string {
	names := make([]string, 128)
	for i := range names {
		for range 3 + random.IntN(7) {
			names[i] += string("aeioutnshrldcmpg"[random.IntN(16)])
		}
	}
	forms := []string{
		"def %s(%s, %s=None):\n", "    %s = %s.get(%s)\n", "    for %s in %s.%s():\n", "        yield %s(%s) or %s\n",
	}
	lines := make([]string, 4096)
	name := func() string { return names[random.IntN(len(names))] }
	for i := range lines {
		lines[i] = fmt.Sprintf(forms[random.IntN(len(forms))], name(), name(), name())
	}
	return lines
}

func writeFile(path string, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := io.Copy(f, content); err != nil {
		return err
	}
	return f.Close()
}
