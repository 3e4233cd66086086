package expand

import (
	"cmp"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

func (x *expansion) expandTrigger(t config.Trigger, function, namespace string) {
	var kind fission.Kind
	var spec *node.Node
	switch {
	case t.HTTP != nil:
		methods := node.List()
		for _, m := range t.HTTP.Methods {
			methods.Content = append(methods.Content, node.String(string(m)))
		}
		if len(methods.Content) == 0 && node.Get(t.Spec.Node, "method") == nil {
			methods = node.Strings("GET")
		}
		// The CRD's rules read relativeurl, so it must be there even when empty.
		kind = fission.HTTPTrigger
		spec = node.Map(node.S("relativeurl", t.HTTP.Path), node.Optional("prefix", t.HTTP.Prefix),
			node.Optional("host", t.HTTP.Host), node.F("methods", methods))
	case t.Queue != nil:
		kind, spec = fission.QueueTrigger,
			node.Map(node.S("messageQueueType", t.Queue.Type), node.S("topic", t.Queue.Topic),
				node.S("mqtkind", "keda"), node.S("contentType", "application/json"))
	case t.Watch != nil:
		kind, spec = fission.WatchTrigger, node.Map(node.S("type", string(t.Watch.Type)))
	default:
		kind, spec = fission.TimeTrigger, node.Map(node.S("cron", t.Cron))
	}
	node.Set(spec, node.Map(node.S("type", "name"), node.S("name", function)), "functionref")
	o := x.Set.Declare(kind, cmp.Or(t.Name, function), namespace, spec, t.Position())
	x.ApplyExtras(o, t.Extras)
	o.CompleteQueue()
}
