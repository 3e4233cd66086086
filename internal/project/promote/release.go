// Package promote works out the lock that a promotion gives: which functions move, which stay, and which are split.
package promote

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// item is one object of a release. Its name and references are logical ones until it is written again.
type item struct {
	*model.Object
	// refers has the items that its references name.
	refers map[fission.Link]*item
	// own is a digest of the object, and whole also of the Package and Environments that it needs.
	own, whole        string
	isOld, wasVariant bool
}

// key is the item's identity under its logical name.
func (it *item) key() fission.ID { return it.ID().WithName(it.Logical) }

// target returns the first item of a kind that this one refers to, or nil.
func (it *item) target(kind fission.Kind) *item {
	for _, link := range it.Links() {
		if link.To == kind && it.refers[link] != nil {
			return it.refers[link]
		}
	}
	return nil
}

// needs returns the item with its Package and Environments.
func (it *item) needs() []*item {
	all := []*item{it}
	for _, kind := range []fission.Kind{fission.Package, fission.Environment} {
		if target := it.target(kind); target != nil {
			all = append(all, target.needs()...)
		}
	}
	return all
}

// clone returns a copy that refers to the same items.
func (it *item) clone() *item {
	object, c := *it.Object, *it
	object.Object, c.Object, c.refers = object.Clone(), &object, map[fission.Link]*item{}
	links := it.Links()
	for i, link := range c.Links() {
		if target := it.refers[links[i]]; target != nil {
			c.refers[link] = target
		}
	}
	return &c
}

// redirect makes the item refer to one item in place of another.
func (it *item) redirect(from, to *item) {
	for link, target := range it.refers {
		if target == from {
			it.refers[link] = to
		}
	}
}

// unit is what moves as one: a Function with its triggers, and with what it needs.
type unit struct {
	*item
	triggers []*item
	// origin is a digest of the Function and what it needs, as they were in the working tree: before any build or
	// digest was put in, and wherever the archive is. originOfTriggers is of its triggers.
	origin, originOfTriggers string
	// isVerifiedNow means that a cluster has vouched for it in this promotion.
	isVerifiedNow bool
}

// isIn reports whether another unit has all that this one has: the same origin, and any build and image that ran.
func (u *unit) isIn(other *unit) bool {
	if u == nil || other == nil || u.origin != other.origin || u.originOfTriggers != other.originOfTriggers {
		return false
	}
	return u.Verification.Of == "" || u.Verification.Build == other.Verification.Build && u.ranOn() == other.ranOn()
}

func (u *unit) noteOrigin() {
	var parts []string
	for _, it := range u.needs() {
		if it.Kind() == fission.Package {
			it = it.clone()
			node.Delete(it.Spec(), string(it.Role()))
			it.own = digest(it.Object)
		}
		parts = append(parts, it.own)
	}
	u.origin = cmp.Or(u.Verification.Of, model.Hash("origin", node.Strings(parts...)))
	u.originOfTriggers = strings.Join(u.triggerDigests(), " ")
}

// ranOn returns the image that a verification has recorded.
func (u *unit) ranOn() string {
	env := cmp.Or(u.target(fission.Environment), u.item)
	return cmp.Or(u.Annotation(model.AnnotationRanOn), env.Annotation(model.AnnotationRanOn))
}

func (u *unit) triggerDigests() (digests []string) {
	for _, trigger := range u.triggers {
		digests = append(digests, trigger.own)
	}
	slices.Sort(digests)
	return digests
}

func (u *unit) equals(other *unit) bool {
	return u != nil && other != nil && u.whole == other.whole && slices.Equal(u.triggerDigests(),
		other.triggerDigests())
}

// release is the content of a lock or of a working tree.
type release struct {
	all          []*item
	main, canary map[fission.ID]*unit
	// loose holds what belongs to no function, such as an Environment that none uses.
	loose []*item
}

// read takes the objects of a set over.
func read(s *model.Set, isOld bool) *release {
	r, items := &release{main: map[fission.ID]*unit{}, canary: map[fission.ID]*unit{}}, map[*model.Object]*item{}
	for _, o := range s.All {
		if !o.External && !o.Dropped {
			items[o] = &item{Object: o, refers: map[fission.Link]*item{}, isOld: isOld, wasVariant: o.Variant != ""}
			r.all = append(r.all, items[o])
		}
	}
	for _, it := range r.all {
		for _, link := range it.Links() {
			target := items[s.Find(it.Object, link.To, link.Namespace(), link.Name())]
			if target != nil && !link.Self {
				it.refers[link] = target
			}
			if target != nil {
				link.Rename(target.Logical)
			}
		}
	}
	for _, it := range r.all {
		it.Variant = ""
	}
	r.digestAll()
	r.group()
	return r
}

func (r *release) digestAll() {
	for _, it := range r.all {
		it.own, it.whole = digest(it.Object), ""
	}
	for _, it := range r.all {
		for _, needed := range it.needs() {
			it.whole += needed.own
		}
	}
}

func (r *release) objects() (objects []*model.Object) {
	for _, it := range r.all {
		objects = append(objects, it.Object)
	}
	return objects
}

func digest(o *model.Object) string {
	o.SetAnnotation(fission.AnnotationGenerator, "")
	o.SetAnnotation(fission.AnnotationName, "")
	parts := node.List(o.Node, node.String(string(o.Naming)))
	if o.Kind() != fission.Function {
		parts = node.List(o.Node)
	}
	for _, name := range slices.Sorted(maps.Keys(o.Variables)) {
		parts.Content = append(parts.Content, node.String(name), o.Variables[name])
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(node.Canonical(parts))))
}

func (r *release) group() {
	units, isTaken := map[*item]*unit{}, map[*item]bool{}
	for _, it := range r.all {
		if it.Kind() != fission.Function {
			continue
		}
		units[it] = (&unit{item: it})
		if it.Weight > 0 {
			r.canary[it.key()] = units[it]
		} else {
			r.main[it.key()] = units[it]
		}
		for _, needed := range it.needs() {
			isTaken[needed] = true
		}
	}
	for _, it := range r.all {
		u := units[it.target(fission.Function)]
		if u != nil && it.Kind().IsTrigger() {
			u.triggers = append(u.triggers, it)
		} else if !isTaken[it] {
			r.loose = append(r.loose, it)
		}
	}
	for _, u := range units {
		u.noteOrigin()
	}
}

// functionsOf returns the keys of a release's functions, and then of those that only an older one has.
func functionsOf(incoming, old *release) []fission.ID {
	return append(incoming.functions(), slices.DeleteFunc(old.functions(), func(k fission.ID) bool {
		return incoming.main[k] != nil
	})...)
}

// functions returns the keys of a release's functions, in order.
func (r *release) functions() (keys []fission.ID) {
	for _, it := range r.all {
		if it.Kind() == fission.Function && (it.Weight == 0 || r.main[it.key()] == nil) {
			keys = append(keys, it.key())
		}
	}
	return keys
}
