package config

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// decoder fills the config types from values. It exists because the YAML
// libraries stop at the first unknown field, convert 1.10 to a string without
// a word, and forget where each value was written.
type decoder struct {
	problems diag.Collector
	// broken holds values that did not decode. Checks on them would only mislead.
	broken map[*value]bool
	fields map[reflect.Type]map[string]field
	paths  []Path
	size   int // as in Config.Size, of all configs of the file so far
	// unchecked is set inside `defaults` and `each`, which are checked once they are complete.
	unchecked bool
}

func newDecoder() *decoder {
	return &decoder{broken: map[*value]bool{}, fields: map[reflect.Type]map[string]field{}}
}

// checker is a type with rules beyond those of its fields.
type checker interface{ check(*decoder) }

func (d *decoder) errorf(at Location, format string, args ...any) {
	if !d.broken[at.v] {
		d.problems.Errorf(at.Position(), format, args...)
	}
}

func (d *decoder) reject(v *value, format string, args ...any) {
	d.problems.Errorf(Location{v}.Position(), format, args...)
	d.broken[v] = true
}

func (d *decoder) decode(v *value, out reflect.Value) {
	if v.isNull() {
		return
	}
	switch target := out.Addr().Interface().(type) {
	case *Path:
		*target = Path{Location{v}, d.slashed(v)}
		d.paths = append(d.paths, *target)
	case *Pattern:
		*target = Pattern(d.slashed(v))
	case *Raw:
		if d.expect(v, yaml.MappingNode) {
			*target = Raw{Location{v}, v.yaml()}
			d.refuseOctal(v)
		}
	case *EnvValue:
		if !v.isMap() {
			*target = EnvValue{Location: Location{v}, Value: d.text(v)}
			return
		}
		d.decodeStruct(v, out)
	case *Checks:
		d.decodeChecks(v, target)
	case *Duration:
		duration, err := time.ParseDuration(v.node.Value)
		if err != nil || duration < 0 {
			d.reject(v, "must be a duration, such as 30s or 2m")
		}
		*target = Duration(duration)
	case *float64:
		var err error
		if *target, err = strconv.ParseFloat(v.node.Value, 64); err != nil {
			d.reject(v, "must be a number, such as 0.5")
		}
	case *Judging:
		d.decodeStruct(v, out)
		target.checkAt(d, Location{v})
	case *Rollout:
		d.decodeStruct(v, out)
		target.checkAt(d, Location{v})
	case *Function:
		outer := d.unchecked
		d.unchecked = outer || v.key == "defaults" || !v.get("each").isNull()
		d.decodeStruct(v, out)
		d.unchecked = outer
	case Enum:
		out.SetString(d.enum(v, target.Values()))
	default:
		d.decodeByKind(v, out)
	}
}

func (d *decoder) decodeChecks(v *value, checks *Checks) {
	switch {
	case v.node.Tag == yaml.NodeTagBool:
		checks.Skip = !strings.EqualFold(v.node.Value, "true")
	case v.node.Kind == yaml.SequenceNode:
		d.decodeList(v, reflect.ValueOf(&checks.Requests).Elem())
	default:
		checks.Requests = make([]Check, 1)
		d.decodeStruct(v, reflect.ValueOf(&checks.Requests[0]).Elem())
	}
}

func (d *decoder) decodeByKind(v *value, out reflect.Value) {
	switch out.Kind() {
	case reflect.Pointer:
		out.Set(reflect.New(out.Type().Elem()))
		d.decode(v, out.Elem())
	case reflect.Struct:
		d.decodeStruct(v, out)
	case reflect.Slice:
		d.decodeList(v, out)
	case reflect.Map:
		d.decodeMap(v, out)
	case reflect.Int:
		out.SetInt(d.number(v))
	case reflect.Bool:
		if v.node.Tag != yaml.NodeTagBool {
			d.reject(v, "must be true or false")
		}
		out.SetBool(strings.EqualFold(v.node.Value, "true"))
	default:
		out.SetString(d.text(v))
	}
}

func (d *decoder) expect(v *value, kind yaml.Kind) bool {
	switch {
	case v.node.Kind == kind:
		return true
	case kind == yaml.SequenceNode:
		d.reject(v, "must be a list; put it in [brackets], or start each item with a dash")
	case kind == yaml.MappingNode && v.key == "env":
		d.reject(v, "must be a map from name to value, as in {LOG_LEVEL: warn}")
	case kind == yaml.MappingNode:
		d.reject(v, "must be a map of `key: value` pairs")
	case v.isMap():
		d.reject(v, "must be text, not a map; quote a value that starts with { or holds \": \"")
	default:
		d.reject(v, "must be text, not a list; give one value, and quote it if it starts with [")
	}
	return false
}

func (d *decoder) text(v *value) string {
	if !d.expect(v, yaml.ScalarNode) {
		return ""
	}
	what := ""
	switch v.node.Tag {
	case yaml.NodeTagString:
		return v.node.Value
	case yaml.NodeTagInt, yaml.NodeTagFloat:
		what = "a number"
	case yaml.NodeTagBool:
		what = "a boolean"
	case node.TagTimestamp:
		what = "a date"
	default:
		what = "the tag " + v.node.Tag
	}
	d.reject(v, "YAML reads this as %s, which kustomize may respell (1.10 becomes 1.1); quote it", what)
	return v.node.Value
}

func (d *decoder) slashed(v *value) string {
	if v.verbatim {
		return d.text(v)
	}
	return strings.ReplaceAll(d.text(v), `\`, "/")
}

func (d *decoder) number(v *value) int64 {
	n, err := strconv.ParseInt(v.yaml().Value, 10, 32)
	if placeholder := text.Placeholder(v.node.Value); placeholder != "" {
		d.reject(v, "must be a whole number; %s", text.PlaceholderAdvice(placeholder))
	} else if d.refuseOctal(v); err != nil || n < 0 {
		d.reject(v, "must be a whole number from 0 to 2147483647")
	}
	return n
}

// refuseOctal reports numbers at or below v whose leading zero changes their value. A file's mode is meant that way.
func (d *decoder) refuseOctal(v *value) {
	for _, child := range v.children {
		d.refuseOctal(child)
	}
	octal, decimal, isAmbiguous := node.Octal(v.node)
	if isAmbiguous &&
		!strings.HasSuffix(strings.ToLower(v.key), "mode") {
		d.reject(v, "%s is ambiguous, as YAML reads a leading zero as octal; write %d or %d", v.node.Value, decimal,
			octal)
	}
}

func (d *decoder) enum(v *value, values []string) string {
	s := d.text(v)
	if i := indexFold(values, s); i >= 0 {
		return values[i]
	}
	if !d.broken[v] {
		d.reject(v, "unknown value %q; %s", s, text.Suggest(s, values))
	}
	return s
}

func (d *decoder) decodeList(v *value, out reflect.Value) {
	if !d.expect(v, yaml.SequenceNode) {
		return
	}
	out.Set(reflect.MakeSlice(out.Type(), len(v.children), len(v.children)))
	for i, child := range v.children {
		if child.isNull() {
			d.reject(child, "is empty; fill it in or remove the dash")
		}
		d.decode(child, out.Index(i))
	}
}

func (d *decoder) decodeMap(v *value, out reflect.Value) {
	if !d.expect(v, yaml.MappingNode) {
		return
	}
	out.Set(reflect.MakeMapWithSize(out.Type(), len(v.children)))
	for _, child := range v.children {
		element := reflect.New(out.Type().Elem()).Elem()
		d.decode(child, element)
		out.SetMapIndex(reflect.ValueOf(child.key), element)
	}
}

type field struct {
	index    []int
	required bool
}

func (d *decoder) fieldsOf(t reflect.Type) map[string]field {
	if d.fields[t] == nil {
		d.fields[t] = map[string]field{}
		for _, f := range reflect.VisibleFields(t) {
			name := f.Tag.Get("json")
			if name != "" && name != "-" {
				d.fields[t][name] = field{f.Index, strings.HasPrefix(f.Tag.Get("jsonschema"), "required")}
			}
		}
	}
	return d.fields[t]
}

func (l *Location) locate(v *value) { l.v = v }

func (d *decoder) decodeStruct(v *value, out reflect.Value) {
	fields := d.fieldsOf(out.Type())
	if !v.isMap() {
		d.reject(v, "must be a map with the fields %s", text.List(slices.Sorted(maps.Keys(fields))))
		return
	}
	if located, ok := out.Addr().Interface().(interface{ locate(*value) }); ok {
		located.locate(v)
	}
	for _, child := range v.children {
		if f, ok := fields[child.key]; ok {
			d.decode(child, out.FieldByIndex(f.index))
			continue
		}
		d.reject(child, "unknown field %q; %s", child.key, suggestField(child.key, fields))
		d.broken[v] = true // the field that seems to be missing is probably this one
	}
	if d.unchecked {
		return
	}
	var missing []string
	for name, f := range fields {
		if f.required && isBlank(v.get(name)) {
			missing = append(missing, name)
		}
	}
	slices.Sort(missing)
	if len(missing) > 0 {
		d.errorf(Location{v}, "needs %s", strings.Join(missing, " and "))
	}
	if c, ok := out.Addr().Interface().(checker); ok {
		c.check(d)
	}
}

func suggestField(name string, fields map[string]field) string {
	names := slices.Sorted(maps.Keys(fields))
	if _, near := text.NewChoices(names).Nearest(name); near {
		return text.Suggest(name, names)
	}
	hint := "the fields here are " + strings.Join(names, ", ")
	_, ok := fields["labels"]
	if ok && fields["spec"].index != nil {
		hint += "; Fission's own fields go under spec"
	}
	return hint
}

func isBlank(v *value) bool {
	return v.isNull() || v.node.Kind == yaml.ScalarNode && v.node.Value == ""
}

func written(at Location, fields []string) []string {
	return slices.DeleteFunc(slices.Clone(fields), func(f string) bool { return isBlank(at.v.get(f)) })
}

// exactlyOne returns which of the fields is set.
func (d *decoder) exactlyOne(at Location, fields ...string) string {
	set := written(at, fields)
	switch len(set) {
	case 1:
		return set[0]
	case 0:
		d.errorf(at, "needs one of %s", strings.Join(fields, ", "))
	default:
		d.errorf(at, "has %s; keep only one", strings.Join(set, " and "))
	}
	return ""
}

// refuse reports each of the fields that is set.
func (d *decoder) refuse(at Location, why string, fields ...string) {
	for _, f := range written(at, fields) {
		d.errorf(at.Field(f), "%s %s", f, why)
	}
}
