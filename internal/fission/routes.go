package fission

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode"
)

// routeProblem says why Fission's router could not compile a route, or why no request would ever match it.
func routeProblem(route string) string {
	expression, literal, isClosed := readRoute(route, "x")
	if !isClosed {
		return "has a brace without its partner, so the router would not serve it; write a parameter like {id}"
	}
	if literal != route { // only a route with parameters is an expression
		if _, err := regexp.Compile(expression); err != nil {
			return fmt.Sprintf("has a parameter that the router cannot compile (%v); write it like {id} or "+
				"{id:[0-9]+}, with a name of letters, digits and underscores", err)
		}
	}
	decoded, err := url.PathUnescape(literal)
	switch {
	case strings.ContainsAny(literal, "?#"):
		return "has a query or a fragment, and the router matches only the path; remove it, and read the query in " +
			"the function"
	case err == nil && decoded != literal:
		decoded, _ = url.PathUnescape(route)
		return fmt.Sprintf("is percent-encoded, and the router matches the decoded path; write %q", decoded)
	case strings.TrimSpace(literal) != literal || strings.ContainsFunc(literal, unicode.IsControl):
		return "ends in a space or holds a control character, which no client would send; remove it"
	case strings.Contains(literal+"/", "/./"):
		return "has a \".\" segment, which clients take out; remove it"
	}
	return ""
}

// cutParameter cuts a route around its first parameter, whose pattern may have braces of its own.
func cutParameter(route string) (before, parameter, after string, isClosed bool) {
	start, depth := 0, 0
	for i, c := range route {
		switch {
		case c == '{' && depth == 0:
			start, depth = i, 1
		case c == '{':
			depth++
		case c == '}' && depth == 0:
			return "", "", "", false
		case c == '}' && depth == 1:
			return route[:start], route[start : i+1], route[i+1:], true
		case c == '}':
			depth--
		}
	}
	return route, "", "", depth == 0
}

// readRoute returns the expression that the router makes of a route, and the route with a value for each parameter.
func readRoute(route, value string) (expression, filled string, isClosed bool) {
	for rest := route; rest != ""; {
		before, parameter, after, isClosed := cutParameter(rest)
		if !isClosed {
			return "", "", false
		}
		expression, filled, rest = expression+regexp.QuoteMeta(before), filled+before, after
		if parameter != "" {
			name, pattern, hasPattern := strings.Cut(parameter[1:len(parameter)-1], ":")
			if !hasPattern {
				pattern = "[^/]+"
			}
			expression, filled = expression+"(?P<"+name+">"+pattern+")", filled+value
		}
	}
	return expression, filled, true
}

// FillRoute returns a route with one value for each of its parameters.
func FillRoute(route, value string) string {
	_, filled, _ := readRoute(route, value)
	return filled
}

// MatchRoute reports whether a route matches a whole path, and returns the values of its parameters.
func MatchRoute(route, path string) (parameters map[string]string, isMatch bool) {
	expression, _, _ := readRoute(route, "")
	compiled, err := regexp.Compile("^" + expression + "$")
	if err != nil {
		return nil, false
	}
	values, parameters := compiled.FindStringSubmatch(path), map[string]string{}
	for i, value := range values {
		if name := compiled.SubexpNames()[i]; name != "" {
			parameters[name] = value
		}
	}
	return parameters, values != nil
}
