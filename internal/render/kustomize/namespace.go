package kustomize

import (
	"fmt"
	"slices"

	"sigs.k8s.io/kustomize/kyaml/resid"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// defaultNamespaceTo gives a namespace, if there is one, to all that have none at the end of the build. That is
// before kustomize follows references, which it does only within a namespace.
func (b *build) defaultNamespaceTo(namespace string) {
	if namespace != "" {
		top := b.view.kustomizations[b.Root.Base()]
		top.Transformers = append(top.Transformers, fmt.Sprintf("apiVersion: builtin\nkind: NamespaceTransformer\n"+
			"metadata: {name: fission-krm-host, namespace: %q}\nunsetOnly: true\nsetRoleBindingSubjects: none\n",
			namespace))
	}
}

// missingNamespace returns that of Fission's objects, if any object lacks one and may need it. As for kustomize, that
// goes for all kinds that it does not know. A server drops the namespace of an object that can have none.
func (b *build) missingNamespace(objects []fission.Object) (string, error) {
	schemaInUse.Lock()
	defer schemaInUse.Unlock()
	var lacking []string
	for _, o := range objects {
		group, version := resid.ParseGroupVersion(o.APIVersion())
		if o.Namespace() == "" && !resid.NewGvk(group, version, node.Text(o.Node, "kind")).IsClusterScoped() {
			lacking = append(lacking, o.String())
		}
	}
	namespaces := slices.DeleteFunc(fission.Namespaces(objects), func(namespace string) bool { return namespace == "" })
	switch {
	case len(lacking) == 0 || len(namespaces) == 0:
		return "", nil
	case len(namespaces) == 1:
		return namespaces[0], nil
	}
	return "", fmt.Errorf("%[1]s: Flux applies nothing while an object has no namespace, and the functions are in "+
		"several (%[3]s); give one to %[2]s", b.Root.Display(kustomization.Find(b.Root, b.Root.Base())),
		text.List(lacking), text.List(namespaces))
}
