package config

import (
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/fission/route"
	"github.com/fission-krm/fission-krm/internal/fission/runtimes"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Path is a path as a config gives it, with the place that it is relative to.
type Path struct {
	Location
	// Text is slash-separated, and empty if the field is not set.
	Text string
}

// Abs returns the path on disk.
func (p Path) Abs(root *source.Root) string { return root.Join(p.BaseDir(), p.Text) }

// IsURL reports whether the text has a scheme.
func (p Path) IsURL() bool { return text.HasScheme(p.Text) }

// Pattern is a slash-separated glob, ignore rule or path in an archive. In a
// config a backslash counts as a slash; brackets escape, as in [*].
type Pattern string

// Raw is a piece of a Fission object.
type Raw struct {
	Location
	// Node is nil if the field is not set.
	Node *yaml.Node
}

// Enum is a string type with a fixed set of values, which a config may write in any letter case.
type Enum interface {
	Values() []string
}

// Naming says whether Function names carry a hash.
type Naming string

// The namings.
const (
	Hashed Naming = "hashed"
	Stable Naming = "stable"
)

// Values implements Enum.
func (Naming) Values() []string { return []string{string(Hashed), string(Stable)} }

// Mode is a way to deliver an archive.
type Mode string

// The modes.
const (
	Auto    Mode = "auto"
	Literal Mode = "literal"
	URL     Mode = "url"
	OCI     Mode = "oci"
	Store   Mode = "store"
)

// Values implements Enum.
func (Mode) Values() []string {
	return []string{string(Auto), string(Literal), string(URL), string(OCI), string(Store)}
}

// Executor is one of Fission's executor types.
type Executor string

// Values implements Enum.
func (Executor) Values() []string { return []string{"poolmgr", "newdeploy", "container"} }

// Runtime is one of Fission's language runtimes.
type Runtime string

// Values implements Enum.
func (Runtime) Values() []string { return runtimes.Names() }

// Method is an HTTP method.
type Method string

// Values implements Enum.
func (Method) Values() []string { return route.AllMethods() }

// WatchType is a kind of object that Fission can watch.
type WatchType string

// Values implements Enum.
func (WatchType) Values() []string { return []string{"pod", "service", "replicationcontroller", "job"} }

func indexFold(values []string, s string) int {
	return slices.IndexFunc(values, func(v string) bool { return strings.EqualFold(v, s) })
}

func containsFold(values []string, s string) bool { return indexFold(values, s) >= 0 }
