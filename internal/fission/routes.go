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
	expression, literal := "", ""
	for rest := route; rest != ""; {
		before, parameter, after, isClosed := cutParameter(rest)
		if !isClosed {
			return "has a brace without its partner, so the router would not serve it; write a parameter like {id}"
		}
		expression, literal, rest = expression+regexp.QuoteMeta(before), literal+before, after
		if parameter != "" {
			name, pattern, hasPattern := strings.Cut(parameter[1:len(parameter)-1], ":")
			if !hasPattern {
				pattern = "[^/]+"
			}
			expression, literal = expression+"(?P<"+name+">"+pattern+")", literal+"x"
		}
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
