package fission

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/fission-krm/fission-krm/internal/support/node"
)

// HashLength is the number of hex digits in a hashed name.
const HashLength = 10

// HashedName shortens a logical name to make room for a hash. Every hash covers the whole name, so names stay distinct.
func HashedName(logical, hash string) string {
	if hash == "" {
		return logical
	}
	return shortened(logical, hash, MaxName)
}

func shortened(name, hash string, limit int) string {
	return strings.TrimRight(name[:min(len(name), max(1, limit-1-HashLength))], "-") + "-" + hash
}

func hashOf(name string) string { return fmt.Sprintf("%.5x", sha256.Sum256([]byte(name))) }

// BaseName returns the object's name with a hash, as it is before its suffix. It is shortened to leave room for that.
func (o Object) BaseName(hash string) string {
	logical, room := o.LogicalName(), MaxName-len(o.Annotation(AnnotationSuffix))
	base := HashedName(logical, hash)
	if len(base) <= room || room == MaxName {
		return base
	}
	return shortened(logical, cmp.Or(hash, hashOf(logical)), room)
}

// Affixes returns what an overlay, a preview or a host has put before and after the logical or hashed name.
func (o Object) Affixes() (prefix, suffix string) {
	name, base := cmp.Or(o.Annotation(AnnotationRendered), o.Name()), o.BaseName(o.Annotation(AnnotationHash))
	if i := strings.LastIndex(name, base+o.Annotation(AnnotationSuffix)); i >= 0 {
		return name[:i], name[i+len(base):]
	}
	return "", ""
}

// StableName returns the name without its hash, but with a host's prefix and suffix.
func (o Object) StableName() string {
	prefix, suffix := o.Affixes()
	return prefix + o.LogicalName() + suffix
}

// AddSuffix puts a suffix after the name that this tool gave, and before any of a host's.
func (o Object) AddSuffix(suffix string) {
	o.SetAnnotation(AnnotationName, o.LogicalName())
	prefix, after := o.Affixes()
	earlier := o.Annotation(AnnotationSuffix)
	whole := earlier + suffix
	if noRoomForAHash := len(whole) > MaxName-len("a-")-HashLength; noRoomForAHash {
		whole = shortened(whole, hashOf(whole), MaxName/2)
	}
	isAsWeNamedIt := o.Name() == prefix+o.BaseName(o.Annotation(AnnotationHash))+after
	o.SetAnnotation(AnnotationSuffix, whole)
	name := o.Name() + suffix // something else has renamed it
	if isAsWeNamedIt {
		name = prefix + o.BaseName(o.Annotation(AnnotationHash)) + whole + strings.TrimPrefix(after, earlier)
	}
	node.SetText(o.Node, name, "metadata", "name")
	o.SetKeyspace()
}

// SetKeyspace gives a Function that has AnnotationKeyspace the keyspace of its name without a hash.
func (o Object) SetKeyspace() {
	if o.Annotation(AnnotationKeyspace) != "" && node.IsMap(node.Get(o.Spec(), "state")) {
		node.SetText(o.Spec(), o.BaseName("")+o.Annotation(AnnotationSuffix), "state", "keyspace")
	}
}

// Renamed returns a copy of the object under another name. The container that is named after it follows.
func (o Object) Renamed(name string) Object {
	renamed := o.Clone()
	for _, link := range renamed.Links() {
		if link.Self && link.Name() == o.Name() {
			link.Rename(name)
		}
	}
	node.SetText(renamed.Node, name, "metadata", "name")
	return renamed
}

// RelinkWeights follows a host's prefix and suffix into the keys of a canary's weights, which kustomize cannot do.
func (o Object) RelinkWeights(exists func(function ID) bool) {
	if o.Annotation(AnnotationCanary) == "" {
		return
	}
	prefix, suffix := o.Affixes()
	suffix = strings.TrimPrefix(suffix, o.Annotation(AnnotationSuffix))
	if reference := node.Get(o.Spec(), "functionref"); node.Get(reference, "functionweights") != nil {
		node.SetText(reference, "", "name") // kustomize adds a prefix even to this
	}
	for _, link := range o.Links() {
		renamed := prefix + link.Name() + suffix
		if link.To == Function && exists(o.Target(link).WithName(renamed)) {
			link.Rename(renamed)
		}
	}
}
