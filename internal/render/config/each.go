package config

import (
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// For returns the function that an entry with `each` stands for at one match.
// rel is the slash-separated path of the match, relative to the config.
func (f Function) For(rel string, isDir bool) (Function, error) {
	file := path.Base(rel)
	stem := file
	if !isDir {
		stem = strings.TrimSuffix(file, path.Ext(file))
	}
	label := text.Label(stem)
	entry := f.v.without("each")
	if isBlank(entry.get("name")) {
		name := *f.v.get("each")
		name.key, name.node = "name", node.String("{name}")
		entry = entry.replacing(&name)
	}
	if label == "" && strings.Contains(entry.text("name"), "{name}") {
		return Function{}, fmt.Errorf("%s has no letter or digit from a to z or 0 to 9 to make a name of; rename it",
			rel)
	}
	placeholders := []string{"{path}", rel, "{file}", file, "{stem}", stem, "{name}", label}
	escaped := slices.Clone(placeholders)
	for i := 1; i < len(escaped); i += 2 {
		escaped[i] = source.Escape(escaped[i])
	}
	fill := filler{strings.NewReplacer(placeholders...), strings.NewReplacer(append(escaped, `\`, "/")...)}

	d := newDecoder()
	var expanded Function
	d.decode(fill.value(entry, false), reflect.ValueOf(&expanded).Elem())
	expanded.Inherited.Variables = fill.variables(f.Inherited.Variables)
	if spec := f.Inherited.Spec; spec.Node != nil {
		expanded.Inherited.Spec = Raw{spec.Location, fill.value(spec.v, false).yaml()}
	}
	return expanded, d.problems.Err()
}

// filler fills placeholders. In a pattern a file's name must match only itself, whatever it holds.
type filler struct{ text, pattern *strings.Replacer }

func (f filler) value(v *value, isPattern bool) *value {
	filled := *v
	filled.key = f.text.Replace(v.key)
	if !v.isMap() && !v.isList() {
		scalar, replacer := *v.node, f.text
		if isPattern {
			filled.verbatim, replacer = true, f.pattern
		}
		scalar.Value = replacer.Replace(scalar.Value)
		filled.node = &scalar
		return &filled
	}
	isPattern = v.isList() && slices.Contains([]string{"include", "exclude", "executable", "allow"}, v.key)
	filled.children = make([]*value, len(v.children))
	for i, child := range v.children {
		filled.children[i] = f.value(child, isPattern)
	}
	return &filled
}

func (f filler) variables(v Variables) Variables {
	filled := Variables{EnvFile: Path{v.EnvFile.Location, f.text.Replace(v.EnvFile.Text)}, Env: map[string]*EnvValue{}}
	for name, value := range v.Env {
		filled.Env[name] = nil
		if value != nil {
			filled.Env[name] = new(EnvValue)
			newDecoder().decode(f.value(value.v, false), reflect.ValueOf(filled.Env[name]).Elem())
		}
	}
	return filled
}
