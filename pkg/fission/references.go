package fission

import (
	"strings"
	"sync"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/node"
)

// reference is a field that names another object. This one table drives
// relinking, validation, stages, gc and the kustomize component.
type reference struct {
	from, to Kind
	// path is slash-separated, and passes through lists as kustomize's field specs do.
	path string
	// hasNamespace means that there is a namespace field beside the name.
	hasNamespace bool
	// keys means that the names are the keys of a map, which kustomize cannot rewrite.
	keys bool
	// self means that the field must equal the object's own name, if it is to have an effect.
	self bool
}

var references = sync.OnceValue(func() []reference {
	table := []reference{
		{from: Package, to: Environment, path: "spec/environment/name", hasNamespace: true},
		{from: Package, to: Secret, path: "spec/deployment/oci/imagePullSecrets/name"},
		{from: Function, to: Environment, path: "spec/environment/name", hasNamespace: true},
		{from: Function, to: Package, path: "spec/package/packageref/name", hasNamespace: true},
		{from: Function, to: Secret, path: "spec/secrets/name", hasNamespace: true},
		{from: Function, to: ConfigMap, path: "spec/configmaps/name", hasNamespace: true},
		{from: Function, to: Function, path: "spec/podspec/containers/name", self: true},
		{from: Environment, to: Environment, path: "spec/runtime/podspec/containers/name", self: true},
		{from: Environment, to: Environment, path: "spec/runtime/container/name", self: true},
		{from: Environment, to: Secret, path: "spec/imagepullsecret"},
		{from: HTTPTrigger, to: Secret, path: "spec/ingressconfig/tls"},
		{from: HTTPTrigger, to: Secret, path: "spec/routeConfig/tls"},
		{from: QueueTrigger, to: Secret, path: "spec/secret"},
		{from: CanaryConfig, to: Function, path: "spec/newfunction"},
		{from: CanaryConfig, to: Function, path: "spec/oldfunction"},
		{from: CanaryConfig, to: HTTPTrigger, path: "spec/trigger"},
	}
	for _, kind := range Kinds() {
		if kind.IsTrigger() {
			table = append(table,
				reference{from: kind, to: Function, path: "spec/functionref/name"},
				reference{from: kind, to: Function, path: "spec/functionref/functionweights", keys: true})
		}
	}
	for _, part := range []string{"spec/runtime", "spec/builder"} {
		table = append(table, containerReferences(Environment, part+"/container")...)
		table = append(table, podReferences(Environment, part+"/podspec")...)
	}
	table = append(table, podReferences(Function, "spec/podspec")...)
	return append(table, podReferences(QueueTrigger, "spec/podspec")...)
})

func containerReferences(from Kind, path string) []reference {
	return []reference{
		{from: from, to: Secret, path: path + "/env/valueFrom/secretKeyRef/name"},
		{from: from, to: Secret, path: path + "/envFrom/secretRef/name"},
		{from: from, to: ConfigMap, path: path + "/env/valueFrom/configMapKeyRef/name"},
		{from: from, to: ConfigMap, path: path + "/envFrom/configMapRef/name"},
	}
}

func podReferences(from Kind, path string) []reference {
	table := []reference{
		{from: from, to: Secret, path: path + "/imagePullSecrets/name"},
		{from: from, to: Secret, path: path + "/volumes/secret/secretName"},
		{from: from, to: Secret, path: path + "/volumes/projected/sources/secret/name"},
		{from: from, to: ConfigMap, path: path + "/volumes/configMap/name"},
		{from: from, to: ConfigMap, path: path + "/volumes/projected/sources/configMap/name"},
		{from: from, to: VolumeClaim, path: path + "/volumes/persistentVolumeClaim/claimName"},
	}
	table = append(table, containerReferences(from, path+"/containers")...)
	return append(table, containerReferences(from, path+"/initContainers")...)
}

// Link is one place where an object names another.
type Link struct {
	// To is the kind that is named.
	To Kind
	// Field is a path such as spec.environment.name.
	Field string
	// Self means that the field is a container's name, which must follow the object's own.
	Self bool
	// HasNamespace means that a namespace is written beside the name.
	HasNamespace bool

	name, holder *yaml.Node
}

// Name returns the name that is referred to.
func (l Link) Name() string { return l.name.Value }

// Rename changes the name that is referred to.
func (l Link) Rename(name string) { node.Retext(l.name, name) }

// Namespace returns the namespace beside the name, or "".
func (l Link) Namespace() string {
	if !l.HasNamespace {
		return ""
	}
	return node.Text(l.holder, "namespace")
}

// Links returns the places where the object names another.
func (o Object) Links() []Link {
	var links []Link
	kind := o.Kind()
	for _, ref := range references() {
		if ref.from != kind {
			continue
		}
		visit(o.Node, ref.path, func(holder, n *yaml.Node) {
			link := Link{To: ref.to, Field: strings.ReplaceAll(ref.path, "/", "."), Self: ref.self, HasNamespace: ref.hasNamespace, holder: holder}
			if ref.keys {
				for link.name = range node.Entries(n) {
					links = append(links, link)
				}
			} else if link.name = n; n.Value != "" {
				links = append(links, link)
			}
		})
	}
	return links
}

// Link returns the object's first link to another of the given kind.
func (o Object) Link(to Kind) (Link, bool) {
	for _, link := range o.Links() {
		if link.To == to && !link.Self {
			return link, true
		}
	}
	return Link{}, false
}

func visit(n *yaml.Node, path string, found func(holder, n *yaml.Node)) {
	for _, item := range node.Items(n) {
		visit(item, path, found)
	}
	key, rest, more := strings.Cut(path, "/")
	switch child := node.Get(n, key); {
	case child == nil:
	case more:
		visit(child, rest, found)
	default:
		found(n, child)
	}
}

// namespacePaths returns where objects of a kind hold a namespace, without the final key.
func namespacePaths(kind Kind) (paths []string) {
	for _, ref := range references() {
		if ref.from == kind && ref.hasNamespace {
			paths = append(paths, strings.TrimSuffix(ref.path, "/name"))
		}
	}
	if kind == WatchTrigger { // the namespace to watch, which Fission wants to be the trigger's
		paths = append(paths, "spec")
	}
	return paths
}

// SetNamespace sets the namespace of the object, and of each of its nested
// references that is empty or for which follows returns true. Fission does not
// default a nested namespace: it admits an empty one, and then fails to find the object.
func (o Object) SetNamespace(namespace string, follows func(old string) bool) {
	node.SetText(o.Node, namespace, "metadata", "namespace")
	set := func(holder *yaml.Node) {
		if old := node.Text(holder, "namespace"); node.IsMap(holder) && (old == "" || follows != nil && follows(old)) {
			node.SetText(holder, namespace, "namespace")
		}
	}
	for _, path := range namespacePaths(o.Kind()) {
		visit(o.Node, path, func(_, n *yaml.Node) {
			set(n)
			for _, item := range node.Items(n) {
				set(item)
			}
		})
	}
}

// Move puts the object and all its nested references in a namespace.
func (o Object) Move(namespace string) {
	o.SetNamespace(namespace, func(string) bool { return true })
}
