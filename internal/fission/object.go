package fission

import (
	"cmp"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Object is a view of a Kubernetes object, of any kind. Reading it never fails:
// what is absent or ill-typed reads as empty.
//
// +kubebuilder:validation:Type=object
// +kubebuilder:pruning:PreserveUnknownFields
type Object struct{ Node *yaml.Node }

// New returns an object that has only a name and a spec.
func New(apiVersion, kind, namespace, name string, spec *yaml.Node) Object {
	return Object{node.Map(
		node.S("apiVersion", apiVersion), node.S("kind", kind),
		node.F("metadata", node.Map(node.S("name", name), node.Optional("namespace", namespace))), node.F("spec", spec),
	)}
}

// Clone returns a copy that shares nothing with the object.
func (o Object) Clone() Object { return Object{node.Clone(o.Node)} }

// MarshalJSON implements json.Marshaler.
func (o Object) MarshalJSON() ([]byte, error) {
	value, err := node.JSONValue(o.Node)
	if err != nil {
		return nil, err
	}
	return json.Marshal(value)
}

// UnmarshalJSON implements json.Unmarshaler.
func (o *Object) UnmarshalJSON(data []byte) (err error) {
	o.Node, err = node.FromJSON(data)
	return err
}

// View returns views of objects.
func View(objects []*yaml.RNode) []Object {
	views := make([]Object, len(objects))
	for i, o := range objects {
		views[i] = Object{o.YNode()}
	}
	return views
}

// RNodes is the inverse of View.
func RNodes(objects []Object) []*yaml.RNode {
	nodes := make([]*yaml.RNode, len(objects))
	for i, o := range objects {
		nodes[i] = yaml.NewRNode(o.Node)
	}
	return nodes
}

// APIVersion returns the object's apiVersion.
func (o Object) APIVersion() string { return node.Text(o.Node, "apiVersion") }

// IsFission reports whether the object is in Fission's API group.
func (o Object) IsFission() bool { return strings.HasPrefix(o.APIVersion(), Group+"/") }

// Kind returns the kind. Outside Fission's group and the core group it ends in
// the group, so that another project's Function is not taken for Fission's.
func (o Object) Kind() Kind {
	kind := node.Text(o.Node, "kind")
	group, _, ok := strings.Cut(o.APIVersion(), "/")
	if ok && group != Group ||
		!ok && slices.Contains(Kinds(), Kind(kind)) {
		kind += "." + group
	}
	return Kind(kind)
}

// Name returns metadata.name.
func (o Object) Name() string { return node.Text(o.Node, "metadata", "name") }

// LogicalName returns the name without hash, prefix or suffix, if this tool recorded one.
func (o Object) LogicalName() string { return cmp.Or(o.Annotation(AnnotationName), o.Name()) }

// Namespace returns metadata.namespace.
func (o Object) Namespace() string { return node.Text(o.Node, "metadata", "namespace") }

// Generator returns the name of the generator that made the object, or "" if it is hand-written.
func (o Object) Generator() string { return o.Annotation(AnnotationGenerator) }

// IsHashed reports whether the name carries a hash of this tool's.
func (o Object) IsHashed() bool { return o.Annotation(AnnotationHash) != "" }

// Annotation returns one annotation.
func (o Object) Annotation(key string) string {
	return node.Text(o.Node, "metadata", "annotations", key)
}

// SetAnnotation sets an annotation, or removes it if value is empty.
func (o Object) SetAnnotation(key, value string) { o.setMeta("annotations", key, value) }

// SetLabel sets a label, or removes it if value is empty.
func (o Object) SetLabel(key, value string) { o.setMeta("labels", key, value) }

func (o Object) setMeta(field, key, value string) {
	if value != "" {
		node.SetText(o.Node, value, "metadata", field, key)
	} else if node.Get(o.Node, "metadata", field, key) != nil {
		node.Delete(o.Node, "metadata", field, key)
		node.DeleteIfEmpty(o.Node, "metadata", field)
	}
}

// Spec returns the spec, or nil.
func (o Object) Spec() *yaml.Node { return node.Get(o.Node, "spec") }

// String names the object for a message.
func (o Object) String() string { return node.Text(o.Node, "kind") + " " + o.LogicalName() }

// StrategyPath returns the path, in a Function's spec, of a field of its execution strategy.
func StrategyPath(field string) []string {
	return []string{"InvokeStrategy", "ExecutionStrategy", field}
}

// Executor returns the executor of a Function.
func (o Object) Executor() Executor {
	return cmp.Or(Executor(node.Text(o.Spec(), StrategyPath("ExecutorType")...)), Poolmgr)
}

// Scale returns the bounds on the number of a Function's pods.
func (o Object) Scale() (minScale, maxScale int) {
	return node.Number(o.Spec(), StrategyPath("MinScale")...), node.Number(o.Spec(), StrategyPath("MaxScale")...)
}

// Role says whether an archive is built or run.
type Role string

// The roles, which are also the fields of a Package's spec.
const (
	Source     Role = "source"
	Deployment Role = "deployment"
)

// Archive returns the archive of a Package, if it has one in that role.
func (o Object) Archive(role Role) *yaml.Node {
	a := node.Get(o.Spec(), string(role))
	if node.Text(a, "literal") == "" && node.Text(a, "url") == "" && node.Get(a, "oci") == nil {
		return nil
	}
	return a
}

// Role returns the role of a Package's archive. Fission builds only a Package that has no deployment.
func (o Object) Role() Role {
	if o.Archive(Deployment) == nil && node.Get(o.Spec(), string(Source)) != nil {
		return Source
	}
	return Deployment
}

// IsEnvironmentCopy reports whether the object is an Environment that was generated to hold a Function's variables.
func (o Object) IsEnvironmentCopy() bool { return o.Kind() == Environment && o.IsHashed() }

// RuntimeContainers returns what Fission merges into an Environment's runtime container, in that order.
// A container in the podspec counts if it has the Environment's name, or one of its former names.
func (o Object) RuntimeContainers(formerNames ...string) []*yaml.Node {
	return mergedContainers(node.Get(o.Spec(), "runtime"), append(formerNames, o.Name(), o.LogicalName()))
}

// BuilderContainers is RuntimeContainers for the builder.
func (o Object) BuilderContainers() []*yaml.Node {
	return mergedContainers(node.Get(o.Spec(), "builder"), []string{"builder"})
}

func mergedContainers(part *yaml.Node, names []string) (containers []*yaml.Node) {
	own := node.Get(part, "container")
	if node.IsMap(own) {
		containers = append(containers, own)
	}
	for _, c := range node.Items(part, "podspec", "containers") {
		name := node.Text(c, "name")
		if name != "" && (name == node.Text(own, "name") ||
			slices.Contains(names, name)) {
			containers = append(containers, c)
		}
	}
	return containers
}

// Builder returns the image and the command that an Environment builds with.
func (o Object) Builder() (image, command string) {
	image = node.Text(o.Spec(), "builder", "image")
	for _, c := range o.BuilderContainers() {
		image = cmp.Or(node.Text(c, "image"), image)
	}
	return image, node.Text(o.Spec(), "builder", "command")
}

// Runtime returns which of Fission's runtimes an Environment says it has, or its image is named after, or "".
func (o Object) Runtime() string {
	return cmp.Or(o.Annotation(AnnotationRuntime), RuntimeOf(node.Text(o.Spec(), "runtime", "image")))
}

// RuntimeOf is Runtime for an image, such as ghcr.io/fission/go-env-1.25:1.33.
func RuntimeOf(image string) string {
	image, _, _ = strings.Cut(image, "@")
	name, _, _ := strings.Cut(path.Base(image), ":")
	if language, _, isRuntime := strings.Cut(name+"-", "-env-"); isRuntime {
		return language
	}
	return ""
}

// OneFileReason says why an Environment cannot load a directory, or "" if it can.
func (o Object) OneFileReason() string {
	switch {
	case node.Number(o.Spec(), "version") == 1:
		return "has version 1"
	case o.KeepsArchive():
		return "has keeparchive"
	case strings.Contains(node.Text(o.Spec(), "runtime", "image"), "dotnet8-env"):
		return "opens the zip itself"
	}
	return ""
}

// KeepsArchive reports whether an Environment gets its archives without their being unpacked.
func (o Object) KeepsArchive() bool {
	return strings.EqualFold(node.Text(o.Spec(), "keeparchive"), "true")
}

// Remote is an archive that Fission fetches: by URL, or as an image.
type Remote struct {
	URL, SHA256 string
	Image       string
}

// String returns the URL or the image, for a message: without a password, or a query, which may be a signature.
func (r Remote) String() string {
	shown, _, _ := strings.Cut(r.URL, "?")
	if scheme, rest, ok := strings.Cut(shown, "://"); ok {
		host, _, _ := strings.Cut(rest, "/")
		shown = scheme + "://" + rest[strings.LastIndex(host, "@")+1:]
	}
	return shown + r.Image
}

// Remote returns where Fission fetches a Package's archive from, unless it is a literal.
func (o Object) Remote() (Remote, bool) {
	archive := o.Archive(o.Role())
	if image := node.Text(archive, "oci", "image"); image != "" {
		return Remote{Image: image}, true
	}
	remote := Remote{URL: node.Text(archive, "url"), SHA256: node.Text(archive, "checksum", "sum")}
	return remote, remote.URL != "" && node.Text(archive, "literal") == ""
}
