package route

import (
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Describe words what calls a trigger of any kind, as in "GET /orders" or "cron @daily".
func Describe(trigger fission.Object) string {
	switch spec := trigger.Spec(); trigger.Kind() {
	case fission.HTTPTrigger:
		path := node.Text(spec, "relativeurl")
		if prefix := node.Text(spec, "prefix"); prefix != "" {
			path = prefix + "*"
		}
		return strings.Join(Methods(trigger), ",") + " " + node.Text(spec, "host") + path
	case fission.TimeTrigger:
		return "cron " + node.Text(spec, "cron")
	case fission.QueueTrigger:
		return "queue " + node.Text(spec, "topic")
	default:
		return "watch " + node.Text(spec, "type")
	}
}
