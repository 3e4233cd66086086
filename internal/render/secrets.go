package render

import (
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// annotationPlain says that a Secret, or the env files of a config, may be written in the clear.
const annotationPlain = "fission-krm.dev/allow-plain"

// PlainSecrets returns an error for each Secret whose data Files would hold unencrypted, and for each env file
// whose values it would hold although Git ignores it.
func (r *Result) PlainSecrets() (problems diag.List) {
	for _, o := range r.Objects {
		if o.Kind() == fission.Secret && hasPlainValue(o) && !isTrue(o.Annotation(annotationPlain)) {
			problems.Errorf(diag.Position{}, "%s would be written unencrypted, for anyone who can read the output; "+
				"list a manifest that SOPS has encrypted in its place, or annotate it with `%s: \"true\"`", o,
				annotationPlain)
		}
	}
	for _, file := range r.envFiles {
		if path := file.Abs(r.root); r.root.IsGitIgnored(path) {
			problems.Errorf(file.Position(), "Git ignores %s, and its values would be written for anyone who can read "+
				"the output; move the secret ones to a Secret and use secretKeyRef, or if none is secret, annotate "+
				"the config with `%s: \"true\"`", r.root.Display(path), annotationPlain)
		}
	}
	return problems
}

func isTrue(annotation string) bool {
	return annotation != "" && !strings.EqualFold(annotation, "false")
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
