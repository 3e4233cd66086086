package diff

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/builderstamp"
	"github.com/fission-krm/fission-krm/internal/fission/deployer"
	"github.com/fission-krm/fission-krm/internal/fission/quantity"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// fields returns an object's values by path, without what follows from other
// changes: hashes in names, archives, and the annotations that this tool adds.
func (r *release) fields(original fission.Object) map[string]string {
	o := fission.Object{Node: node.Clone(original.Node)}
	node.DeleteItems(o.Spec(), func(ref *node.Node) bool {
		id := fission.ID{Kind: fission.ConfigMap, Namespace: o.Namespace(), Name: node.Text(ref, "name")}
		return isDerived(r.byName[id])
	}, "configmaps")
	for _, link := range o.Links() {
		if target, ok := r.target(o, link); ok {
			name := r.nameOf(target)
			canary := original.Annotation(fission.AnnotationCanary)
			if canary != "" && canary == target.Annotation(fission.AnnotationHash) {
				name += " (canary)"
			}
			link.Rename(name)
		}
	}
	node.Delete(o.Node, "metadata", "name")
	node.Delete(o.Node, "status")
	builderstamp.Remove(o)
	quantity.Respell(o, fission.Object{})
	o.SetLabel(fission.AnnotationName, "")
	for k := range node.Entries(original.Node, "metadata", "annotations") {
		if isBookkeeping(k.Value) {
			o.SetAnnotation(k.Value, "")
		}
	}
	withoutDeployerDefaults(o, original)
	model.EachVariable(o.Node, r.hide)
	values := map[string]string{}
	switch o.Kind() {
	case fission.Package:
		values["delivery"] = deliveryOf(o)
		node.Delete(o.Spec(), string(o.Role()))
	case fission.Function:
		env := r.follow(original, fission.Environment)
		if image := node.Text(env.Spec(), "runtime", "image"); image != "" {
			values["environment.image"] = image
		}
		runtime := node.Clone(node.Get(env.Spec(), "runtime"))
		model.EachVariable(runtime, r.hide)
		for _, c := range slices.Concat([]*node.Node{node.Get(runtime, "container")},
			node.Items(runtime, "podspec", "containers"), node.Items(o.Spec(), "podspec", "containers")) {
			for _, v := range node.Items(c, "env") {
				flatten(values, "env."+node.Text(v, "name"),
					cmp.Or(node.Get(v, "valueFrom"), node.String(node.Text(v, "value"))))
			}
		}
		for _, c := range node.Items(o.Spec(), "podspec", "containers") {
			node.Delete(c, "env")
		}
	}
	checks, _ := api.ChecksOf(o)
	for i, check := range checks {
		path := "check"
		if i > 0 {
			path += fmt.Sprintf("[%d]", i)
		}
		for name, value := range check.Headers { // they are how a check logs in
			values[path+".headers."+name] = hiddenMark + value
		}
		checks[i].Headers = nil
	}
	if len(checks) > 0 {
		api.SetChecks(o, checks)
	}
	flatten(values, "", o.Node)
	return values
}

// hiddenMark starts a value that is compared, and never shown.
const hiddenMark = "\x00hidden:"

func (r *release) hide(variable *node.Node) {
	value := node.Get(variable, "value")
	if value != nil && r.isHidden(node.Text(variable, "name")) {
		node.Retext(value, hiddenMark+value.Value)
	}
}

// hiddenVariables says which values may be secret. Rendered manifests do not say where one came from, so those are
// also the ones that either side reads from a Secret, and, if there are env files, those that the new release lacks.
func hiddenVariables(from, to Side) func(name string) bool {
	fromFiles := sets.New(from.FromEnvFiles...).Insert(to.FromEnvFiles...)
	fromSecrets, present := sets.New[string](), sets.New[string]()
	for i, o := range slices.Concat(from.Objects, to.Objects) {
		model.EachVariable(o.Node, func(variable *node.Node) {
			if node.Get(variable, "valueFrom", "secretKeyRef") != nil {
				fromSecrets.Insert(node.Text(variable, "name"))
			}
			if i >= len(from.Objects) {
				present.Insert(node.Text(variable, "name"))
			}
		})
	}
	return func(name string) bool {
		return fromFiles.Has(name) || fromSecrets.Has(name) || len(fromFiles) > 0 && !present.Has(name)
	}
}

// withoutDeployerDefaults removes what --deployer would add, which only one side may have been rendered with.
func withoutDeployerDefaults(o, original fission.Object) {
	for key := range node.Entries(original.Node, "metadata", "annotations") {
		if deployer.IsAnnotation(key.Value) {
			o.SetAnnotation(key.Value, deployer.WithoutDefault(original, key.Value))
		}
	}
}

func isBookkeeping(annotation string) bool {
	settings := []string{
		model.AnnotationRebuild, api.AnnotationCheck, api.AnnotationGroup, fission.AnnotationRuntime,
		fission.AnnotationStage,
	}
	return strings.HasPrefix(annotation, "fission-krm.dev/") && !slices.Contains(settings, annotation)
}

// deliveryOf says where an archive comes from, without the part that follows from its content.
func deliveryOf(pkg fission.Object) string {
	remote, isRemote := pkg.Remote()
	repository, _, _ := strings.Cut(remote.Image, "@")
	url := fission.Remote{URL: remote.URL}.String()
	if !isRemote {
		return string(pkg.Role()) + ", inline"
	}
	for _, secret := range node.Items(pkg.Archive(pkg.Role()), "oci", "imagePullSecrets") {
		repository += " with " + node.Text(secret, "name")
	}
	if len(remote.SHA256) == 2*sha256.Size {
		url = strings.TrimSuffix(url, source.PublishedName(pkg.LogicalName(), remote.SHA256))
	}
	if shown := (fission.Remote{URL: remote.URL}).String(); shown != remote.URL { // it has a password or a signature
		url += fmt.Sprintf(" with hidden part %.3x", sha256.Sum256([]byte(remote.URL)))
	}
	return string(pkg.Role()) + ", from " + repository + url
}

func builderOf(r *release, pkg fission.Object) string {
	if pkg.Role() != fission.Source {
		return ""
	}
	image, command := r.follow(pkg, fission.Environment).Builder()
	return image + " " + command
}

func flatten(values map[string]string, path string, n *node.Node) {
	for k, value := range node.Entries(n) {
		flatten(values, strings.TrimPrefix(path+"."+k.Value, "."), value)
	}
	for i, item := range node.Items(n) {
		flatten(values, fmt.Sprintf("%s[%d]", path, i), item)
	}
	switch {
	case node.IsNull(n) || len(n.Content) > 0:
	case node.IsMap(n):
		values[path] = "{}"
	default:
		values[path] = node.Bare(n).Value
	}
}

var passwordInURL = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(://[^\s/:@]*:)[^\s/@]+@`) })

// changedFields never shows the data of a Secret: a report is made to be posted.
func changedFields(before, after map[string]string, secret bool) (fields []Field) {
	all := maps.Clone(before)
	maps.Copy(all, after)
	for _, path := range slices.Sorted(maps.Keys(all)) {
		shown := func(values map[string]string) *string {
			value, ok := values[path]
			switch {
			case !ok:
				return nil
			case strings.HasPrefix(value, hiddenMark), secret && !strings.HasPrefix(path, "metadata.labels."):
				return new("(hidden)")
			}
			return new(passwordInURL().ReplaceAllString(value, "$1(hidden)@"))
		}
		f := (Field{path, shown(before), shown(after)})
		if before[path] != after[path] ||
			(f.Old == nil) != (f.New == nil) {
			fields = append(fields, f)
		}
	}
	return fields
}
