// Package route edits the fields of an HTTPTrigger that say where it answers, on the router and on an Ingress alike.
package route

import (
	"cmp"
	"strings"

	"github.com/fission-krm/fission-krm/internal/leaf/node"
	"github.com/fission-krm/fission-krm/pkg/fission"
)

// Path returns the prefix that the router matches, or else the whole path.
func Path(trigger fission.Object) string {
	return cmp.Or(node.Text(trigger.Spec(), "prefix"), node.Text(trigger.Spec(), "relativeurl"))
}

// Host returns the host name that the route is limited to, if any.
func Host(trigger fission.Object) string { return node.Text(trigger.Spec(), "host") }

// paths returns the fields that hold a path. Fission gives an Ingress that has none the path of the route.
func paths(trigger fission.Object) (fields []*node.Node) {
	for _, path := range [][]string{{"relativeurl"}, {"prefix"}, {"ingressconfig", "path"}, {"routeConfig", "path"}} {
		if field := node.Get(trigger.Spec(), path...); node.Text(field) != "" {
			fields = append(fields, field)
		}
	}
	return fields
}

// AddPrefix puts a prefix before each path. One that lacks its slash is left for validation to report.
func AddPrefix(trigger fission.Object, prefix string) {
	for _, field := range paths(trigger) {
		if prefix != "" && (strings.HasPrefix(field.Value, "/") || strings.HasPrefix(field.Value, "${")) {
			node.Retext(field, prefix+field.Value)
		}
	}
}

// RemovePrefix undoes AddPrefix.
func RemovePrefix(trigger fission.Object, prefix string) {
	for _, field := range paths(trigger) {
		if rest, ok := strings.CutPrefix(field.Value, prefix+"/"); ok && prefix != "" {
			node.Retext(field, "/"+rest)
		}
	}
}

// ShowsPrefix reports whether the function sees what AddPrefix adds.
func ShowsPrefix(trigger fission.Object) bool {
	return node.Text(trigger.Spec(), "prefix") != "" && strings.EqualFold(node.Text(trigger.Spec(), "keepPrefix"),
		"true")
}

// SetPath replaces the route by a whole path or by a prefix. An Ingress that had the same path follows.
func SetPath(trigger fission.Object, whole, prefix string) {
	old := Path(trigger)
	for _, field := range paths(trigger) {
		if field.Value == old {
			node.Retext(field, whole+prefix)
		}
	}
	node.SetText(trigger.Spec(), whole, "relativeurl") // the CRD's rules read it, even when it is empty
	if node.SetText(trigger.Spec(), prefix, "prefix"); prefix == "" {
		node.Delete(trigger.Spec(), "prefix")
	}
}

// SetHost limits the route to a host. An Ingress that names one follows, or it would claim another overlay's.
func SetHost(trigger fission.Object, host string) {
	spec := trigger.Spec()
	if node.SetText(spec, host, "host"); node.Text(spec, "ingressconfig", "host") != "" {
		node.SetText(spec, host, "ingressconfig", "host")
	}
	if len(node.Items(spec, "routeConfig", "hostnames")) > 0 {
		node.Set(spec, node.Strings(host), "routeConfig", "hostnames")
	}
}
