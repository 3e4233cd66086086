package config

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// checkNames checks those of the given fields that are set.
func (d *decoder) checkNames(at Location, fields ...string) {
	for _, f := range written(at, fields) {
		if v := at.v.get(f); v.isList() {
			for _, item := range v.children {
				d.checkName(item)
			}
		} else {
			d.checkName(v)
		}
	}
}

func (d *decoder) checkName(v *value) {
	name := v.node.Value
	if strings.HasPrefix(v.path(), "spec.overlays.") { // it is checked again once it is filled in
		name = strings.ReplaceAll(name, PreviewPlaceholder, "preview")
	}
	if placeholder := text.Placeholder(name); placeholder != "" {
		d.errorf(Location{v}, "must be a name; %s", text.PlaceholderAdvice(placeholder))
	} else if err := fission.CheckName(name); err != nil {
		d.errorf(Location{v}, "%v", err)
	}
}

func (c *Config) check(d *decoder) {
	d.checkNames(c.Field("metadata"), "namespace")
	name := c.Metadata.Name
	if name != "" && !fission.IsSubdomain(name) {
		d.errorf(c.Field("metadata", "name"), "%q is not a valid name; use lower-case letters, digits, dashes and dots",
			name)
	}
}

func (s *Spec) check(d *decoder) {
	d.checkNames(s.Location, "namespace", "preview")
	if _, err := fission.ParseVersion(s.FissionVersion); err != nil {
		d.errorf(s.Field("fissionVersion"), "%v", err)
	}
	_, ok := s.Overlays[s.Overlay]
	if s.Overlay != "" && !ok {
		d.errorf(s.Field("overlay"), "unknown overlay %q; %s", s.Overlay,
			text.Suggest(s.Overlay, slices.Collect(maps.Keys(s.Overlays))))
	}
	if s.Defaults != nil {
		d.refuse(s.Defaults.Location, "cannot be a default; set it on each function", "name", "each")
	}
}

func (e *Environment) check(d *decoder) {
	d.checkNames(e.Location, "name", "namespace")
	if !e.External {
		d.refuse(e.Location, "goes only with `external: true`; to deploy a manifest, list it in a kustomization",
			"file")
	}
	switch {
	case e.Image != "" || e.File.Text != "" || e.v.text("spec", "runtime", "image") != "":
	case e.External:
		d.errorf(e.Location, "needs image or file, since a function with variables runs on a copy of it")
	default:
		d.errorf(e.Location, "needs image; to use an Environment that exists elsewhere, do not list it")
	}
	if e.Version != nil && (*e.Version < 1 || *e.Version > 3) {
		d.errorf(e.Field("version"), "must be 1, 2 or 3")
	}
	e.checkVariables(d, e.Location)
}

func (v *Variables) checkVariables(d *decoder, at Location) {
	for _, name := range slices.Sorted(maps.Keys(v.Env)) {
		if err := fission.CheckVariable(name); err != nil {
			d.errorf(at.Field("env", name), "%v", err)
		}
	}
}

func (v *EnvValue) check(d *decoder) {
	d.exactlyOne(v.Location, "secretKeyRef", "configMapKeyRef")
}

func (p *Package) check(d *decoder) {
	d.checkNames(p.Location, "name", "namespace", "environment")
	d.exactlyOne(p.Location, "source", "deployment")
	p.checkCode(d, p.Location)
}

func (c *Code) checkCode(d *decoder, at Location) {
	if c.Environment == "" {
		d.errorf(at, "needs environment, here or under defaults")
	}
	if c.Deployment != nil && c.Source == nil {
		d.refuse(at, "has no effect on a deployment, which is not built; use source, or remove it", "buildcmd")
	}
	if c.Source != nil {
		d.refuse(c.Source.Location,
			"cannot be a source, since Fission builds only from a zip; use url, or make it a deployment", "oci")
	}
}

// packageFields are those of a function that belong to its own package.
func packageFields() []string {
	return []string{"source", "deployment", "buildcmd", "rebuild", "delivery"}
}

// executorOf returns the executor of a function that is not decoded yet. Its spec has the last word.
func executorOf(fn *value) fission.Executor {
	named := cmp.Or(fn.text("spec", "InvokeStrategy", "ExecutionStrategy", "ExecutorType"), fn.text("executor"))
	return cmp.Or(fission.Executor(strings.ToLower(named)), fission.Poolmgr)
}

func (f *Function) check(d *decoder) {
	if f.Name == "" {
		d.errorf(f.Location, "needs name, or each")
	}
	d.checkNames(f.Location, "name", "namespace", "environment", "secrets", "configMaps")
	f.checkVariables(d, f.Location)
	f.checkTriggerNames(d)
	f.Executor = Executor(executorOf(f.v))
	if fission.Executor(f.Executor) == fission.Container {
		f.checkContainer(d)
		return
	}
	d.refuse(f.Location, "is only for `executor: container`; other functions run on their environment", "image", "port")
	if fission.Executor(f.Executor) == fission.Poolmgr {
		d.refuse(f.Location, "has no effect under poolmgr; use `executor: newdeploy` to keep pods warm", "minScale")
	}
	switch d.exactlyOne(f.Location, "source", "deployment", "package") {
	case "package":
		d.refuse(f.Location, "belongs on the entry under packages", packageFields()...)
	case "source", "deployment":
		f.checkCode(d, f.Location)
	}
}

func (f *Function) checkContainer(d *decoder) {
	d.refuse(f.Location, "has no effect on a container function, whose image holds the code; remove it",
		append(packageFields(), "package", "environment", "entrypoint")...)
	if f.Image == "" && f.v.text("spec", "podspec", "containers", "0", "image") == "" {
		d.errorf(f.Location, "a container function needs image")
	}
	if f.Port != nil && (*f.Port < 1 || *f.Port > 65535) {
		d.errorf(f.Field("port"), "must be from 1 to 65535")
	}
}

func (f *Function) checkTriggerNames(d *decoder) {
	unnamed := map[string]bool{}
	for _, t := range f.Triggers {
		kind := strings.Join(written(t.Location, triggerKinds()), "")
		if t.Name == "" && kind != "" && unnamed[kind] {
			d.errorf(t.Location, "a second %s trigger needs a name, since the first takes the function's", kind)
		}
		unnamed[kind] = unnamed[kind] || t.Name == ""
	}
}

func triggerKinds() []string { return []string{"http", "cron", "queue", "watch"} }

func (t *Trigger) check(d *decoder) {
	d.checkNames(t.Location, "name")
	if d.exactlyOne(t.Location, triggerKinds()...) != "http" {
		return
	}
	d.exactlyOne(t.Field("http"), "path", "prefix")
	d.checkMethods(t.Field("http"), t.HTTP.Methods)
}

func (d *decoder) checkMethods(route Location, methods []Method) {
	for i, m := range methods {
		if slices.Index(methods, m) < i {
			d.errorf(route.Field("methods", strconv.Itoa(i)), "%s is listed twice; remove one", m)
		}
	}
}
