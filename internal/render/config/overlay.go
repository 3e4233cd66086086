package config

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Overlay holds the settings of one deployment target.
type Overlay struct {
	Location `json:"-"`
	// Moves every object to this namespace.
	Namespace string `json:"namespace"`
	// Goes after every generated name, as in -dev, so that two overlays can share a namespace.
	NameSuffix string `json:"nameSuffix"`
	// The only kube context that commands may use.
	Context string `json:"context"`
	// A file that promote writes. The overlay then deploys that release, and reads no source.
	Lock Path `json:"lock"`
	// What promote asks of a release before it goes into the lock.
	Promotion Promotion `json:"promotion"`
	// Merged with spec.delivery. With lock, it is where promote copies remote archives to.
	Delivery Delivery `json:"delivery"`
	// Merged with spec.rollout.
	Rollout Rollout `json:"rollout"`
	// Replaces spec.specs.
	Specs *Specs `json:"specs"`
	// Changes to Environments, by name or glob.
	Environments map[string]EnvironmentPatch `json:"environments"`
	// Changes to functions, by name or glob, applied from the least specific key to the exact name.
	Functions map[string]FunctionPatch `json:"functions"`
	// Changes to triggers, by name or glob, in the same order. A trigger has its function's name unless it
	// names itself.
	Triggers map[string]TriggerPatch `json:"triggers"`
}

// Promotion says what a release must have done where it is promoted from.
type Promotion struct {
	// true is `promote --verify`: each function must serve there and have passed, and its very build is taken. The
	// default is true if soak is set.
	Verify *bool `json:"verify"`
	// For how long a verified release must have served there.
	Soak *Duration `json:"soak"`
}

// Verifies reports whether promote does so unless a flag says otherwise.
func (p Promotion) Verifies() bool { return *cmp.Or(p.Verify, new(p.Soak != nil)) }

// EnvironmentPatch is what an overlay changes in an Environment.
type EnvironmentPatch struct {
	Location `json:"-"`
	// The runtime image.
	Image string `json:"image"`
	// The builder image.
	Builder string `json:"builder"`
	Variables
	Extras
}

// FunctionPatch is what an overlay changes in a function.
type FunctionPatch struct {
	Location `json:"-"`
	// false leaves the function out, with its triggers, and with its Package if nothing else uses that.
	Enabled *bool `json:"enabled"`
	Settings
}

// TriggerPatch is what an overlay changes in a trigger. Each of http, cron, queue and watch is for that kind alone.
type TriggerPatch struct {
	Location `json:"-"`
	// false leaves the trigger out. In a preview, a trigger that is not a route needs true.
	Enabled *bool `json:"enabled"`
	// Changes to a route.
	HTTP *HTTPPatch `json:"http"`
	// Another schedule.
	Cron string `json:"cron"`
	// Another queue or topic.
	Queue *QueuePatch `json:"queue"`
	// Another kind of object to watch.
	Watch *Watch `json:"watch"`
	Extras
}

// HTTPPatch is what an overlay changes in a route.
type HTTPPatch struct {
	Location `json:"-"`
	// Goes before the path or prefix, and before the path of an Ingress. "/" means none.
	PathPrefix string `json:"pathPrefix"`
	HTTP
}

// QueuePatch is what an overlay changes in a queue trigger.
type QueuePatch struct {
	// The kind of queue, such as kafka.
	Type string `json:"type"`
	// The topic to consume.
	Topic string `json:"topic"`
}

// PreviewPlaceholder stands for the name of the preview in an overlay's values.
const PreviewPlaceholder = "{preview}"

// HasPreviewPlaceholder reports whether PreviewPlaceholder is in any value at or below l.
func (l Location) HasPreviewPlaceholder() bool {
	return l.v != nil && (strings.Contains(l.v.node.Value, PreviewPlaceholder) ||
		slices.ContainsFunc(l.v.children, func(child *value) bool { return Location{child}.HasPreviewPlaceholder() }))
}

// ForPreview returns the overlay with the name of a preview filled in.
func (o Overlay) ForPreview(name string) (Overlay, error) {
	if name == "" || !o.HasPreviewPlaceholder() {
		return o, nil
	}
	replacer, d := strings.NewReplacer(PreviewPlaceholder, name), newDecoder()
	var filled Overlay
	d.decode(filler{replacer, replacer}.value(o.v, false), reflect.ValueOf(&filled).Elem())
	return filled, d.problems.Err()
}

func (o *Overlay) check(d *decoder) {
	d.checkNames(o.Location, "namespace")
	if fission.CheckName("a"+strings.ReplaceAll(o.NameSuffix, PreviewPlaceholder, "a")) != nil {
		d.errorf(o.Field("nameSuffix"), "must be lower-case letters, digits and dashes, and not end in a dash, as in "+
			"-dev")
	}
	for _, field := range []string{"environments", "functions", "triggers"} {
		if patches := o.v.get(field); patches.isMap() {
			for _, patch := range patches.children {
				if !doublestar.ValidatePattern(patch.key) {
					d.errorf(Location{patch}, "%q is not a valid glob; close its brackets and braces", patch.key)
				}
			}
		}
	}
}

// checkLocks reports a promotion with no lock, and two overlays with one. Letter case does not count, as it does not on
// Windows and macOS.
func (s *Spec) checkLocks(d *decoder, root *source.Root) {
	owners := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(s.Overlays)) {
		lock := s.Overlays[name].Lock
		if lock.Text == "" {
			if s.Overlays[name].Promotion != (Promotion{}) {
				d.errorf(s.Overlays[name].Field("promotion"), "is for an overlay that is promoted to; move it to that "+
					"one, or give this one `lock: %s.lock.yaml`", text.Label(name))
			}
			continue
		}
		path := lock.Abs(root)
		if target, _, err := root.Fork().Resolve(path); err == nil {
			path = target
		}
		path = strings.ToLower(path)
		if first, isTaken := owners[path]; isTaken {
			d.errorf(lock.Location, "%s is also the lock of the overlay %s, so a promote to one would overwrite the "+
				"other's release; copy the file, and write `lock: %s.lock.yaml`", lock.Text, first, text.Label(name))
		}
		owners[path] = name
	}
}

func (p *EnvironmentPatch) check(d *decoder) {
	p.checkVariables(d, p.Location)
	d.refuseNulls(p.Location, nil)
}

func (p *FunctionPatch) check(d *decoder) {
	d.checkNames(p.Location, "secrets", "configMaps")
	p.checkVariables(d, p.Location)
	d.refuseNulls(p.Location, map[string]*[]string{"secrets": &p.Secrets, "configMaps": &p.ConfigMaps})
}

// refuseNulls reports the null fields of a patch, which would do nothing. The given lists it empties instead.
func (d *decoder) refuseNulls(patch Location, lists map[string]*[]string) {
	for _, field := range patch.v.children {
		switch {
		case !field.isNull() || field.cancels:
		case lists[field.key] != nil:
			*lists[field.key] = []string{}
		default:
			d.errorf(Location{field}, "is empty, which changes nothing; "+
				"give it a value, or set single keys to null, as in env: {DEBUG: null}")
		}
	}
}

func (p *TriggerPatch) check(d *decoder) { d.refuseNulls(p.Location, nil) }

func (p *HTTPPatch) check(d *decoder) {
	d.refuseNulls(p.Location, nil)
	if p.Path != "" && p.Prefix != "" {
		d.exactlyOne(p.Location, "path", "prefix")
	}
	if p.PathPrefix != "" && !strings.HasPrefix(p.PathPrefix, "/") {
		d.errorf(p.Field("pathPrefix"), "must start with a slash, as in /dev")
	}
	d.checkMethods(p.Location, p.Methods)
}
