package fission

import "sync"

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
	// isLater means that the field came after KnownVersion.
	isLater bool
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
	table = append(table, podReferences(QueueTrigger, "spec/podspec")...)
	return append(table, laterReferences()...)
})

// laterReferences are those of Fission's main branch. In a path, * is any key.
func laterReferences() []reference {
	table := append(containerReferences(Function, "spec"),
		reference{from: Function, to: functionAlias, path: "spec/tool/alias"},
		reference{from: functionAlias, to: Function, path: "spec/functionName"},
		reference{from: functionVersion, to: Package, path: "spec/snapshot/package/packageref/name"},
		reference{from: functionVersion, to: Environment, path: "spec/snapshot/environment/name"},
	)
	functionReference := func(from Kind, path string) {
		table = append(table, reference{from: from, to: Function, path: path + "/name"},
			reference{from: from, to: Function, path: path + "/functionweights", keys: true},
			reference{from: from, to: functionAlias, path: path + "/alias"})
	}
	functionReference(Function, "spec/invocation/onSuccess/function")
	functionReference(Function, "spec/invocation/onFailure/function")
	functionReference(workflow, "spec/states/*/function")
	functionReference(workflow, "spec/states/*/branches/states/*/function")
	for _, kind := range Kinds() {
		if kind.IsTrigger() {
			table = append(table, reference{from: kind, to: functionAlias, path: "spec/functionref/alias"})
		}
	}
	for i := range table {
		table[i].isLater = true
	}
	return table
}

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
