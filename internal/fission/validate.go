package fission

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Validator finds what Fission would refuse, and what it would admit and then
// ignore or fail on. What may be right in a cluster that it cannot see is only
// a warning on a hand-written object.
type Validator struct {
	Version Version
	// Position, if set, says where the object came from.
	Position func(Object) diag.Position
}

type validation struct {
	Validator
	byKey map[ID]Object
	// byName and lookalikes have keys without a namespace. The latter holds each object under
	// every name that a reference could have been meant to give it.
	byName     map[ID]Object
	lookalikes map[ID][]Object
	names      map[Kind]*text.Choices
	routes     map[route]Object
	problems   diag.Collector
}

// Validate checks the Fission objects among the given ones.
func (v Validator) Validate(objects []Object) diag.List {
	run := &validation{Validator: v, byKey: make(map[ID]Object, len(objects)), routes: map[route]Object{}}
	run.index(objects)
	for _, o := range objects {
		key := o.ID()
		first, taken := run.byKey[key]
		if taken && o.IsFission() {
			run.errorf(o, "the name is taken by %s; rename one", cmp.Or(run.position(first).String(), "another"))
		}
		run.byKey[key] = o
	}
	for _, o := range objects {
		if o.IsFission() && slices.Contains(Kinds(), o.Kind()) {
			run.object(o)
		}
	}
	return run.problems.List()
}

func (v *validation) index(objects []Object) {
	v.byName, v.lookalikes, v.names = map[ID]Object{}, map[ID][]Object{}, map[Kind]*text.Choices{}
	logicalNames := map[Kind][]string{}
	for _, o := range objects {
		kind, name := o.Kind(), o.Name()
		if _, taken := v.byName[ID{kind, "", name}]; !taken {
			v.byName[ID{kind, "", name}] = o
		}
		names := []string{name}
		if !o.IsEnvironmentCopy() {
			names = append(names, o.LogicalName())
		}
		unhashed, isHashed := CutKustomizeHash(name)
		if isHashed && !o.IsFission() {
			names = append(names, unhashed)
		}
		for _, name := range names {
			v.lookalikes[ID{kind, "", name}] = append(v.lookalikes[ID{kind, "", name}], o)
		}
		if !o.IsEnvironmentCopy() {
			logicalNames[kind] = append(logicalNames[kind], o.LogicalName())
		}
	}
	for _, kind := range Kinds() {
		v.names[kind] = text.NewChoices(logicalNames[kind])
	}
}

// CutKustomizeHash returns a name without the hash that kustomize puts after that of a ConfigMap or Secret.
func CutKustomizeHash(name string) (unhashed string, isHashed bool) {
	const digits = "2456789bcdfghkmt"
	dash := len(name) - 1 - HashLength
	if dash > 0 && name[dash] == '-' && strings.Trim(name[dash+1:], digits) == "" {
		return name[:dash], true
	}
	return name, false
}

func (v *validation) position(o Object) diag.Position {
	if v.Position == nil {
		return diag.Position{}
	}
	return v.Position(o)
}

func (v *validation) report(severity diag.Severity, o Object, format string, args ...any) {
	v.problems.Add(diag.Diagnostic{
		Severity: severity, Position: v.position(o), Message: o.String() + ": " + fmt.Sprintf(format, args...),
	})
}

func (v *validation) errorf(o Object, format string, args ...any) {
	v.report(diag.Error, o, format, args...)
}

// errorIf is Error if certain, and otherwise Warning.
func errorIf(certain bool) diag.Severity {
	if certain {
		return diag.Error
	}
	return diag.Warning
}

func (v *validation) object(o Object) {
	v.metadata(o)
	if !node.IsMap(o.Spec()) {
		v.errorf(o, "needs a spec")
		return
	}
	for _, m := range (&conformer{whole: true, allowsPlaceholders: IsSubstituted(o)}).run(o.Kind(), o.Spec()) {
		if !m.Unknown || v.Version <= KnownVersion {
			v.report(errorIf(!m.Unknown || o.Generator() != ""), o, "%s: %s", m.Field(), m.Message)
		}
	}
	for _, link := range o.Links() {
		if !link.Self {
			v.link(o, link)
		}
	}
	v.versions(o)
	v.podRules(o)
	v.kindRules(o)
}

func (v *validation) metadata(o Object) {
	if err := CheckName(o.Name()); err != nil {
		// From 1.25 on, a trigger's name may be any that Kubernetes takes.
		tolerated := o.Wave() == TriggerWave && IsSubdomain(o.Name()) && v.Version.Has(25) && o.Generator() == ""
		v.report(errorIf(!tolerated), o, "%v", err)
	}
	err := CheckName(o.Namespace())
	if err != nil && o.Namespace() != "" {
		v.errorf(o, "namespace: %v", err)
	}
	for key, value := range node.Entries(o.Node, "metadata", "labels") {
		if key.Value == AnnotationName || v.isUnknown(o, value.Value) {
			continue // checked as a name
		}
		for _, problem := range slices.Concat(content.IsLabelKey(key.Value), content.IsLabelValue(value.Value)) {
			v.errorf(o, "label %s: %s", key.Value, problem)
		}
	}
	for key := range node.Entries(o.Node, "metadata", "annotations") {
		if strings.HasPrefix(key.Value, "fission-krm.dev/") {
			continue
		}
		for _, problem := range content.IsLabelKey(strings.ToLower(key.Value)) {
			v.errorf(o, "annotation %s: %s", key.Value, problem)
		}
	}
	// Stored manifests may say check or live, which are parts of serve.
	if !slices.Contains([]Stage{"", Build, Serve, "check", "live"}, Stage(o.Annotation(AnnotationStage))) {
		v.errorf(o, "the annotation %s must be build or serve", AnnotationStage)
	}
}

// target returns the object that a link names, if it is among those being validated.
func (v *validation) target(o Object, link Link) (Object, bool) {
	namespace := cmp.Or(link.Namespace(), o.Namespace())
	if target, ok := v.byKey[ID{link.To, namespace, link.Name()}]; ok {
		return target, true
	}
	target, ok := v.byKey[ID{link.To, "", link.Name()}]
	if !ok && namespace == "" { // the deployer will choose a namespace
		target, ok = v.byName[ID{link.To, "", link.Name()}]
	}
	return target, ok
}

func (v *validation) environment(o Object) (Object, bool) {
	if link, ok := o.Link(Environment); ok {
		return v.target(o, link)
	}
	return Object{}, false
}

func (v *validation) link(o Object, link Link) {
	if link.HasNamespace && !v.linkNamespace(o, link) {
		return
	}
	if namespace, name, isQualified := strings.Cut(link.Name(), "/"); isQualified {
		v.qualifiedLink(o, link, namespace, name)
		return
	}
	if target, found := v.target(o, link); found {
		suffix := target.Annotation(AnnotationSuffix)
		if suffix != "" && o.Annotation(AnnotationSuffix) == "" {
			v.report(diag.Warning, o, "it is hand-written, so it lacks the suffix %s of %s, and overlays that share a "+
				"namespace would overwrite it; declare it in the config, or move nameSuffix to the "+
				"kustomization", suffix, target)
		}
		return
	}
	if others := v.lookalikes[ID{link.To, "", link.Name()}]; len(others) > 0 {
		other := others[0]
		stale := cmp.Or(other.Namespace(), "default") == cmp.Or(o.Namespace(), "default")
		// A deployer may yet put the two in one namespace, but it does not mend the name.
		isLost := other.Name() != link.Name() && (other.Namespace() == "" || o.Namespace() == "")
		v.report(errorIf(stale || isLost || mustExist(o, link)), o, "%s names %s %q, %s",
			link.Field, link.To, link.Name(), nearMiss(other, cmp.Or(link.Namespace(), o.Namespace())))
		return
	}
	switch link.To {
	case Package, Function, HTTPTrigger:
		v.report(errorIf(mustExist(o, link)), o, "%s names %s %q, which is not among these objects; %s",
			link.Field, link.To, link.Name(), v.names[link.To].Suggest(link.Name()))
	case Environment:
		if near, ok := v.names[Environment].Nearest(link.Name()); ok {
			v.report(diag.Warning, o, "Environment %q is not declared here, so it must exist in the cluster; "+
				"did you mean %q?", link.Name(), near)
		}
	}
}

// qualifiedLink is for an annotation that has namespace/name, which kustomize does not follow.
func (v *validation) qualifiedLink(o Object, link Link, namespace, name string) {
	if _, found := v.byKey[ID{link.To, namespace, name}]; found {
		return
	}
	for _, other := range v.lookalikes[ID{link.To, "", name}] {
		if other.Name() != name && cmp.Or(other.Namespace(), namespace) == namespace {
			v.errorf(o, "%s names %s %q, which is now called %q, and kustomize cannot follow a name that has a "+
				"namespace before it; write %q, or give its generator `options: {disableNameSuffixHash: true}`",
				link.Field, link.To, link.Name(), other.Name(), name)
		}
	}
}

// mustExist reports whether a link's target has to be among the objects.
func mustExist(o Object, link Link) bool {
	return o.Generator() != "" && (link.To == Package || link.To == Function)
}

// nearMiss says why a reference from a namespace does not find the object that it looks meant for.
func nearMiss(other Object, namespace string) string {
	switch {
	case namespace != "" && cmp.Or(other.Namespace(), "default") != namespace:
		return fmt.Sprintf("which is in namespace %q, not %q; give both one namespace",
			cmp.Or(other.Namespace(), "default"), namespace)
	case namespace == "" && cmp.Or(other.Namespace(), "default") != "default":
		return fmt.Sprintf("which is in namespace %q; give this object the same", other.Namespace())
	}
	return fmt.Sprintf("which is now called %q; list a FissionPackageGenerator under `transformers:` to relink it",
		other.Name())
}

func (v *validation) linkNamespace(o Object, link Link) (ok bool) {
	if err := CheckName(link.Name()); err != nil {
		v.errorf(o, "%s: %v", link.Field, err)
		return false
	}
	field := strings.TrimSuffix(link.Field, "name") + "namespace"
	namespace := link.Namespace()
	switch {
	case o.Namespace() == "" || namespace == o.Namespace():
		return true
	case namespace == "":
		v.errorf(o, "%s is empty, and Fission does not fill it in; set it to %q", field, o.Namespace())
		return false
	case link.To == Secret || link.To == ConfigMap || v.Version.Has(sameNamespaceVersion):
		v.errorf(o, "%s is %q, and Fission refuses a reference to another namespace; "+
			"set it to %q, or move everything with --namespace", field, namespace, o.Namespace())
		return false
	}
	return true
}

func (v *validation) versions(o Object) {
	for _, f := range []struct {
		kind  Kind
		field string
		since Version
	}{
		{HTTPTrigger, "corsConfig", 24},
		{HTTPTrigger, "routeConfig", 26},
		{Function, "streaming", 26},
		{Function, "tool", 26},
		{Package, "deployment.oci", OCIVersion},
	} {
		if !v.Version.Has(f.since) && o.Kind() == f.kind && node.Get(o.Spec(), strings.Split(f.field, ".")...) != nil {
			v.errorf(o, "spec.%s needs Fission %s, and fissionVersion is %s; remove it, or upgrade", f.field, f.since,
				v.Version)
		}
	}
}
