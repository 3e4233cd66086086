package transform

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/preview"
	"github.com/fission-krm/fission-krm/internal/fission/route"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// changedTrigger is a trigger that an overlay has settings for.
type changedTrigger struct {
	// before is the trigger as it is declared, and patches are the settings, from the least specific on.
	before  fission.Object
	patches []config.TriggerPatch
}

// isSet reports whether the overlay has a value for a field of the trigger's spec.
func (c *changedTrigger) isSet(path ...string) bool {
	return slices.ContainsFunc(c.patches, func(p config.TriggerPatch) bool {
		return node.Get(p.Spec.Node, path...) != nil || path[0] == "topic" && p.Queue != nil && p.Queue.Topic != "" ||
			path[0] == "host" && p.HTTP != nil && p.HTTP.Host != ""
	})
}

func (v overlaying) overlayTriggers(ctx context.Context) error {
	var patches []patch
	matched, changed := map[string][]*model.Object{}, map[*model.Object]*changedTrigger{}
	for key, p := range v.Settings.Triggers {
		patches = append(patches, patch{key: key, at: v.Settings.Field("triggers", key),
			apply: func(o *model.Object, _ bool) {
				if changed[o] == nil { // The patch is written for the route as it is declared. A prefix goes on last.
					route.RemovePrefix(o.Object, pathPrefix(o))
					changed[o] = &changedTrigger{before: fission.Object{Node: node.Clone(o.Node)}}
				}
				v.changeTrigger(o, p)
				changed[o].patches, matched[key] = append(changed[o].patches, p), append(matched[key], o)
			}})
	}
	triggers := section{"trigger", fission.TriggerKinds()}
	err := v.applyPatches(ctx, triggers, patches, v.Set.OfKind(triggers.kinds...))
	for _, o := range v.Set.OfKind(triggers.kinds...) {
		if changed[o] != nil {
			v.followChanges(o, changed[o])
		}
	}
	for _, key := range slices.Sorted(maps.Keys(matched)) {
		v.reportSkipped(key, matched[key])
	}
	return err
}

// followChanges brings in step the fields that are linked to those that the overlay has changed.
func (v overlaying) followChanges(o *model.Object, c *changedTrigger) {
	at := c.patches[len(c.patches)-1].Position()
	if o.Enabled != nil && !*o.Enabled {
		_ = route.AddPrefix(o.Object, pathPrefix(o)) // it is not deployed
		return
	}
	switch o.Kind() {
	case fission.HTTPTrigger:
		for _, echo := range route.Follow(o.Object, c.before, c.isSet) {
			v.Set.Problems.Errorf(at, "%s gets another path, and %s cannot follow, so the Ingress would call the old "+
				"one; set it too, as in %s", o, echo.Field(), echo.Setting(route.Path(o.Object)))
		}
		v.Set.Problems.AddError(at, route.AddPrefix(o.Object, pathPrefix(o)))
	case fission.QueueTrigger:
		for _, echo := range followTopic(o.Object, c.before, c.isSet) {
			v.Set.Problems.Errorf(at, "%s gets another topic, and %s cannot follow, so it would still consume or "+
				"scale by the old one; set it too, as in %s", o, echo.Field(),
				echo.Setting(node.Text(o.Spec(), "topic")))
		}
		isNewInPreview := v.Preview != "" && o.Enabled != nil && o.Annotation(preview.Annotation) == ""
		if isNewInPreview && sharesMessages(o.Object, c.before) {
			v.Set.Problems.Errorf(at, "%s would take messages away from the overlay's own; give the preview a topic, "+
				"as in `queue: {topic: \"%s-%s\"}`, or a consumer group", o, node.Text(o.Spec(), "topic"),
				config.PreviewPlaceholder)
		}
	}
}

func (v overlaying) changeTrigger(o *model.Object, p config.TriggerPatch) {
	set := func(field, value string) {
		if value != "" {
			node.SetText(o.Spec(), value, field)
		}
	}
	o.Enabled = cmp.Or(p.Enabled, o.Enabled)
	kind := o.Kind()
	switch {
	case kind == fission.HTTPTrigger && p.HTTP != nil:
		v.changeRoute(o, *p.HTTP)
	case kind == fission.TimeTrigger:
		set("cron", p.Cron)
	case kind == fission.QueueTrigger && p.Queue != nil:
		set("messageQueueType", p.Queue.Type)
		set("topic", p.Queue.Topic)
	case kind == fission.WatchTrigger && p.Watch != nil:
		set("type", string(p.Watch.Type))
	}
	if !suits(p.Spec, o) { // a function's triggers share its name, and a field of one kind is not for the others
		p.Spec = config.Raw{}
	}
	v.ApplyExtras(o, p.Extras)
}

func pathPrefix(trigger *model.Object) string {
	return preview.PathPrefix(trigger.Object) + trigger.Annotation(fission.AnnotationPathPrefix)
}

func suits(spec config.Raw, trigger *model.Object) bool {
	return spec.Node != nil && !slices.ContainsFunc(fission.CheckPatch(trigger.Kind(), spec.Node),
		func(m fission.Mismatch) bool { return m.Unknown })
}

func (v overlaying) changeRoute(o *model.Object, p config.HTTPPatch) {
	if p.Path+p.Prefix != "" {
		route.SetPath(o.Object, p.Path, p.Prefix)
	}
	if p.Host != "" {
		node.SetText(o.Spec(), p.Host, "host")
	}
	if len(p.Methods) > 0 {
		node.Delete(o.Spec(), "method")
		node.Set(o.Spec(), node.List(), "methods")
		for _, method := range p.Methods {
			node.Append(o.Spec(), node.String(string(method)), "methods")
		}
	}
	if p.PathPrefix == "" {
		return
	}
	prefix := strings.TrimRight(p.PathPrefix, "/")
	o.SetAnnotation(fission.AnnotationPathPrefix, prefix)
	if prefix != "" && route.ShowsPrefix(o.Object) {
		v.Set.Problems.Warnf(p.Field("pathPrefix").Position(),
			"%s has keepPrefix, so its function will see paths that "+
				"start with %s; let it accept those, or give this trigger `pathPrefix: /`", o, prefix)
	}
}

// reportSkipped reports the settings of a key that apply to none of its matches.
func (v overlaying) reportSkipped(key string, matches []*model.Object) {
	p, severity := v.Settings.Triggers[key], diag.Warning
	if specificity(key) == exactName && v.Settings.Lock.Text == "" { // else that kind may come with the next promote
		severity = diag.Error
	}
	for i, field := range []string{"http", "cron", "queue", "watch"} {
		kind := fission.TriggerKinds()[i]
		if p.Has(field) && !slices.ContainsFunc(matches, func(o *model.Object) bool { return o.Kind() == kind }) {
			v.Set.Problems.Add(diag.Diagnostic{Severity: severity, Position: p.Field(field).Position(),
				Message: "has no effect, as no " + string(kind) + " has this name; " +
					"an overlay changes triggers, and cannot add one or change its kind"})
		}
	}
	if !slices.ContainsFunc(matches, func(o *model.Object) bool { return suits(p.Spec, o) }) {
		for _, o := range matches { // which reports the fields, unless a later Fission may have them
			v.ApplyExtras(o, config.Extras{Spec: p.Spec})
		}
	}
}
