package config

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"

	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// LockKind is the kind of a Lock.
const LockKind = "FissionPackageLock"

// Lock is a release as it is before any overlay, which `promote` writes.
type Lock struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Metadata   Metadata `json:"metadata"`
	Spec       LockSpec `json:"spec" jsonschema:"required"`
}

// LockSpec is the content of a Lock.
type LockSpec struct {
	// Generator is the name of the config that wrote it, or of the one that that config is `from`.
	Generator string     `json:"generator" jsonschema:"required"`
	Items     []LockItem `json:"items" jsonschema:"required"`
	// Index has a line for each item, in the same order, so that it merges whenever they do. An older lock has none.
	Index string `json:"index"`
}

// LockItem is one object, under its logical name. A Package has its archive and content hash.
// Where a lock holds two objects of one name, the second is called NAME@VARIANT, and is referred to as that.
type LockItem struct {
	Object Raw `json:"object" jsonschema:"required"`
	// Naming and Env are those of a Function. Env holds the variables that are yet to get an Environment.
	Naming Naming               `json:"naming"`
	Env    map[string]*EnvValue `json:"env"`
	// Checksum covers a Package's content hash and literal, which a merge could otherwise pair wrongly.
	Checksum string `json:"checksum"`
	// Digest covers the object, Naming, Env and Verification. An item that an older release promoted has none.
	Digest string `json:"digest"`
	// Overlaid means that the locked overlay had settings under the object's exact name when the lock was written.
	Overlaid bool `json:"overlaid"`
	// From is the overlay that a Function was promoted from, and Commit what its code was checked out at, if known.
	From   string `json:"from"`
	Commit string `json:"commit"`
	// Weight is the percentage of requests that a canary Function gets.
	Weight int `json:"weight"`
	// Verification is that of a Function.
	Verification Verification `json:"verification"`
}

// Verification is what `promote --verify` has seen of a function's release. It holds no time of the promotion, so
// that a second one changes no byte.
type Verification struct {
	// Skipped means that the release has come here unverified, as by --no-verify. The rest is then from an earlier
	// promotion, if any.
	Skipped bool `json:"skipped"`
	// Overlay and Namespace say where it ran, and Revision is its number in `history` there.
	Overlay   string `json:"overlay"`
	Namespace string `json:"namespace"`
	Revision  int    `json:"revision"`
	// ServedSince is when it got traffic there, in RFC 3339. Soak is for how long it had to have that.
	ServedSince string `json:"servedSince"`
	Soak        string `json:"soak"`
	Verdict     string `json:"verdict"`
	// Build is the checksum of what the builder made, and Image the one that it ran on, with its digest.
	Build string `json:"build"`
	Image string `json:"image"`
	// Of is a digest of the function as it was before it got that build and image.
	Of string `json:"of"`
}

// Node returns the fields that are set, or nil if none is.
func (v Verification) Node() *node.Node {
	if v == (Verification{}) {
		return nil
	}
	var skipped, revision *node.Node
	if v.Skipped {
		skipped = node.Bool(true)
	}
	if v.Revision > 0 {
		revision = node.Int(v.Revision)
	}
	return node.Map(node.F("skipped", skipped), node.Optional("overlay", v.Overlay),
		node.Optional("namespace", v.Namespace), node.F("revision", revision),
		node.Optional("servedSince", v.ServedSince), node.Optional("soak", v.Soak), node.Optional("verdict", v.Verdict),
		node.Optional("build", v.Build), node.Optional("image", v.Image), node.Optional("of", v.Of))
}

// LoadLock reads the lock at the absolute path p.
func LoadLock(root *source.Root, p string) (*Lock, error) {
	data, err := root.ReadFile(p)
	if err != nil {
		return nil, err
	}
	return ParseLock(data, root.Display(p))
}

// ParseLock reads a lock. file is its name, for messages.
func ParseLock(data []byte, file string) (*Lock, error) {
	docs, err := node.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	if len(docs) != 1 {
		return nil, fmt.Errorf("%s must hold one %s; restore it from Git, or promote again", file, LockKind)
	}
	d, lock, v := newDecoder(), &Lock{}, newValue(docs[0], &Origin{File: file, HasLines: true}, nil)
	if v.text("metadata", "name") == "" && v.get("spec") != nil { // promote writes it last
		return nil, fmt.Errorf("%s is cut short, as it has no metadata at its end; "+
			"restore it from Git, or promote again", file)
	}
	if v.text("kind") != LockKind {
		return nil, fmt.Errorf("%s is not a lock; move it away, or give the overlay another `lock`", file)
	}
	if d.isKind(v, LockKind) {
		d.decode(v, reflect.ValueOf(lock).Elem())
	}
	if err := d.problems.Err(); err != nil {
		return nil, err
	}
	return lock, nil
}

// WasLock reports whether a file is a lock, however damaged: it has a lock's kind, or starts as only our files do.
func WasLock(data []byte) bool {
	docs, _ := node.Parse(data)
	isLock := func(doc *node.Node) bool { return node.Text(doc, "kind") == LockKind }
	return slices.ContainsFunc(docs, isLock) || bytes.HasPrefix(data, []byte(LockHeader))
}

// LockHeader is the first line of a lock.
const LockHeader = source.GeneratedHeader + " Change it with `fission-krm promote`, and roll back with `git revert`.\n"
