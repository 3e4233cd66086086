// Package runtimes knows how each of Fission's language runtimes shows that it has loaded a function.
package runtimes

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// Runtime is how one behaves. The zero value is for an image that we know nothing of.
type Runtime struct {
	Name string
	// Signal, if set, is a request that the runtime answers by itself once it has loaded the code.
	Signal *Signal
	// IsEager means that loading fails if the code is broken. The others report success, and load at each request.
	IsEager bool
	// ForgetsOnRestart means that its container comes back with no function, while its pod stays in use.
	ForgetsOnRestart bool
	IsNode           bool

	answersHealth, routesOnlyRoot bool
}

// Signal is a request that runs none of the function's code, and its answer.
type Signal struct {
	Method, Path, Body string
	Status             int
}

// Names returns the runtimes that Of knows.
func Names() []string {
	return []string{
		"binary", "dotnet", "dotnet20", "dotnet8", "go", "jvm", "jvm-jersey", "node", "perl", "php", "python",
		"python-fastapi", "ruby", "rust", "tensorflow-serving",
	}
}

// Of returns the runtime of a name, as fission.Object.Runtime gives it.
func Of(name string) Runtime {
	// Python's store what they have loaded, and dotnet8 and binary are not known to lose it.
	remembers := []string{"python", "python-fastapi", "dotnet8", "binary"}
	isKnown := slices.Contains(append(Names(), "nodejs", "php7"), name)
	r := Runtime{Name: name, ForgetsOnRestart: isKnown && !slices.Contains(remembers, name)}
	switch name {
	case "python", "python-fastapi", "go", "ruby", "rust", "tensorflow-serving":
		r.Signal = &Signal{Method: http.MethodGet, Path: "/healthz", Status: http.StatusOK}
		r.IsEager, r.answersHealth = true, true
	case "node", "nodejs": // it has no health route, but refuses to load twice
		r.Signal = &Signal{Method: http.MethodPost, Path: "/v2/specialize", Body: "{}", Status: http.StatusBadRequest}
		r.IsEager, r.IsNode = true, true
	case "jvm":
		r.IsEager = true
	case "jvm-jersey", "perl", "dotnet", "dotnet20":
		r.IsEager, r.routesOnlyRoot = true, true
	case "dotnet8", "binary":
		r.answersHealth = true
	case "php", "php7":
		r.routesOnlyRoot = true
	}
	return r
}

// WhyUnreachable says why the runtime would not hand a request for a path to the function's code, or returns "".
func (r Runtime) WhyUnreachable(path string) string {
	path, _, _ = strings.Cut(cmp.Or(path, "/"), "?")
	switch {
	case r.Name == "" || path == "/":
		return ""
	case r.routesOnlyRoot:
		return fmt.Sprintf("the %s runtime hands only / to the code, so %s never reaches it; write `path: /`, "+
			"with a query if the code must know that it is a check", r.Name, path)
	case r.answersHealth && path == "/healthz", path == "/specialize" || path == "/v2/specialize":
		return fmt.Sprintf("the %s runtime answers %s by itself, so the check would pass whatever the code does; "+
			"use another path, as in `path: /ping`", r.Name, path)
	}
	return ""
}
