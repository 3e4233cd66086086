package promote

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
)

// This file says in words what a promotion changes.

// Change is one line of what a promotion prints.
type Change struct {
	Action, Subject, Detail string
}

func (v *moving) note(action string, k fission.ID, details ...string) {
	subject := k.Name
	if k.Kind != fission.Function {
		subject = string(k.Kind) + " " + k.Name
	}
	details = slices.DeleteFunc(details, func(detail string) bool { return detail == "" })
	v.changes = append(v.changes, Change{action, subject, strings.Join(details, "; ")})
}

// dirty ends a commit whose work tree had changes, as in the output of `git describe`.
const dirty = "-dirty"

func short(commit string) string {
	hash := strings.TrimSuffix(commit, dirty)
	return fmt.Sprintf("%.10s%s", hash, commit[len(hash):])
}

func commits(current, next *unit) string {
	switch {
	case next.Commit == "":
		return ""
	case current == nil || current.Commit == "" || current.Commit == next.Commit:
		return "commit " + short(next.Commit)
	}
	return "commit " + short(current.Commit) + " -> " + short(next.Commit)
}

// verified words the evidence of a function.
func verified(u *unit) string {
	switch seen := u.Verification; {
	case !u.isVerifiedNow && seen.Build != "":
		return "not verified now, with build " + fission.ShortBuild(seen.Build)
	case seen.Skipped:
		return "not verified"
	case !u.isVerifiedNow:
		return ""
	case seen.Build == "":
		return fmt.Sprintf("verified as revision %d in %s", seen.Revision, seen.Overlay)
	default:
		return fmt.Sprintf("verified as revision %d in %s, with build %s", seen.Revision, seen.Overlay,
			fission.ShortBuild(seen.Build))
	}
}

func differences(current, next *unit) string {
	if current == nil {
		return ""
	}
	var parts []string
	differs := func(kind fission.Kind, part func(*item) string) bool {
		before, after := current.target(kind), next.target(kind)
		return (before == nil) != (after == nil) || before != nil && part(before) != part(after)
	}
	own := func(it *item) string { return it.own }
	code := func(it *item) string { return it.Annotation(fission.AnnotationContentHash) }
	switch before, after := current.target(fission.Package), next.target(fission.Package); {
	case !differs(fission.Package, own):
	case !differs(fission.Package, code):
		parts = append(parts, "Package settings")
	case before != nil && after != nil && fission.ShareSource(before.Object.Object, after.Object.Object):
		parts = append(parts, "build")
	default:
		parts = append(parts, "code")
	}
	if current.origin == next.origin && current.ranOn() != next.ranOn() {
		parts = append(parts, "the image's digest")
	} else if current.own != next.own {
		parts = append(parts, "settings")
	}
	if differs(fission.Environment, own) && current.origin != next.origin ||
		len(parts) == 0 && current.whole != next.whole {
		parts = append(parts, "Environment")
	}
	if !slices.Equal(current.triggerDigests(), next.triggerDigests()) {
		parts = append(parts, "triggers")
	}
	return "changes " + strings.Join(parts, ", ")
}

func (v *moving) noteLoose() {
	find := func(r *release, k fission.ID) *item {
		if i := slices.IndexFunc(r.all, func(it *item) bool { return it.key() == k }); i >= 0 {
			return r.all[i]
		}
		return nil
	}
	for _, it := range v.incoming.loose {
		if before := find(v.old, it.key()); before == nil {
			v.note("add", it.key())
		} else if before.own != it.own {
			v.note("update", it.key())
		}
	}
	for _, it := range v.old.loose {
		if find(v.incoming, it.key()) == nil {
			v.note("remove", it.key())
		}
	}
}
