package generate

import (
	"cmp"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/fission-krm/fission-krm/internal/leaf/node"
	"github.com/fission-krm/fission-krm/internal/leaf/text"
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
	r.applyPatches(fission.Environment, patches, environments)
	for _, env := range environments {
		if image, ok := r.Images[env.logical]; ok {
			SetImage(env.Object, image)
		}
	}
	r.overlayFunctions()
}

func (r *run) overlayFunctions() {
	var patches []patch
	matched, raisedBy := map[string][]*object{}, map[*object]config.Location{}
	for key, p := range r.overlay.Functions {
		patches = append(patches, patch{key: key, at: r.overlay.Field("functions", key), variables: p.Variables, apply: func(o *object, exact bool) {
			r.applySettings(o, p.Settings, p.Location, exact)
			if !exact {
				matched[key] = append(matched[key], o)
			}
			if p.MinScale != nil {
				raisedBy[o] = p.Field("minScale")
			}
		}})
	}
	functions := r.ofKind(fission.Function)
	r.applyPatches(fission.Function, patches, functions)
	for _, key := range slices.Sorted(maps.Keys(matched)) {
		r.warnIfSkippedByAll(r.overlay.Functions[key], matched[key])
	}
	for _, fn := range functions {
		if at, ok := raisedBy[fn]; ok {
			r.checkScale(fn, at)
		}
		if fn.Namespace() != "" { // for references that a patch has added
			fn.SetNamespace(fn.Namespace(), nil)
		}
	}
}

// warnIfSkippedByAll reports the settings of a glob that apply to none of its matches.
func (r *run) warnIfSkippedByAll(p config.FunctionPatch, matches []*object) {
	if p.MinScale != nil && !slices.ContainsFunc(matches, func(o *object) bool { return o.Executor() != fission.Poolmgr }) {
		r.problems.Warnf(p.Field("minScale").Position(), "has no effect, as every match runs under poolmgr; use `executor: newdeploy` to keep pods warm")
	}
	if p.Image != "" && !slices.ContainsFunc(matches, func(o *object) bool { return o.Executor() == fission.Container }) {
		r.problems.Warnf(p.Field("image").Position(), "has no effect, as no match is a container function; set the image of their Environment, under environments")
	}
}

// checkScale reports at the overlay what validation would report at the function.
func (r *run) checkScale(fn *object, at config.Location) {
	minScale, maxScale := fn.Scale()
	if fn.Executor() != fission.Poolmgr && maxScale < minScale {
		r.problems.Errorf(at.Position(), "%s: maxScale %d is below minScale %d; raise maxScale too", fn, maxScale, minScale)
		node.Set(fn.Spec(), node.Int(minScale), fission.StrategyPath("MaxScale")...)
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
func (r *run) applyPatches(kind fission.Kind, patches []patch, targets []*object) {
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
		var applied []patch
		for _, p := range patches {
			if !p.matches(o.logical) {
				continue
			}
			for _, earlier := range applied {
				r.checkTie(o, earlier, p)
			}
			p.apply(o, p.specificity == exactName)
			applied, used[p.key] = append(applied, p), true
		}
	}
	unused := slices.DeleteFunc(slices.Clone(patches), func(p patch) bool { return used[p.key] })
	if r.overlay.Lock.Text != "" {
		unused = r.reconcileWithLock(kind, unused)
	}
	fix := ""
	if r.lock != nil { // a key that was kept for the old lock has done its job
		fix = "remove the key if this release drops it, or else: "
	}
	for _, p := range unused {
		r.problems.Errorf(p.at.Position(), "%q matches no %s that is declared here or is in the input; %s", p.key, strings.ToLower(string(kind)), fix+text.Suggest(p.key, names))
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
