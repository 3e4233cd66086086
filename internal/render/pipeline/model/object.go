package model

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// What a generator records on objects, so that a later one can undo it.
const (
	// AnnotationRebuild is a Package's `rebuild`, which its name depends on.
	AnnotationRebuild = "fission-krm.dev/rebuild"
	// AnnotationEnvironment is the Environment that a Function's own is a copy of.
	AnnotationEnvironment = "fission-krm.dev/environment"
	// AnnotationRoll is the ConfigMap that was added to roll a stable Function.
	AnnotationRoll = "fission-krm.dev/roll"
	// AnnotationNamedBy is the generator that hashed the name of a hand-written Function.
	AnnotationNamedBy = "fission-krm.dev/named-by"
	// AnnotationVariant marks an Environment that only some of a lock's Functions run on.
	AnnotationVariant = "fission-krm.dev/variant"
	// AnnotationRanOn is the image that a verified function ran on, with its digest if that is known. It is on the
	// Environment or the container function, or on a Function whose overlay had changed an external Environment's.
	AnnotationRanOn = "fission-krm.dev/ran-on"
	// AnnotationOriginalNames holds the references of a hand-written object as its author wrote them.
	AnnotationOriginalNames = "fission-krm.dev/original-names"
)

// Origin is the kind of file that an object is written in. Advice is worded for it.
type Origin int

// The origins.
const (
	FromConfig Origin = iota
	FromSpecs
	FromLock
	// FromManifest is an input item: hand-written, or the output of an earlier generator.
	FromManifest
)

// Object is a Kubernetes object, with what the steps know about it.
type Object struct {
	fission.Object
	Origin Origin
	At     diag.Position
	// Dropped objects are not output, and no reference finds them.
	Dropped bool
	// External objects are deployed by someone else. They are not output, but references find them.
	External bool
	// Diverges means that an External Environment has been changed here, so that only a copy can have the change.
	Diverges bool
	// KeepsBuilder means that the overlay asks for an Environment's, even if it has only promoted builds.
	KeepsBuilder bool
	// HasOtherImage means that the overlay has changed an Environment's.
	HasOtherImage bool
	// Enabled is what the overlay says, if anything.
	Enabled *bool

	// The name is Prefix + Base + Suffix. Base is the logical name, with a hash if it has one.
	Logical, Base  string
	Prefix, Suffix string
	// InHostNamespace means that nothing but the host has given the object a namespace.
	InHostNamespace bool

	// Naming and Variables are a Function's. The variables wait for an Environment to hold them.
	Naming      config.Naming
	Variables   Variables
	VariablesAt diag.Position
	// Owner is the generator of what is made for a Function, if that is not this one.
	Owner string
	// Overlaid is as in config.LockItem.
	Overlaid bool
	Promoted
	// AsGenerated is a final object as a generator left it. It is nil if no generator has seen the object.
	AsGenerated *Object
	// IsSettled keeps the name of a Package, or the name and the Environment of a Function.
	IsSettled bool

	// Code is what a Package is yet to get.
	Code *Code
	// FilesErr says why a spec's Package has no Code, which matters only if the Package is used.
	FilesErr error

	kind    fission.Kind
	weighed int
}

// Promoted is what a lock records of an object, as in config.LockItem.
type Promoted struct {
	// Variant tells apart the objects of a lock that share a logical name. The first has none.
	Variant      string
	From, Commit string
	Weight       int
	Verification config.Verification
	// LacksDigest keeps an older lock's item as it is written until it is promoted, so that branches merge.
	LacksDigest bool
}

// CanaryVariant is the Variant of a Function that has a Weight.
const CanaryVariant = "canary"

// LockName returns the name that a lock has for the object.
func (o *Object) LockName() string { return strings.TrimSuffix(o.Logical+"@"+o.Variant, "@") }

// Code is the files of a Package, before they are read.
type Code struct {
	Role  fission.Role
	Files source.Spec
	// Delivery is the package's own.
	Delivery config.Delivery
	At       diag.Position
}

// Kind is fission.Object.Kind, read once.
func (o *Object) Kind() fission.Kind { return o.kind }

// IsInput reports whether the object was there before the generator ran.
func (o *Object) IsInput() bool { return o.Origin == FromManifest }

// Names returns all that the object is called, or has been.
func (o *Object) Names() []string {
	return append(kustomization.List(o.Object, kustomization.PreviousNames), o.Name(), o.Base, o.Logical)
}

// PodContainers returns the containers of a container function.
func (o *Object) PodContainers() []*node.Node {
	if o.Executor() != fission.Container {
		return nil
	}
	containers := slices.Clone(node.Items(o.Spec(), "podspec", "containers"))
	return slices.DeleteFunc(containers, func(c *node.Node) bool { return !node.IsMap(c) })
}

// Hash returns the hash for a name. A changed hash rebuilds and restarts a whole fleet, so what goes
// into one never changes. It is taken from the objects alone, without the prefixes and namespaces
// that a host adds, so that a transformer arrives at the same names as a generator.
func Hash(what string, parts ...*node.Node) string {
	sum := sha256.Sum256([]byte("fission-krm " + what + " v1\n" + node.Canonical(node.List(parts...))))
	return hex.EncodeToString(sum[:])[:fission.HashLength]
}

// SetHash renames the object. An empty hash gives it back its logical name.
func (o *Object) SetHash(hash string) {
	if base := fission.HashedName(o.Logical, hash); base != o.Base {
		o.Base = base
		o.SetAnnotation(fission.AnnotationName, o.Logical)
		node.SetText(o.Node, o.Prefix+o.BaseName(hash)+o.Suffix, "metadata", "name")
	}
	o.SetAnnotation(fission.AnnotationHash, hash)
	if hash != "" {
		o.SetAnnotation(fission.AnnotationName, o.Logical)
	} else if o.Generator() == "" {
		o.SetAnnotation(fission.AnnotationName, "")
	}
}

// IsNamedIn reports whether an overlay has settings under the object's exact name.
func (o *Object) IsNamedIn(overlay config.Overlay) bool {
	_, isFunction := overlay.Functions[o.Logical]
	_, isEnvironment := overlay.Environments[o.Logical]
	_, isTrigger := overlay.Triggers[o.Logical]
	return isFunction && o.kind == fission.Function || isEnvironment && o.kind == fission.Environment ||
		isTrigger && o.kind.IsTrigger()
}
