package transform

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/settings"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Overlay applies the settings of one deployment target.
type Overlay struct {
	Settings config.Overlay
	Root     *source.Root
	// Declared returns the names in the working tree, which a locked overlay's keys may be meant for.
	Declared func(context.Context, ...fission.Kind) []string
	// Preview is the name of the preview, if this is one. Written is Settings before that was filled in.
	Preview string
	Written config.Overlay
	// Promoting means that the lock is a new one, which is being tried.
	Promoting bool
}

type overlaying struct {
	Overlay
	settings.Editor
}

// Apply implements model.Step.
func (overlay Overlay) Apply(ctx context.Context, s *model.Set) error {
	v := overlaying{overlay, settings.Editor{Set: s, Root: overlay.Root}}
	if err := v.overlayEnvironments(ctx); err != nil {
		return err
	}
	if err := v.overlayFunctions(ctx); err != nil {
		return err
	}
	return v.overlayTriggers(ctx)
}

func (v overlaying) overlayEnvironments(ctx context.Context) error {
	environments := slices.DeleteFunc(v.Set.OfKind(fission.Environment), func(env *model.Object) bool {
		return env.IsEnvironmentCopy() && !isVariant(env)
	})
	var patches []patch
	for key, p := range v.Settings.Environments {
		patches = append(patches, patch{key: key, at: v.Settings.Field("environments", key), variables: p.Variables,
			apply: func(o *model.Object, _ bool) {
				image := model.ImageOf(o.Object)
				v.ChangeEnvironment(o, p)
				o.HasOtherImage = o.HasOtherImage || model.ImageOf(o.Object) != image
				o.KeepsBuilder = o.KeepsBuilder || p.Builder != ""
				isForPreview := v.Preview != "" && v.Written.Environments[key].HasPreviewPlaceholder()
				o.Diverges = o.Diverges || o.External || isForPreview
			}})
	}
	return v.applyPatches(ctx, section{"environment", []fission.Kind{fission.Environment}}, patches, environments)
}

func (v overlaying) overlayFunctions(ctx context.Context) error {
	var patches []patch
	matched, raisedBy := map[string][]*model.Object{}, map[*model.Object]config.Location{}
	for key, p := range v.Settings.Functions {
		patches = append(patches, patch{key: key, at: v.Settings.Field("functions", key), variables: p.Variables,
			apply: func(o *model.Object, exact bool) {
				v.ChangeFunction(o, p.Settings, p.Location, exact)
				o.Enabled = cmp.Or(p.Enabled, o.Enabled)
				if !exact {
					matched[key] = append(matched[key], o)
				}
				if p.MinScale != nil {
					raisedBy[o] = p.Field("minScale")
				}
			}})
	}
	functions := v.Set.OfKind(fission.Function)
	err := v.applyPatches(ctx, section{"function", []fission.Kind{fission.Function}}, patches, functions)
	if err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(matched)) {
		v.warnIfSkippedByAll(v.Settings.Functions[key], matched[key])
	}
	for _, fn := range functions {
		if at, ok := raisedBy[fn]; ok {
			v.checkScale(fn, at)
		}
		if fn.Namespace() != "" { // for references that a patch has added
			fn.SetNamespace(fn.Namespace(), nil)
		}
	}
	return nil
}

// warnIfSkippedByAll reports the settings of a glob that apply to none of its matches.
func (v overlaying) warnIfSkippedByAll(p config.FunctionPatch, matches []*model.Object) {
	if p.MinScale != nil && !slices.ContainsFunc(matches, func(o *model.Object) bool {
		return o.Executor() != fission.Poolmgr
	}) {
		v.Set.Problems.Warnf(p.Field("minScale").Position(),
			"has no effect, as every match runs under poolmgr; use `executor: newdeploy` to keep pods warm")
	}
	if p.Image != "" && !slices.ContainsFunc(matches, func(o *model.Object) bool {
		return o.Executor() == fission.Container
	}) {
		v.Set.Problems.Warnf(p.Field("image").Position(), "has no effect, as no match is a container function; "+
			"set the image of their Environment, under environments")
	}
}

// checkScale reports at the overlay what validation would report at the function.
func (v overlaying) checkScale(fn *model.Object, at config.Location) {
	minScale, maxScale := fn.Scale()
	if fn.Executor() != fission.Poolmgr && maxScale < minScale {
		v.Set.Problems.Errorf(at.Position(), "%s: maxScale %d is below minScale %d; raise maxScale too", fn, maxScale,
			minScale)
		node.Set(fn.Spec(), node.Int(minScale), fission.StrategyPath("MaxScale")...)
	}
}

// ReadEnvFiles reads the env files of an overlay, whether or not its keys match, for a root that records them.
type ReadEnvFiles struct {
	Settings config.Overlay
	Root     *source.Root
}

// Apply implements model.Step.
func (r ReadEnvFiles) Apply(_ context.Context, s *model.Set) error {
	editor := settings.Editor{Set: s, Root: r.Root}
	for _, p := range r.Settings.Functions {
		editor.ReadVariables(p.Variables, p.Location)
	}
	for _, p := range r.Settings.Environments {
		editor.ReadVariables(p.Variables, p.Location)
	}
	return nil
}
