// Package workload writes the projects that the benchmarks run on.
package workload

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
)

// Workload is a project of a given shape.
type Workload struct {
	Name                       string
	Functions, Files, MeanSize int
	// Stored means one ready-to-run archive that is delivered by URL, and so is not compressed.
	Stored bool
}

// Fleet is 200 functions.
func Fleet() Workload { return Workload{Name: "fleet", Functions: 200, Files: 20, MeanSize: 4500} }

// All returns those of `make bench`.
func All() []Workload {
	return []Workload{
		{Name: "one", Functions: 1, Files: 3, MeanSize: 2000},
		Fleet(),
		{Name: "vendored", Functions: 1, Files: 10_000, MeanSize: 13_600, Stored: true},
		{Name: "fleet10", Functions: 2000, Files: 20, MeanSize: 4500},
	}
}

// ConfigHead takes the delivery.
const ConfigHead = `apiVersion: fission-krm.dev/v1alpha1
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

// ConfigFunction takes a name and a role.
const ConfigFunction = `  - name: %[1]s
    environment: python
    %[2]s:
      dir: src/%[1]s
    entrypoint: main.main
    triggers:
    - http:
        path: /%[1]s
`

// Write makes the project in dir. The text is seeded, and deflates about 4:1, as code does.
func (w Workload) Write(dir string) error {
	random := rand.New(rand.NewPCG(1, 2))
	lines := statements(random)
	role := "source"
	if w.Stored {
		role = "deployment"
	}
	config := fmt.Appendf(nil, ConfigHead, "url: {base: 'https://archives.example.com/fn'}")
	for f := range w.Functions {
		name := fmt.Sprintf("fn-%04d", f)
		config = fmt.Appendf(config, ConfigFunction, name, role)
		for i := range w.Files {
			var text strings.Builder
			fmt.Fprintf(&text, "# module %d of %s\n", i, name)
			topic := lines[random.IntN(len(lines)-64):][:64] // a file keeps returning to the same few statements
			for size := int(random.ExpFloat64() * float64(w.MeanSize)); text.Len() < size; {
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
			if err := WriteFile(filepath.Join(dir, path), strings.NewReader(text.String())); err != nil {
				return err
			}
		}
	}
	return WriteFiles(dir, map[string]string{
		"fission.yaml": string(config), "kustomization.yaml": "generators: [fission.yaml]\n",
	})
}

// WriteFiles writes text files below dir.
func WriteFiles(dir string, files map[string]string) error {
	for name, content := range files {
		if err := WriteFile(filepath.Join(dir, name), strings.NewReader(content)); err != nil {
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

// WriteFile makes directories as needed.
func WriteFile(path string, content io.Reader) error {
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
