package fission

import (
	"strings"
	"sync"
)

// reference is a field that names another object. This one table drives
// relinking, validation, stages, gc and the kustomize component.
type reference struct {
	from, to Kind
	// path is slash-separated, and passes through lists as kustomize's field specs do. A slash in a key is escaped.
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
	table = append(table, ingressReferences()...)
	for _, part := range []string{"spec/runtime", "spec/builder"} {
		table = append(table, containerReferences(Environment, part+"/container")...)
		table = append(table, podReferences(Environment, part+"/podspec")...)
	}
	table = append(table, podReferences(Function, "spec/podspec")...)
	table = append(table, podReferences(QueueTrigger, "spec/podspec")...)
	return append(table, laterReferences()...)
})

// ingressReferences are the annotations that name an object, which Fission copies to the Ingress.
func ingressReferences() (table []reference) {
	const nginx = `nginx.ingress.kubernetes.io\/`
	for _, annotations := range []string{"spec/ingressconfig/annotations/", "spec/routeConfig/annotations/"} {
		for _, key := range []string{
			`ingress.kubernetes.io\/auth-secret`, nginx + "auth-secret", nginx + "auth-tls-secret",
			nginx + "proxy-ssl-secret", `haproxy.org\/auth-secret`, `haproxy-ingress.github.io\/auth-secret`,
		} {
			table = append(table, reference{from: HTTPTrigger, to: Secret, path: annotations + key})
		}
		for _, key := range []string{"fastcgi-params-configmap", "auth-proxy-set-headers", "custom-headers"} {
			table = append(table, reference{from: HTTPTrigger, to: ConfigMap, path: annotations + nginx + key})
		}
	}
	return table
}

func (ref reference) isAnnotation() bool { return strings.Contains(ref.path, "/annotations/") }

// keysOfPath splits the path at each slash that is not escaped.
func (ref reference) keysOfPath() []string {
	keys := strings.Split(strings.ReplaceAll(ref.path, `\/`, "\x00"), "/")
	for i := range keys {
		keys[i] = strings.ReplaceAll(keys[i], "\x00", "/")
	}
	return keys
}

// Echoed is something of an object that other fields of it repeat.
type Echoed int

// What is echoed.
const (
	// EchoedPath is the path or the prefix of a route, and EchoedHost its host.
	EchoedPath Echoed = iota
	EchoedHost
	// EchoedTopic is the topic of a queue trigger.
	EchoedTopic
	// EchoedName is the name of a Function.
	EchoedName
)

// echo is a reference within one object. The other fields are as in Echo.
type echo struct {
	of Echoed
	// path leads from the spec. An annotation is written without its domain.
	path string
	// queue, if set, is the only messageQueueType that has the field.
	queue             string
	decides, isOpaque bool
}

var echoes = sync.OnceValue(func() []echo {
	table := []echo{
		{of: EchoedPath, path: "ingressconfig/path"},
		{of: EchoedPath, path: "routeConfig/path"},
		{of: EchoedHost, path: "ingressconfig/host"},
		{of: EchoedHost, path: "routeConfig/hostnames"},
		{of: EchoedName, path: "tool/toolName"},

		// Fission hands each key of metadata to KEDA's scaler, and to the connector as a variable.
		{of: EchoedTopic, path: "metadata/topic", decides: true},
		{of: EchoedTopic, path: "metadata/queueName", decides: true},
		{of: EchoedTopic, path: "metadata/subject", decides: true},
		{of: EchoedTopic, path: "metadata/listName", decides: true},
		{of: EchoedTopic, path: "metadata/streamName", decides: true},
		{of: EchoedTopic, path: "metadata/queueURL", decides: true},
		{of: EchoedTopic, path: "metadata/subscriptionName", decides: true},
		{of: EchoedTopic, path: "metadata/topicName", decides: true},
		// A durable consumer is bound to the subject that it was made for.
		{of: EchoedTopic, path: "metadata/consumer", queue: "nats-jetstream", decides: true},
		{of: EchoedTopic, path: "metadata/stream", queue: "nats-jetstream"},
	}
	for _, key := range []string{"topic", "queueName", "listName", "queueURL", "subscriptionName", "topicName"} {
		table = append(table, echo{of: EchoedTopic, path: "metadata/" + key + "FromEnv", decides: true, isOpaque: true})
	}
	for _, annotations := range []string{"ingressconfig/annotations/", "routeConfig/annotations/"} {
		table = append(table,
			echo{of: EchoedHost, path: annotations + "hostname"}, // external-dns
			echo{of: EchoedPath, path: annotations + "app-root"},
			echo{of: EchoedPath, path: annotations + "rewrite-target", decides: true},
			echo{of: EchoedPath, path: annotations + "backend-path-prefix", decides: true},
			echo{of: EchoedPath, path: annotations + "rewrite", decides: true}, // Kong
			echo{of: EchoedPath, path: annotations + "rewrites", decides: true, isOpaque: true},
			echo{of: EchoedPath, path: annotations + "path-rewrite", decides: true, isOpaque: true},
		)
	}
	return table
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
