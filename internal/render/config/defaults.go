package config

import "github.com/fission-krm/fission-krm/internal/fission"

// applyDefaults merges spec.defaults into the functions and packages of the config v.
func applyDefaults(v *value) *value {
	spec := v.get("spec")
	defaults := spec.get("defaults")
	if !defaults.isMap() {
		return v
	}
	if named := defaults.get("spec", "InvokeStrategy", "ExecutionStrategy", "ExecutorType"); named != nil {
		executor := *named
		executor.key = "executor"
		defaults = defaults.replacing(&executor)
	}
	// Some fields are layered, not merged: a function's envFile outranks a default env, and its maxScale a
	// default spec.
	defaults = defaults.without("name", "each", "env", "envFile", "spec")
	for list, apply := range map[string]func(defaults, entry *value) *value{"functions": functionDefaults,
		"packages": packageDefaults} {
		entries := spec.get(list)
		if !entries.isList() {
			continue
		}
		merged := make([]*value, len(entries.children))
		for i, entry := range entries.children {
			merged[i] = merge(apply(defaults, entry), entry)
		}
		spec = spec.replacing(entries.with(merged))
	}
	return v.replacing(spec)
}

// functionDefaults returns the defaults that apply to fn.
func functionDefaults(defaults, fn *value) *value {
	executor := executorOf(merge(defaults, fn))
	if executor == fission.Container {
		return defaults.without(append(packageFields(), "package", "environment", "entrypoint")...)
	}
	defaults = defaults.without("image", "port")
	if executor == fission.Poolmgr {
		defaults = defaults.without("minScale")
	}
	if !isBlank(fn.get("source")) || !isBlank(fn.get("deployment")) {
		return codeDefaults(defaults.without("package"), fn)
	}
	if !isBlank(merge(defaults, fn).get("package")) {
		return defaults.without(append(packageFields(), "environment")...)
	}
	return defaults
}

// packageDefaults returns the defaults that apply to an entry under packages.
func packageDefaults(defaults, pkg *value) *value {
	var kept []*value
	for _, key := range append(packageFields(), "environment", "namespace") {
		if v := defaults.get(key); v != nil {
			kept = append(kept, v)
		}
	}
	return codeDefaults(defaults.with(kept), pkg)
}

// codeDefaults drops the defaults that contradict the archive of entry.
func codeDefaults(defaults, entry *value) *value {
	role := "source"
	switch {
	case !isBlank(entry.get("source")):
		defaults = defaults.without("deployment")
	case !isBlank(entry.get("deployment")):
		role, defaults = "deployment", defaults.without("source", "buildcmd")
	}
	forms := []string{"dir", "files", "file", "url", "sha256", "oci"}
	own := written(Location{entry.get(role)}, forms)
	switch {
	case len(own) == 0:
		return defaults
	case own[0] == "dir" || own[0] == "files":
		return defaults.replacing(defaults.get(role).without(forms...))
	}
	return defaults.without(role)
}

// inherit takes the defaults that are layered, unless the function sets them to null.
func (f *Function) inherit(defaults *Function) {
	if defaults == nil {
		return
	}
	wants := func(field string) bool { return f.v.get(field) == nil || f.Has(field) }
	if wants("env") {
		f.Inherited.Env = defaults.Env
	}
	if wants("envFile") {
		f.Inherited.EnvFile = defaults.EnvFile
	}
	if wants("spec") {
		f.Inherited.Spec = defaults.Spec
	}
}
