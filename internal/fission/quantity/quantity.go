// Package quantity spells a Function's quantities as Fission will.
//
// Fission's executor writes a new Function back through its Go types, which turns "0.5" into
// "500m" and 1 into "1". A deployer that sent the first would see drift for ever, and each
// correction would restart the Function's pods. Names hash the spelling that the user wrote,
// so this is done last, to objects that go straight to a cluster.
package quantity

import (
	"strconv"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// IsField reports whether a field of a Function's spec holds a quantity, by its key and that of its parent.
func IsField(parent, key string) bool {
	return parent == "requests" || parent == "limits" || parent == "overhead" ||
		parent == "emptyDir" && key == "sizeLimit" || parent == "resourceFieldRef" && key == "divisor"
}

// Of returns the quantities of a Function by their paths, and nothing for any other object.
func Of(fn fission.Object) map[string]*node.Node {
	if fn.Kind() != fission.Function {
		return nil
	}
	found := map[string]*node.Node{}
	var walk func(path, parent string, n *node.Node)
	walk = func(path, parent string, n *node.Node) {
		for i, item := range node.Items(n) {
			walk(path+"/"+strconv.Itoa(i), parent, item)
		}
		for key, value := range node.Entries(n) {
			if IsField(parent, key.Value) {
				found[path+"/"+key.Value] = value
			}
			walk(path+"/"+key.Value, key.Value, value)
		}
	}
	walk("", "", fn.Spec())
	return found
}

// Respell gives each quantity of fn the spelling that it has in live, if it has the same value
// there, and otherwise the canonical one. live may be the zero Object.
func Respell(fn, live fission.Object) {
	spellings := Of(live)
	for path, n := range Of(fn) {
		own, err := resource.ParseQuantity(node.Bare(n).Value)
		if err != nil {
			continue // it may be a variable for Flux. If not, the server will name it
		}
		spelling := node.String(own.String())
		if other, err := resource.ParseQuantity(node.Text(spellings[path])); err == nil && other.Cmp(own) == 0 {
			spelling = node.Bare(spellings[path])
		}
		if n.Value != spelling.Value || n.Tag != spelling.Tag {
			*n = *spelling
		}
	}
}
