package fission

import (
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Echo is a field that repeats something of its own object, and must change with that.
type Echo struct {
	// Path leads from the spec to the field.
	Path []string
	Node *yaml.Node
	// Decides means that the field, and not the one that it repeats, decides what is consumed or called.
	Decides bool
	// Repeats is false for a field that only depends on the other, and so can never follow by itself.
	Repeats bool
}

// Echoes returns the fields of the object that are linked to one of its own.
func (o Object) Echoes(of Echoed) (found []Echo) {
	for _, row := range echoes() {
		if row.of != of || row.queue != "" && row.queue != node.Text(o.Spec(), "messageQueueType") {
			continue
		}
		path := strings.Split(row.path, "/")
		holder, last := path[:len(path)-1], path[len(path)-1]
		for key, value := range node.Entries(o.Spec(), holder...) {
			_, name, _ := strings.Cut(key.Value, "/") // an annotation counts whatever its domain
			if (key.Value == last || name == last) && (value.Value != "" || len(value.Content) > 0) {
				found = append(found, Echo{append(slices.Clone(holder), key.Value), value, row.decides, !row.isOpaque})
			}
		}
	}
	return found
}

// Setting returns the field with a value, as it is written under an entry's spec.
func (e Echo) Setting(value string) string {
	setting := strconv.Quote(value)
	for _, key := range slices.Backward(e.Path) {
		setting = "{" + key + ": " + setting + "}"
	}
	return "`spec: " + setting + "`"
}

// Field returns the path as in spec.metadata.topic.
func (e Echo) Field() string { return "spec." + strings.Join(e.Path, ".") }
