package generate

import (
	"cmp"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/text"
	"github.com/fission-krm/fission-krm/pkg/config"
	"github.com/fission-krm/fission-krm/pkg/fission"
)

// applyOverlay applies the overlay and then the options.
func (r *run) applyOverlay() {
	environments := slices.DeleteFunc(r.ofKind(fission.Environment), func(o *object) bool { return o.IsEnvironmentCopy() })
	var patches []patch
	for key, p := range r.overlay.Environments {
		patches = append(patches, patch{key: key, at: r.overlay.Field("environments", key), variables: p.Variables,
			apply: func(o *object, _ bool) { r.patchEnvironment(o, p) }})
	}
	r.applyPatches(patches, environments, "environment")

	patches = nil
	for key, p := range r.overlay.Functions {
		patches = append(patches, patch{key: key, at: r.overlay.Field("functions", key), variables: p.Variables,
			apply: func(o *object, exact bool) { r.applySettings(o, p.Settings, p.Location, exact) }})
	}
	r.applyPatches(patches, r.ofKind(fission.Function), "function")

	for _, env := range environments {
		if image, ok := r.Images[env.logical]; ok {
			SetImage(env.Object, image)
		}
	}
	for _, fn := range r.ofKind(fission.Function) {
		if fn.Namespace() != "" { // for references that a patch has added
			fn.SetNamespace(fn.Namespace(), nil)
		}
	}
}

// patch is one entry of an overlay.
type patch struct {
	key         string
	at          config.Location
	variables   config.Variables
	apply       func(o *object, exact bool)
	specificity int
}

const exactName = math.MaxInt

// specificity is the number of characters that a glob spells out.
func specificity(key string) int {
	if !strings.ContainsAny(key, "*?[{") {
		return exactName
	}
	alternatives := regexp.MustCompile(`\[[^\]]*\]|\{[^}]*\}|\?`)
	return len(strings.ReplaceAll(alternatives.ReplaceAllString(key, "x"), "*", ""))
}

// applyPatches applies to each target the patches that match it, from the least specific on.
func (r *run) applyPatches(patches []patch, targets []*object, noun string) {
	for i := range patches {
		patches[i].specificity = specificity(patches[i].key)
	}
	slices.SortFunc(patches, func(a, b patch) int {
		return cmp.Or(cmp.Compare(a.specificity, b.specificity), strings.Compare(a.key, b.key))
	})
	used := map[string]bool{}
	var names []string
	for _, o := range targets {
		names = append(names, o.logical)
		if !node.IsMap(o.Spec()) {
			continue // validation reports it
		}
		var applied []patch
		for _, p := range patches {
			if p.key != o.logical && (p.specificity == exactName || !doublestar.MatchUnvalidated(p.key, o.logical)) {
				continue
			}
			for _, earlier := range applied {
				r.checkTie(o, earlier, p)
			}
			p.apply(o, p.specificity == exactName)
			applied, used[p.key] = append(applied, p), true
		}
	}
	for _, p := range patches {
		switch {
		case used[p.key]:
		case r.overlay.Lock.Text != "" && r.awaitsPromotion(p.key):
			r.problems.Warnf(p.at.Position(), "%q is not in the lock yet, so this takes effect with the next promote", p.key)
		default:
			r.problems.Errorf(p.at.Position(), "%q matches no %s that is declared here or is in the input; %s", p.key, noun, text.Suggest(p.key, names))
		}
	}
}

func (r *run) checkTie(o *object, a, b patch) {
	if a.specificity != b.specificity {
		return
	}
	fields := slices.DeleteFunc(a.at.Conflicts(b.at), func(f string) bool { return f == "envFile" || strings.HasPrefix(f, "env.") })
	first, second := r.resolveVariables(a.variables, a.at), r.resolveVariables(b.variables, b.at)
	for _, name := range slices.Sorted(maps.Keys(first)) {
		if other, ok := second[name]; ok && node.Canonical(other) != node.Canonical(first[name]) {
			fields = append(fields, "env."+name)
		}
	}
	if len(fields) > 0 {
		r.problems.Errorf(b.at.Position(), "%q and %q match %s equally closely, and disagree on %s; make one of them more specific", a.key, b.key, o, text.List(fields))
	}
}
