package promote

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/route"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
)

// move is a promotion.
type move struct {
	Options
	Target config.Overlay
	// Weight is from 0, which ends a canary, to 100, which moves all.
	Weight int
}

type moving struct {
	move
	old, incoming *release
	units         []*unit
	changes       []Change
	refusals      []error
	routes        map[fission.ID]bool
	// onCopies are the functions that stay as they are, and have run on a variant of their Environment.
	onCopies []*unit
}

// Apply returns the objects of the new lock, in order. It uses the releases up: old is the lock's, and may be empty.
func (m move) Apply(old, incoming *release) ([]*model.Object, []Change, error) {
	v := &moving{move: m, old: old, incoming: incoming}
	for _, it := range v.incoming.all {
		it.LacksDigest = false
		it.Overlaid = it.IsNamedIn(m.Target)
		if it.Kind() == fission.Function {
			it.From = m.From
			if it.Origin != model.FromLock {
				it.Commit = m.Commit
			}
		}
	}
	for _, k := range functionsOf(incoming, old) {
		v.moveFunction(k)
	}
	loose, order := v.old.loose, slices.Concat(v.old.all, v.incoming.all)
	if m.isWhole() {
		loose, order = v.incoming.loose, v.incoming.all
		v.noteLoose()
	} else {
		loose = append(loose, v.originalsOfVariants()...)
	}
	if len(v.refusals) > 0 {
		return nil, nil, errors.Join(append(v.refusals, fmt.Errorf("no lock was written, as that could undo a hotfix; "+
			"bring it into %s first, name only the other functions with --only, or pass --force", m.From))...)
	}
	objects := assemble(v.units, loose, order)
	for _, u := range v.onCopies {
		if u.target(fission.Environment).Variant == "" {
			v.note("update", u.key(), "it moves from a copy of its Environment to the Environment itself")
		}
	}
	return objects, v.changes, nil
}

// originalsOfVariants returns the Environments of which a function that stays runs on a variant. Without its
// original, the variant would take that name, and the function would be rebuilt.
func (v *moving) originalsOfVariants() (originals []*item) {
	hasVariant := map[fission.ID]bool{}
	for _, u := range v.units {
		for _, it := range u.needs() {
			hasVariant[it.key()] = hasVariant[it.key()] || it.wasVariant && it.isOld
		}
	}
	for _, it := range v.old.all {
		if it.Kind() == fission.Environment && !it.wasVariant && hasVariant[it.key()] {
			originals = append(originals, it)
		}
	}
	return originals
}

func (m move) isWhole() bool { return len(m.Only) == 0 && m.Weight == 100 }

func (v *moving) keep(units ...*unit) {
	v.units = append(v.units, slices.DeleteFunc(units, func(u *unit) bool { return u == nil })...)
}

func (v *moving) moveFunction(k fission.ID) {
	current, canary, next := v.old.main[k], v.old.canary[k], v.incoming.main[k]
	if !v.includes(k) {
		v.keep(current, canary)
		return
	}
	isCanary := canary != nil && next != nil && canary.whole == next.whole
	if v.Weight > 0 && !isCanary {
		v.guard(canary, next)
	}
	switch {
	case v.Weight == 0:
		v.keep(current)
		if canary != nil {
			v.note("revert", k, fmt.Sprintf("its canary had %d%% of requests", canary.Weight))
		}
	case current.equals(next):
		// After a whole promotion, what came from elsewhere has come this way too, and needs no more guarding.
		if current.From == v.From || current.From == "" || !v.isWhole() {
			next.From, next.Commit = current.From, current.Commit
		}
		v.keep(next)
		env := current.target(fission.Environment)
		if canary == nil && env != nil && env.wasVariant && v.isWhole() {
			v.onCopies = append(v.onCopies, next)
		}
		if canary != nil {
			v.note("revert", k, v.From+" has the release from before the canary")
		} else if next.Verification != current.Verification {
			v.note("verify", k, verified(next))
		}
	case v.Weight < 100:
		v.split(k, current, canary, next)
	case next == nil:
		v.guard(current, nil)
		v.note("remove", k)
	case isCanary:
		v.guard(current, next)
		next.Commit = cmp.Or(canary.Commit, next.Commit)
		v.keep(next)
		v.note("finish", k, fmt.Sprintf("from %d%% to all requests", canary.Weight), commits(current, next),
			verified(next))
	case current == nil:
		v.keep(next)
		v.note("add", k, commits(nil, next), verified(next))
	default:
		v.guard(current, next)
		v.keep(next)
		ends := ""
		if canary != nil {
			ends = "this ends its canary, which ran another release"
		}
		v.note("update", k, differences(current, next), ends, commits(current, next), verified(next))
	}
}

// split keeps the current release whole, triggers and all. The canary brings only the routes that are new.
func (v *moving) split(k fission.ID, current, canary, next *unit) {
	const untilTheEnd = "this takes effect when the canary is finished"
	v.keep(current)
	if next == nil {
		v.note("wait", k, "it is to be removed", untilTheEnd)
		return
	}
	if current != nil && current.whole == next.whole {
		v.note("wait", k, "only its triggers change", untilTheEnd)
		return
	}
	isRoute := func(trigger *item) bool { return trigger.Kind() == fission.HTTPTrigger }
	what := differences(current, next)
	next.triggers = slices.DeleteFunc(next.triggers, func(t *item) bool { return !isRoute(t) || v.isRouteTaken(t) })
	if len(next.triggers) == 0 && (current == nil || !slices.ContainsFunc(current.triggers, isRoute)) {
		v.note("wait", k, "it has no route to split, or an older function still has that", untilTheEnd)
		return
	}
	v.guard(current, next)
	next.Weight = v.Weight
	share, isSame := fmt.Sprintf("%d%% of requests", v.Weight), canary != nil && canary.whole == next.whole
	switch {
	case current == nil:
		share = "it is new, so it gets all requests to its routes"
	case isSame:
		share = fmt.Sprintf("from %d%% to %s", canary.Weight, share)
	case canary != nil:
		share += ", in place of an earlier canary"
	}
	v.keep(next)
	if isSame {
		next.Commit = cmp.Or(canary.Commit, next.Commit)
	}
	if !isSame || canary.Weight != v.Weight {
		v.note("split", k, share, what, commits(current, next), verified(next))
	}
}

// isRouteTaken reports whether the current release has a trigger of that name, or for that host and path.
func (v *moving) isRouteTaken(trigger *item) bool {
	address := func(it *item) fission.ID {
		return fission.ID{Name: route.Host(it.Object.Object) + route.Path(it.Object.Object)}
	}
	if v.routes == nil {
		v.routes = map[fission.ID]bool{}
		for _, old := range v.old.all {
			fn := old.target(fission.Function)
			if old.Kind() == fission.HTTPTrigger && (fn == nil || fn.Weight == 0) {
				v.routes[old.key()], v.routes[address(old)] = true, true
			}
		}
	}
	return v.routes[trigger.key()] || v.routes[address(trigger)]
}

// guard refuses to replace or remove a function that has come from another overlay, or from another branch,
// unless Git says that its replacement is from a later commit.
func (v *moving) guard(current, next *unit) {
	if current == nil || current.From == "" || v.Force || current.isIn(next) {
		return
	}
	isSameOverlay, commit := current.From == v.From, v.Commit
	if next != nil {
		commit = next.Commit
	}
	// A lock has no commit for a function that it lacks, and that removal was guarded on its way in.
	isRemovedFromLock := next == nil && slices.ContainsFunc(v.incoming.all, func(it *item) bool {
		return it.Origin == model.FromLock
	})
	if isSameOverlay && (current.Commit == "" || isRemovedFromLock) {
		return
	}
	newer, older := strings.TrimSuffix(commit, dirty), strings.TrimSuffix(current.Commit, dirty)
	contains, isKnown := newer == older, newer == older
	if !isKnown && newer != "" && older != "" && v.Contains != nil {
		contains, isKnown = v.Contains(newer, older)
	}
	isLaterCommit := next != nil && newer != older && older == current.Commit
	if contains && (isSameOverlay || isLaterCommit) {
		return
	}
	found := fmt.Sprintf("%s was promoted from %s", current.Logical, current.From)
	if current.Commit != "" {
		found += " at commit " + short(current.Commit)
	}
	switch {
	case isSameOverlay && !isKnown:
		found += ", and this checkout cannot tell whether the new release has that commit; run " +
			"`git fetch --unshallow`, or fetch its branch. If that branch is merged and gone, this is expected"
	case next == nil:
		found += ", and would be removed, as " + v.From + " has no such function"
	case isSameOverlay:
		found += ", which is not in the history of the new release; after a squash merge or a rebase, that is expected"
	default:
		found += ", and the release in " + v.From + " may lack that change"
	}
	v.refusals = append(v.refusals, errors.New(found))
}
