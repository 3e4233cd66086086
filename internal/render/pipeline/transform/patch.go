package transform

import (
	"cmp"
	"context"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// section is what one of an overlay's maps is for.
type section struct {
	noun  string
	kinds []fission.Kind
}

// patch is one entry of an overlay.
type patch struct {
	key         string
	at          config.Location
	variables   config.Variables
	apply       func(o *model.Object, exact bool)
	specificity int
}

func (p patch) matches(name string) bool {
	return p.key == name || p.specificity != exactName && doublestar.MatchUnvalidated(p.key, name)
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
func (v overlaying) applyPatches(
	ctx context.Context, of section, patches []patch, targets []*model.Object,
) error {
	for i := range patches {
		patches[i].specificity = specificity(patches[i].key)
	}
	slices.SortFunc(patches, func(a, b patch) int {
		return cmp.Or(cmp.Compare(a.specificity, b.specificity), strings.Compare(a.key, b.key))
	})
	var globs []patch
	exact, used := map[string][]patch{}, map[string]bool{}
	for _, p := range patches {
		if p.specificity == exactName {
			exact[p.key] = []patch{p}
		} else {
			globs = append(globs, p)
		}
	}
	var names []string
	for _, o := range targets {
		names = append(names, o.Logical)
		var applied []patch
		for _, p := range slices.Concat(globs, exact[o.Logical]) {
			if !p.matches(o.Logical) {
				continue
			}
			for _, earlier := range applied {
				v.checkTie(o, earlier, p)
			}
			p.apply(o, p.specificity == exactName)
			applied, used[p.key] = append(applied, p), true
			if err := model.Weigh(ctx, o); err != nil {
				return err
			}
		}
	}
	unused := slices.DeleteFunc(patches, func(p patch) bool { return used[p.key] })
	if v.Settings.Lock.Text != "" {
		unused = v.reconcileWithLock(ctx, of.kinds, unused)
	}
	fix, choices := "", text.NewChoices(names)
	if v.Promoting { // a key that was kept for the old lock has done its job
		fix = "remove the key if this release drops it, or else: "
	}
	for _, p := range unused {
		v.Set.Problems.Errorf(p.at.Position(), "%q matches no %s that is declared here or is in the input; %s", p.key,
			of.noun, fix+choices.Suggest(p.key))
	}
	return nil
}

func (v overlaying) checkTie(o *model.Object, a, b patch) {
	if a.specificity != b.specificity {
		return
	}
	fields := slices.DeleteFunc(a.at.Conflicts(b.at), func(f string) bool {
		return f == "envFile" || strings.HasPrefix(f, "env.")
	})
	first, second := v.ReadVariables(a.variables, a.at), v.ReadVariables(b.variables, b.at)
	for _, name := range slices.Sorted(maps.Keys(first)) {
		other, ok := second[name]
		if ok && node.Canonical(other) != node.Canonical(first[name]) {
			fields = append(fields, "env."+name)
		}
	}
	if len(fields) > 0 {
		v.Set.Problems.Errorf(b.at.Position(), "%q and %q match %s equally closely, and disagree on %s; "+
			"make one of them more specific", a.key, b.key, o, text.List(fields))
	}
}

// reconcileWithLock reports how the overlay's keys and the lock have drifted apart, and looks at the
// working tree only if they have. It returns those of the unused patches that match nothing there either.
func (v overlaying) reconcileWithLock(ctx context.Context, kinds []fission.Kind, unused []patch) []patch {
	declared := sync.OnceValue(func() []string { return v.Declared(ctx, kinds...) })
	unused = slices.DeleteFunc(unused, func(p patch) bool {
		isWaiting := slices.ContainsFunc(declared(), p.matches)
		if isWaiting {
			v.Set.Problems.Warnf(p.at.Position(), "%q is not in the lock yet, "+
				"so this takes effect with the next promote; "+
				"if it has been renamed, keep these settings under the old name too until then", p.key)
		}
		return isWaiting
	})
	for _, o := range v.Set.OfKind(kinds...) {
		if o.Overlaid && !o.IsNamedIn(v.Settings) && !slices.Contains(declared(), o.Logical) {
			v.Set.Problems.Errorf(v.Settings.Position(), "%s is no longer declared, "+
				"but is deployed until the next promote, and would lose this overlay's settings; "+
				"keep them under %q until then", o, o.Logical)
		}
	}
	return unused
}
