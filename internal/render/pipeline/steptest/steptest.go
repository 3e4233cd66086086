// Package steptest runs the YAML tables that test a generator's steps one at a time.
package steptest

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// Case is one row of a table.
type Case struct {
	Name string `yaml:"name"`
	// Config is the spec of a config, and Files lie beside it.
	Config yaml.Node     `yaml:"config"`
	Files  testkit.Files `yaml:"files"`
	// Input holds manifests. Fission's may leave out apiVersion, and give `name` in place of metadata.
	Input []yaml.Node `yaml:"input"`
	// Want has an entry for each object that results, in order, with the fields that matter. null means absent.
	Want []yaml.Node `yaml:"want"`
	// Problems has a part of each diagnostic, in order.
	Problems []string `yaml:"problems"`
}

// Setup is what a step is made from.
type Setup struct {
	Config *config.Config
	Root   *source.Root
	Input  []fission.Object
}

// Overlay returns the overlay that is in effect.
func (s Setup) Overlay() config.Overlay { return s.Config.Spec.Overlays[s.Config.Spec.Overlay] }

// Run applies steps to an empty set, for each case in testdata/NAME.yaml.
func Run(t *testing.T, name string, steps func(Setup) model.Steps) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name+".yaml"))
	require.NoError(t, err)
	var cases []Case
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	require.NoError(t, decoder.Decode(&cases))
	require.NotEmpty(t, cases)
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) { c.run(t, steps) })
	}
}

func (c Case) run(t *testing.T, steps func(Setup) model.Steps) {
	require.NotZero(t, len(c.Want)+len(c.Problems), "the case expects nothing")
	snapshot := source.Snapshot{Files: map[string][]byte{}}
	for name, content := range c.Files {
		snapshot.Files[name] = []byte(content)
	}
	setup := Setup{Root: source.NewMemoryRoot(snapshot)}
	doc := testkit.Parse(t, testkit.Config(" {}"))[0].Node
	if !c.Config.IsZero() {
		node.Set(doc, &c.Config, "spec")
	}
	var err error
	setup.Config, err = config.Decode(setup.Root, doc, config.Origin{Dir: setup.Root.Base()})
	require.NoError(t, err)
	for i := range c.Input {
		item := withMetadata(t, node.Clone(&c.Input[i]))
		node.Default(item, node.String(fission.APIVersion), "apiVersion")
		setup.Input = append(setup.Input, fission.Object{Node: item})
	}

	s := &model.Set{Generator: setup.Config.Metadata.Name}
	s.Problems.AddError(diag.Position{}, steps(setup).Apply(t.Context(), s))
	found := s.Problems.List()
	require.Len(t, found, len(c.Problems), found.Error())
	for i, part := range c.Problems {
		assert.Contains(t, found[i:i+1].Error(), part)
	}
	if objects := s.Output(); c.Want != nil {
		require.Len(t, objects, len(c.Want), testkit.Objects(objects).Names())
		for i, o := range objects {
			assertHas(t, withMetadata(t, &c.Want[i]), o.Node, o.String())
		}
	}
}

func withMetadata(t *testing.T, n *node.Node) *node.Node {
	t.Helper()
	require.NoError(t, node.Flatten(n))
	for _, field := range []string{"name", "namespace", "labels", "annotations"} {
		if value := node.Get(n, field); value != nil {
			node.Delete(n, field)
			node.Set(n, value, "metadata", field)
		}
	}
	return n
}

// assertHas compares only the keys that want has. In its text, # stands for a hash.
func assertHas(t *testing.T, want, got *node.Node, path string) {
	t.Helper()
	switch {
	case node.IsNull(want):
		assert.Nil(t, got, path)
	case got == nil:
		assert.Fail(t, path+" is missing")
	case node.IsMap(want):
		for key, value := range node.Entries(want) {
			assertHas(t, value, node.Get(got, key.Value), path+"."+key.Value)
		}
	case want.Kind == yaml.SequenceNode && assert.Len(t, got.Content, len(want.Content), path):
		for i, item := range want.Content {
			assertHas(t, item, got.Content[i], fmt.Sprintf("%s[%d]", path, i))
		}
	default:
		assert.Regexp(t, "^"+strings.ReplaceAll(regexp.QuoteMeta(want.Value), "#", "[0-9a-f]{10,64}")+"$", got.Value,
			path)
	}
}
