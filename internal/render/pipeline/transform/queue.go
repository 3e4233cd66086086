package transform

import (
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// followTopic keeps a queue trigger's topic and the fields of KEDA and its connector in step. isSet reports the
// fields that the overlay has set itself. It returns the fields that decide what is consumed, and could not follow.
func followTopic(trigger, before fission.Object, isSet func(path ...string) bool) (stale []fission.Echo) {
	old := node.Text(before.Spec(), "topic")
	echoes := trigger.Echoes(fission.EchoedTopic)
	for _, echo := range echoes { // the overlay may have changed only the scaler's side
		wasSame := echo.Repeats && node.Text(before.Spec(), echo.Path...) == old
		if wasSame && echo.Node.Value != old && !isSet("topic") {
			node.SetText(trigger.Spec(), echo.Node.Value, "topic")
		}
	}
	topic := node.Text(trigger.Spec(), "topic")
	for _, echo := range echoes {
		start, endsInTopic := strings.CutSuffix("/"+echo.Node.Value, "/"+old) // as a URL or a resource's full name does
		switch {
		case topic == old || isSet(echo.Path...):
		case echo.Repeats && endsInTopic:
			node.Retext(echo.Node, (start + "/" + topic)[1:])
		case echo.Decides:
			stale = append(stale, echo)
		}
	}
	return stale
}

// sharesMessages reports whether two of KEDA's triggers are one consumer, so that each message goes to only one.
func sharesMessages(a, b fission.Object) bool {
	source := func(o fission.Object) string {
		spec := o.Spec()
		return node.Canonical(node.List(node.Get(spec, "messageQueueType"), node.Get(spec, "topic"),
			node.Get(spec, "metadata"), node.Get(spec, "secret")))
	}
	return node.Text(a.Spec(), "mqtkind") == "keda" && source(a) == source(b)
}
