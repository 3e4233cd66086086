package route

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Claim is what the router lets only one HTTPTrigger have: the oldest, in any namespace.
type Claim struct {
	method, host, path string
	isPrefix           bool
}

func (c Claim) String() string { return c.method + " " + c.host + c.path }

// Method returns that of the requests.
func (c Claim) Method() string { return c.method }

// Key tells claims apart, which String does not for a prefix.
func (c Claim) Key() string { return c.String() + " " + strconv.FormatBool(c.isPrefix) }

// AllMethods returns those that a route can have.
func AllMethods() []string {
	return []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "CONNECT", "OPTIONS", "TRACE"}
}

// Methods returns those that an HTTPTrigger answers.
func Methods(trigger fission.Object) []string {
	methods := strings.Fields(node.Text(trigger.Spec(), "method"))
	for _, method := range node.Items(trigger.Spec(), "methods") {
		methods = append(methods, method.Value)
	}
	return methods
}

// Claims returns those of an HTTPTrigger, and none for another kind.
func Claims(trigger fission.Object) (claims []Claim) {
	if trigger.Kind() != fission.HTTPTrigger {
		return nil
	}
	methods := Methods(trigger)
	if node.Get(trigger.Spec(), "corsConfig") != nil {
		methods = append(methods, http.MethodOptions)
	}
	host, prefix := Host(trigger), node.Text(trigger.Spec(), "prefix")
	for _, method := range methods {
		switch {
		case prefix == "":
			claims = append(claims, Claim{method, host, Path(trigger), false})
		case strings.HasSuffix(prefix, "/"):
			claims = append(claims, Claim{method, host, prefix, true})
		default:
			claims = append(claims, Claim{method, host, prefix, false}, Claim{method, host, prefix + "/", true})
		}
	}
	return claims
}

// Delivery is what the router hands to a function.
type Delivery struct {
	Path string
	// Parameters arrive as the headers X-Fission-Params-NAME.
	Parameters map[string]string
}

// Deliver returns what a function gets if a client asks the router for a path, and whether the trigger matches that.
func Deliver(trigger fission.Object, path string) (Delivery, bool) {
	prefix := node.Text(trigger.Spec(), "prefix")
	if prefix == "" {
		parameters, isMatch := fission.MatchRoute(Path(trigger), path)
		return Delivery{Path: "/", Parameters: parameters}, isMatch
	}
	isMatch := path == prefix || strings.HasPrefix(path, strings.TrimSuffix(prefix, "/")+"/")
	if !ShowsPrefix(trigger) {
		path = "/" + strings.TrimPrefix(strings.TrimPrefix(path, prefix), "/")
	}
	return Delivery{Path: path}, isMatch
}

// Example returns a path that a trigger matches, unless one of its parameters refuses the value 1.
func Example(trigger fission.Object) string { return fission.FillRoute(Path(trigger), "1") }
