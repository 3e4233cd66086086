package transform

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/leaf/node"
	"github.com/fission-krm/fission-krm/internal/model"
	"github.com/fission-krm/fission-krm/internal/rules/preview"
	"github.com/fission-krm/fission-krm/internal/rules/route"
	"github.com/fission-krm/fission-krm/pkg/config"
	"github.com/fission-krm/fission-krm/pkg/diag"
	"github.com/fission-krm/fission-krm/pkg/fission"
)

func (v overlaying) overlayTriggers(ctx context.Context) error {
	var patches []patch
	matched := map[string][]*model.Object{}
	for key, p := range v.Settings.Triggers {
		patches = append(patches, patch{key: key, at: v.Settings.Field("triggers", key),
			apply: func(o *model.Object, _ bool) {
				v.changeTrigger(o, p)
				matched[key] = append(matched[key], o)
			}})
	}
	triggers := section{"trigger", model.TriggerKinds()}
	err := v.applyPatches(ctx, triggers, patches, v.Set.OfKind(triggers.kinds...))
	for _, key := range slices.Sorted(maps.Keys(matched)) {
		v.reportSkipped(key, matched[key])
	}
	return err
}

func (v overlaying) changeTrigger(o *model.Object, p config.TriggerPatch) {
	set := func(field, value string) {
		if value != "" {
			node.SetText(o.Spec(), value, field)
		}
	}
	o.Enabled = cmp.Or(p.Enabled, o.Enabled)
	switch kind := o.Kind(); {
	case kind == fission.HTTPTrigger:
		// The patch is written for the route as it is declared. A prefix replaces an earlier one, and goes on last.
		route.RemovePrefix(o.Object, pathPrefix(o))
		defer func() { route.AddPrefix(o.Object, pathPrefix(o)) }()
		if p.HTTP != nil {
			v.changeRoute(o, *p.HTTP)
		}
	case kind == fission.TimeTrigger:
		set("cron", p.Cron)
	case kind == fission.QueueTrigger && p.Queue != nil:
		set("messageQueueType", p.Queue.Type)
		setTopic(o, p.Queue.Topic)
	case kind == fission.WatchTrigger && p.Watch != nil:
		set("type", string(p.Watch.Type))
	}
	if !suits(p.Spec, o) { // a function's triggers share its name, and a field of one kind is not for the others
		p.Spec = config.Raw{}
	}
	v.ApplyExtras(o, p.Extras)
}

// setTopic also changes the same topic in the metadata, which is what KEDA scales by.
func setTopic(trigger *model.Object, topic string) {
	old := node.Text(trigger.Spec(), "topic")
	if topic == "" {
		return
	}
	node.SetText(trigger.Spec(), topic, "topic")
	for _, key := range []string{"topic", "queueName", "subject", "listName", "streamName"} {
		if field := node.Get(trigger.Spec(), "metadata", key); field != nil && field.Value == old {
			node.Retext(field, topic)
		}
	}
}

func pathPrefix(trigger *model.Object) string {
	return preview.PathPrefix(trigger.Object) + trigger.Annotation(model.AnnotationPathPrefix)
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
		route.SetHost(o.Object, p.Host)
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
	if o.SetAnnotation(model.AnnotationPathPrefix, prefix); prefix != "" && route.ShowsPrefix(o.Object) {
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
		kind := model.TriggerKinds()[i]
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
