package config

import (
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Limits on a config.
const (
	MaxSize      = 4 << 20 // bytes in one file; 2,000 functions take a tenth of it
	MaxFromDepth = 16
	// maxValues bounds the Size of the configs in one file.
	maxValues = 500_000
)

// Is reports whether a document is meant to be a config.
func Is(doc *yaml.Node) bool {
	return node.Text(doc, "kind") == Kind && strings.HasPrefix(node.Text(doc, "apiVersion"), fission.OurGroup+"/")
}

// Load returns the configs in the file at the absolute path p.
func Load(root *source.Root, p string) ([]*Config, error) {
	docs, origin, err := readDocuments(root, p, MaxSize)
	if err != nil {
		return nil, err
	}
	var configs []*Config
	var found diag.Collector
	size := 0
	for i := 0; i < len(docs) && size <= maxValues; i++ {
		d := newDecoder()
		d.size = size
		c, err := d.config(root, docs[i], origin)
		found.AddError(diag.Position{File: origin.File}, err)
		configs, size = append(configs, c), d.size
	}
	if err := found.Err(); err != nil {
		return nil, err
	}
	return configs, nil
}

func readDocuments(root *source.Root, p string, limit int) ([]*yaml.Node, Origin, error) {
	origin := Origin{File: root.Display(p), Dir: filepath.Dir(p), HasLines: true}
	data, err := root.ReadFile(p)
	if err != nil {
		return nil, origin, err
	}
	if len(data) > limit {
		return nil, origin, fmt.Errorf("%s is over the limit of %s; keep code in files, not inline", origin.File,
			text.Size(int64(limit)))
	}
	docs, err := node.ParseWithin(data, maxValues)
	if err != nil {
		return nil, origin, fmt.Errorf("%s: %w", origin.File, err)
	}
	if len(docs) == 0 {
		return nil, origin, fmt.Errorf("%s is empty; `fission-krm init` writes a config to start from", origin.File)
	}
	return docs, origin, nil
}

// Decode returns the config in doc, which it does not change. If the config is
// at fault, the error is a diag.List.
func Decode(root *source.Root, doc *yaml.Node, origin Origin) (*Config, error) {
	return newDecoder().config(root, doc, origin)
}

// Size returns how many YAML values the config holds, with those that `from` and `defaults` add.
func (c *Config) Size() int { return c.size }

// fits counts values that are about to be held, and reports whether they are within the limit.
func (d *decoder) fits(v *value, values int) bool {
	d.size += values
	if d.size > maxValues {
		d.errorf(Location{v}, "with `from` and `defaults`, the config has more than %d values; split it", maxValues)
	}
	return d.size <= maxValues
}

func (d *decoder) config(root *source.Root, doc *yaml.Node, origin Origin) (*Config, error) {
	doc = node.Clone(doc)
	if err := node.Flatten(doc); err != nil {
		return nil, err
	}
	c, sizeBefore := &Config{}, d.size
	v := d.inherit(root, newValue(doc, &origin, nil), c, nil)
	if v == nil {
		return nil, d.problems.List()
	}
	complete := applyDefaults(v)
	if !d.fits(v, Location{complete}.Size()-Location{v}.Size()) {
		return nil, d.problems.List()
	}
	c.size = d.size - sizeBefore
	d.decode(complete, reflect.ValueOf(c).Elem())
	for i := range c.Spec.Functions {
		c.Spec.Functions[i].inherit(c.Spec.Defaults)
	}
	if defaults := c.Spec.Defaults; defaults != nil {
		defaults.checkVariables(d, defaults.Location)
	}
	c.Spec.checkLocks(d, root)
	if err := d.problems.Err(); err != nil {
		return nil, err
	}
	c.paths = append(c.paths, d.paths...)
	return c, nil
}

func (d *decoder) isKind(v *value, kind string) bool {
	at := Location{v}
	switch {
	case v.text("kind") != kind:
		d.errorf(at.Field("kind"), "expected `kind: %s`, found %q; keep other objects in a file of their own", kind,
			v.text("kind"))
	case v.text("apiVersion") != fission.OurAPIVersion:
		d.errorf(at.Field("apiVersion"), "expected `apiVersion: %s`, found %q; correct it, or upgrade fission-krm",
			fission.OurAPIVersion, v.text("apiVersion"))
	default:
		return true
	}
	return false
}

// inherit returns v merged with the configs that it is `from`, or nil after an error.
func (d *decoder) inherit(root *source.Root, v *value, c *Config, chain []string) *value {
	if !d.isKind(v, Kind) || !d.fits(v, Location{v}.Size()) {
		return nil
	}
	var from Path
	d.decode(v.get("spec", "from"), reflect.ValueOf(&from).Elem())
	if from.Text == "" {
		return v
	}
	p := from.Abs(root)
	if slices.Contains(chain, p) || len(chain) == MaxFromDepth {
		d.errorf(from.Location, "leads in a circle, or through more than %d other configs; remove a from", MaxFromDepth)
		return nil
	}
	docs, origin, err := readDocuments(root, p, MaxSize)
	if err == nil && len(docs) > 1 {
		err = fmt.Errorf("%s holds %d documents; from needs a file with one config", origin.File, len(docs))
	}
	if err != nil {
		d.errorf(from.Location, "%v", err)
		return nil
	}
	base := d.inherit(root, newValue(docs[0], &origin, nil), c, append(chain, p))
	if base == nil {
		return nil
	}
	c.bases = append(c.bases, Base{Name: base.text("metadata", "name"), Path: p})
	d.refuseEmptyKeys(base.get("spec"), v.get("spec"), "environments", "packages", "functions", "specs", "overlays")
	if overlays := v.get("spec", "overlays"); overlays.isMap() {
		d.refuseEmptyKeys(base.get("spec", "overlays"), overlays, keysOf(overlays)...)
		for _, overlay := range overlays.children {
			d.refuseEmptyKeys(base.get("spec", "overlays", overlay.key), overlay,
				"lock", "environments", "functions", "triggers")
		}
	}
	spec := merge(base.get("spec"), v.get("spec"))
	for _, list := range []string{"environments", "packages", "functions"} {
		first, more := base.get("spec", list), v.get("spec", list)
		if first.isList() && more.isList() {
			spec = spec.replacing(more.with(slices.Concat(first.children, more.children)))
		}
	}
	metadata := v.get("metadata")
	if isBlank(metadata.get("namespace")) {
		metadata = metadata.replacing(base.get("metadata", "namespace"))
	}
	return base.without("spec", "metadata").replacingAll(v.replacing(spec).replacing(metadata))
}

// refuseEmptyKeys reports those of keys that have nothing after them, as when their entries are commented out.
// YAML reads that as null, which removes what the base has.
func (d *decoder) refuseEmptyKeys(base, over *value, keys ...string) {
	for _, key := range keys {
		v := over.get(key)
		if v != nil && v.isNull() && v.node.Value == "" && !base.get(key).isNull() {
			d.errorf(Location{v}, "is empty, which would remove what %s has there; delete the line, "+
				"or write `%s: null` if you mean that", base.get(key).origin.File, key)
		}
	}
}

// replacingAll keeps the unknown top-level keys of a base, so that they are reported too.
func (v *value) replacingAll(over *value) *value {
	return over.with(append(v.without(keysOf(over)...).children, over.children...))
}

// Base is a config that another is `from`.
type Base struct {
	Name string
	// Path is absolute.
	Path string
}

// Bases returns the configs that this one is `from`, directly or not.
func (c *Config) Bases() []Base { return c.bases }

// FileNames returns the names under which a config is found in a directory.
func FileNames() []string { return []string{"fission.yaml", "fission.yml", "fission.json"} }

// EnvFiles returns every envFile, in any overlay, as it is written.
func (c *Config) EnvFiles() []Path {
	return slices.DeleteFunc(slices.Clone(c.paths), func(p Path) bool { return p.v.key != "envFile" })
}

// HasEnvFileOutsideOverlays reports whether a lock of this config may hold values from an env file.
func (c *Config) HasEnvFileOutsideOverlays() bool {
	return slices.ContainsFunc(c.EnvFiles(), func(p Path) bool {
		return !strings.HasPrefix(p.v.path(), "spec.overlays.")
	})
}

// Reach returns the absolute directories and files that the config names,
// other than from the root, up to any wildcard or placeholder.
func (c *Config) Reach() []string {
	reach := []string{c.BaseDir()}
	add := func(dir, name string) {
		if i := strings.IndexAny(name, "*?[{"); i >= 0 {
			name = name[:strings.LastIndex(name[:i], "/")+1]
		}
		reach = append(reach, dir)
		if !strings.HasPrefix(name, "/") {
			reach = append(reach, filepath.Join(dir, filepath.FromSlash(name)))
		}
	}
	for _, p := range c.paths {
		switch {
		case p.v.key == "upload": // written to, never read
		case p.v.parent.key == "specs": // whose archives are relative to its parent
			add(p.BaseDir(), p.Text+"/..")
		default:
			add(p.BaseDir(), p.Text)
		}
	}
	for _, f := range c.Spec.Functions {
		add(f.Field("each").BaseDir(), string(f.Each))
	}
	return reach
}
