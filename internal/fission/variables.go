package fission

import (
	"strings"

	"github.com/fission-krm/fission-krm/internal/support/node"
)

// UsedVariables returns the other variables that an entry of a container's env names as $(NAME).
func UsedVariables(variable *node.Node) (names []string) {
	rest := node.Text(variable, "value")
	for {
		_, after, found := strings.Cut(rest, "$")
		if !found {
			return names
		}
		rest = strings.TrimPrefix(after, "$") // $$ is a dollar sign
		if inner, opens := strings.CutPrefix(after, "("); opens {
			name, after, closes := strings.Cut(inner, ")")
			if closes && name != node.Text(variable, "name") {
				names = append(names, name)
			}
			rest = after
		}
	}
}

// variableRules checks containers that Fission merges into one.
func (v *validation) variableRules(o Object, containers []*node.Node) {
	seen, usedBy := map[string]bool{}, map[string]string{}
	for _, c := range containers {
		for _, variable := range node.Items(c, "env") {
			name := node.Text(variable, "name")
			if seen[name] {
				v.errorf(o, "the variable %s is set twice, and Fission fails on a duplicate; "+
					"remove one, or override it with `env`", name)
			} else if user := usedBy[name]; user != "" {
				v.errorf(o, "the variable %s uses $(%s), which comes after it, so the pod would get that text; "+
					"list %[2]s first. If they use each other, or the text is meant, write $$(%[2]s)", user, name)
			}
			seen[name] = true
			for _, used := range UsedVariables(variable) {
				usedBy[used] = name
			}
		}
	}
}
