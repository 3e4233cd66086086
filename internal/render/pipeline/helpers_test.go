package pipeline_test

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

type files = testkit.Files

var field = testkit.Field

func TestMain(m *testing.M) {
	testkit.SeedRapid()
	os.Exit(m.Run())
}

// python starts a spec. Functions follow it.
const python = `
  defaults: {environment: python}
  environments:
  - {name: python, image: python-env, builder: python-builder}
  functions:`

// project returns a repository with the config, src/a, src/b and more files.
func project(t *testing.T, spec string, more ...files) string {
	t.Helper()
	all := files{"fission.yaml": testkit.Config(spec), "src/a/main.py": "a", "src/b/main.py": "b"}
	for _, m := range more {
		maps.Copy(all, m)
	}
	return testkit.Repo(t, all)
}

type outcome struct {
	testkit.Objects
	result *pipeline.Result
	yaml   string
}

// try renders dir, and reads the objects back from their text as a cluster would.
func try(t *testing.T, dir string, opts pipeline.Options, input string) (outcome, error) {
	t.Helper()
	generators, err := pipeline.Open(filepath.Join(dir, "fission.yaml"))
	if err != nil {
		return outcome{}, err
	}
	generators[0].Options, generators[0].ReuseInput = opts, true
	result, err := generators[0].Run(t.Context(), fission.RNodes(testkit.Parse(t, input)))
	if err != nil {
		return outcome{}, err
	}
	var docs []*node.Node
	for _, o := range result.Objects {
		docs = append(docs, o.YNode())
	}
	text, err := node.Encode(docs...)
	require.NoError(t, err)
	return outcome{testkit.Parse(t, string(text)), result, string(text)}, nil
}

func render(t *testing.T, dir string, opts ...pipeline.Options) outcome {
	t.Helper()
	out, err := try(t, dir, append(opts, pipeline.Options{})[0], "")
	require.NoError(t, err)
	return out
}

func transform(t *testing.T, dir, input string) outcome {
	t.Helper()
	out, err := try(t, dir, pipeline.Options{}, input)
	require.NoError(t, err)
	return out
}

func failure(t *testing.T, dir string) error {
	t.Helper()
	_, err := try(t, dir, pipeline.Options{}, "")
	return err
}

// changes returns, by logical name, the objects that are new or renamed (+) and those changed in place (~).
func changes(before, after outcome) (changed []string) {
	old := before.Canonical()
	for _, o := range after.Objects {
		for key, text := range (testkit.Objects{o}).Canonical() {
			if was, ok := old[key]; !ok {
				changed = append(changed, "+"+o.String())
			} else if was != text {
				changed = append(changed, "~"+o.String())
			}
		}
	}
	slices.Sort(changed)
	return changed
}
