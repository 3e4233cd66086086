// Package drift compares an object in a cluster with the manifest that it was made from.
package drift

import (
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/builderstamp"
	"github.com/fission-krm/fission-krm/internal/fission/deployer"
	"github.com/fission-krm/fission-krm/internal/fission/quantity"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Declared returns a copy of an object without what a server, a controller or a deployer adds. That includes
// zeros, since Fission writes its objects back through Go types, where a zero and no value are the same.
func Declared(o fission.Object) fission.Object {
	c := fission.Object{Node: node.Map(
		node.S("apiVersion", o.APIVersion()), node.S("kind", node.Text(o.Node, "kind")),
		node.F("metadata", node.Map(node.S("name", o.Name()), node.S("namespace", o.Namespace()))),
		node.F("spec", node.Clone(o.Spec())),
	)}
	for _, section := range []string{"labels", "annotations"} {
		for key, value := range node.Entries(o.Node, "metadata", section) {
			isTracking := key.Value == deployer.ArgoDefaultLabel && o.Annotation(deployer.ArgoWave) != ""
			if !deployer.IsBookkeeping(key.Value) && !isTracking {
				node.SetText(c.Node, value.Value, "metadata", section, key.Value)
			}
		}
	}
	if c.Kind() == fission.Package && c.Archive(fission.Source) != nil { // the builder manager adds the result
		node.Delete(c.Spec(), string(fission.Deployment))
	}
	node.Delete(c.Spec(), "package", "packageref", "resourceversion") // and writes this on each Function of the build
	builderstamp.Remove(c)
	quantity.Respell(c, fission.Object{})
	removeDefaults(c.Kind(), c.Spec())
	return c
}

func removeDefaults(kind fission.Kind, n *node.Node) {
	for _, item := range node.Items(n) {
		removeDefaults(kind, item)
	}
	if !node.IsMap(n) {
		return
	}
	for pair := range slices.Chunk(slices.Clone(n.Content), 2) {
		key, value := pair[0].Value, pair[1]
		removeDefaults(kind, value)
		if isZero(value) || isCRDDefault(kind, key, value.Value) {
			node.Delete(n, key)
		}
	}
}

func isZero(n *node.Node) bool {
	if n.Kind != yaml.ScalarNode {
		return len(n.Content) == 0
	}
	isText := n.ShortTag() == yaml.NodeTagString
	return node.IsNull(n) || n.Value == "" || !isText && (n.Value == "0" || n.Value == "false")
}

func isCRDDefault(kind fission.Kind, key, value string) bool {
	field := key + "=" + value
	return field == "protocol=TCP" || field == "protocol=auto" ||
		kind == fission.TimeTrigger && (field == "method=POST" || field == "subpath=/")
}

// Fields returns the paths at which the specs of two objects differ, apart from what Declared leaves out.
func Fields(a, b fission.Object) []string {
	return differences("spec", Declared(a).Spec(), Declared(b).Spec())
}

func differences(path string, a, b *node.Node) (paths []string) {
	if !node.IsMap(a) || !node.IsMap(b) {
		if node.Canonical(a) != node.Canonical(b) {
			return []string{strings.Replace(path, "InvokeStrategy.ExecutionStrategy.", "", 1)}
		}
		return nil
	}
	var keys []string
	for _, side := range []*node.Node{a, b} {
		for key := range node.Entries(side) {
			keys = append(keys, key.Value)
		}
	}
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		paths = append(paths, differences(path+"."+key, node.Get(a, key), node.Get(b, key))...)
	}
	return paths
}
