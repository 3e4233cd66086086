// Package route edits the fields of an HTTPTrigger that say where it answers, on the router and on an Ingress alike.
package route

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Path returns the prefix that the router matches, or else the whole path.
func Path(trigger fission.Object) string {
	return cmp.Or(node.Text(trigger.Spec(), "prefix"), node.Text(trigger.Spec(), "relativeurl"))
}

// Host returns the host name that the route is limited to, if any.
func Host(trigger fission.Object) string { return node.Text(trigger.Spec(), "host") }

// paths returns the fields that hold a path. Fission gives an Ingress that has none the path of the route.
func paths(trigger fission.Object) (fields []*node.Node) {
	for _, key := range []string{"relativeurl", "prefix"} {
		if field := node.Get(trigger.Spec(), key); node.Text(field) != "" {
			fields = append(fields, field)
		}
	}
	for _, echo := range trigger.Echoes(fission.EchoedPath) {
		if echo.Repeats {
			fields = append(fields, echo.Node)
		}
	}
	return fields
}

// AddPrefix puts a prefix before each path. One that lacks its slash is left for validation to report.
// It fails if the Ingress would still send requests to the path without the prefix.
func AddPrefix(trigger fission.Object, prefix string) error {
	if prefix == "" {
		return nil
	}
	for _, field := range paths(trigger) {
		if strings.HasPrefix(field.Value, "/") || strings.HasPrefix(field.Value, "${") {
			node.Retext(field, prefix+field.Value)
		}
	}
	for _, config := range []string{"ingressconfig", "routeConfig"} {
		for key, value := range node.Entries(trigger.Spec(), config, "annotations") {
			if !strings.Contains(value.Value, prefix+"/") && rewritesPath(trigger, key.Value, value) {
				return fmt.Errorf("%s: the annotation %s rewrites the path in a way that cannot follow the prefix %s"+
					", so requests could run another function; in the overlay, write it with that prefix, or remove "+
					"it with `spec: {%s: {annotations: {%[2]s: null}}}`", trigger, key.Value, prefix, config)
			}
		}
	}
	return nil
}

func rewritesPath(trigger fission.Object, key string, value *node.Node) bool {
	isEcho := slices.ContainsFunc(trigger.Echoes(fission.EchoedPath), func(echo fission.Echo) bool {
		return echo.Node == value && echo.Decides
	})
	return isEcho && !text.HasScheme(value.Value) || strings.HasSuffix(key, "/strip-path") && value.Value == "true" ||
		strings.HasSuffix(key, "snippet") && strings.Contains(value.Value, "rewrite ")
}

// RemovePrefix undoes AddPrefix.
func RemovePrefix(trigger fission.Object, prefix string) {
	for _, field := range paths(trigger) {
		rest, ok := strings.CutPrefix(field.Value, prefix+"/")
		if ok && prefix != "" {
			node.Retext(field, "/"+rest)
		}
	}
}

// ShowsPrefix reports whether the function sees what AddPrefix adds.
func ShowsPrefix(trigger fission.Object) bool {
	return node.Text(trigger.Spec(), "prefix") != "" && strings.EqualFold(node.Text(trigger.Spec(), "keepPrefix"),
		"true")
}

// SetPath replaces the route by a whole path or by a prefix.
func SetPath(trigger fission.Object, whole, prefix string) {
	node.SetText(trigger.Spec(), whole, "relativeurl") // the CRD's rules read it, even when it is empty
	node.SetText(trigger.Spec(), prefix, "prefix")
	if prefix == "" {
		node.Delete(trigger.Spec(), "prefix")
	}
}

// Follow makes the Ingress of a trigger follow a change of its path or host, apart from the fields for which isSet
// is true. It returns the fields that decide where requests go, and could not follow.
func Follow(trigger, before fission.Object, isSet func(path ...string) bool) (stale []fission.Echo) {
	for _, echo := range trigger.Echoes(fission.EchoedHost) {
		host := Host(trigger)
		switch { // one that stayed would claim another overlay's
		case host == "" || !isSet("host") || isSet(echo.Path...):
		case len(echo.Node.Content) > 0:
			node.Set(trigger.Spec(), node.Strings(host), echo.Path...)
		default:
			node.Retext(echo.Node, host)
		}
	}
	old, now := Path(before), Path(trigger)
	for _, echo := range trigger.Echoes(fission.EchoedPath) {
		rest, startsAlike := strings.CutPrefix(echo.Node.Value, fixedStart(old))
		startsAlike = startsAlike && fixedStart(old) != "" && (rest == "" || strings.ContainsAny(rest[:1], "/($"))
		switch {
		case old == now || isSet(echo.Path...):
		case echo.Repeats && echo.Node.Value == old:
			node.Retext(echo.Node, now)
		case echo.Repeats && startsAlike:
			node.Retext(echo.Node, cmp.Or(fixedStart(now)+rest, "/"))
		case echo.Decides:
			stale = append(stale, echo)
		}
	}
	return stale
}

// fixedStart returns the segments of a route that come before its first parameter.
func fixedStart(route string) string {
	if i := strings.Index(route, "{"); i >= 0 {
		route = route[:strings.LastIndex(route[:i], "/")+1]
	}
	return strings.TrimSuffix(route, "/")
}
