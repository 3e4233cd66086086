package render

import (
	"strings"

	"github.com/fission-krm/fission-krm/internal/leaf/node"
	"github.com/fission-krm/fission-krm/pkg/diag"
	"github.com/fission-krm/fission-krm/pkg/fission"
)

// annotationPlain, with any value, says that a Secret may be written in the clear.
const annotationPlain = "fission-krm.dev/allow-plain"

// PlainSecrets returns a warning for each Secret whose data Files would hold unencrypted, and for each env file
// whose values it would hold although Git ignores it.
func (r *Result) PlainSecrets() (warnings diag.List) {
	for _, o := range r.Objects {
		if o.Kind() == fission.Secret && hasPlainValue(o) && o.Annotation(annotationPlain) == "" {
			warnings.Warnf(diag.Position{}, "%s is written unencrypted, for anyone who can read the output; "+
				"list a manifest that SOPS has encrypted in its place, or annotate it with `%s: \"true\"`", o,
				annotationPlain)
		}
	}
	seen := map[string]bool{}
	for _, file := range r.envFiles {
		path := file.Abs(r.root)
		if !seen[path] && r.root.IsGitIgnored(path) {
			warnings.Warnf(file.Position(), "Git ignores %s, and its values are written for anyone who can read the "+
				"output; move the secret ones to a Secret, and take the file out of .gitignore", r.root.Display(path))
		}
		seen[path] = true
	}
	return warnings
}

// hasPlainValue looks at each value, since a patch can add one to a Secret that SOPS has encrypted.
func hasPlainValue(secret fission.Object) bool {
	for _, field := range []string{"data", "stringData"} {
		for _, value := range node.Entries(secret.Node, field) {
			if value.Value != "" && !strings.HasPrefix(value.Value, "ENC[") {
				return true
			}
		}
	}
	return false
}
