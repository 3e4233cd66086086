// Package builderstamp keeps an Environment building when its labels or annotations change.
//
// Fission names a builder after the Environment's resourceVersion, but makes a new one only when
// the spec changes. After a write to the metadata alone, every later build therefore waits for a
// builder that never comes. The stamp is a hash of the metadata, in a variable of the builder's
// container, so that such a write changes the spec too. No name depends on it.
package builderstamp

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/deployer"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Variable holds the stamp.
const Variable = "FISSION_KRM_METADATA"

func isStamp(v *node.Node) bool { return node.Text(v, "name") == Variable }

func find(env fission.Object) *node.Node {
	for _, v := range node.Items(env.Spec(), "builder", "container", "env") {
		if isStamp(v) {
			return v
		}
	}
	return nil
}

// Get returns the stamp of an Environment, or "".
func Get(env fission.Object) string { return node.Text(find(env), "value") }

// HasBuilder reports whether the object is an Environment that Fission runs a builder for.
func HasBuilder(o fission.Object) bool {
	return o.Kind() == fission.Environment && node.Text(o.Spec(), "builder", "image") != "" &&
		node.Number(o.Spec(), "version") != 1
}

// Update stamps an Environment that has a builder with its present metadata. It leaves other objects alone.
func Update(o fission.Object) {
	if !HasBuilder(o) {
		return
	}
	annotations := node.Map()
	for key, value := range node.Entries(o.Node, "metadata", "annotations") {
		if !deployer.IsHostAnnotation(key.Value) {
			node.Set(annotations, node.String(value.Value), key.Value)
		}
	}
	labels := node.Map()
	for key, value := range node.Entries(o.Node, "metadata", "labels") {
		node.Set(labels, node.String(value.Value), key.Value)
	}
	sum := sha256.Sum256([]byte(node.Canonical(node.List(labels, annotations))))
	set(o, hex.EncodeToString(sum[:])[:fission.HashLength])
}

// Renew changes the stamp of an Environment from the cluster, so that Fission makes it a new builder.
func Renew(env fission.Object) {
	hash, _, _ := strings.Cut(Get(env), "-")
	set(env, hash+"-"+node.Text(env.Node, "metadata", "resourceVersion"))
}

// KeepRenewal gives env the stamp that it has in the cluster, if that is a renewal of its own.
func KeepRenewal(env, live fission.Object) {
	own, renewed := Get(env), Get(live)
	if own != "" && strings.HasPrefix(renewed, own+"-") {
		set(env, renewed)
	}
}

// Keep gives env the stamp that it has in the cluster, whatever that is.
func Keep(env, live fission.Object) {
	if Get(env) != "" && Get(live) != "" {
		set(env, Get(live))
	}
}

func set(env fission.Object, stamp string) {
	if v := find(env); v != nil {
		node.SetText(v, stamp, "value")
		return
	}
	// The CRD requires a name. An empty one keeps the name that Fission gives.
	node.Default(env.Spec(), node.String(""), "builder", "container", "name")
	node.Append(env.Spec(), node.Map(node.S("name", Variable), node.S("value", stamp)), "builder", "container", "env")
}

// Remove takes the stamp away, with the container if that held nothing else.
func Remove(env fission.Object) {
	if find(env) == nil {
		return
	}
	container := node.Get(env.Spec(), "builder", "container")
	node.DeleteItems(container, isStamp, "env")
	if node.Canonical(container) == node.Canonical(node.Map(node.S("name", ""))) {
		node.Delete(env.Spec(), "builder", "container")
	}
}
