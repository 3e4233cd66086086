package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// withTrigger returns a config whose function has one trigger, which the overlay dev changes.
func withTrigger(trigger, patch string) files {
	return files{"fission.yaml": helloConfig("deployment: {dir: src}, triggers: ["+trigger+"]") +
		"  overlay: dev\n  overlays: {dev: {triggers: {hello: {" + patch + "}}}}"}
}

func TestEachConnectorFollowsItsTopic(t *testing.T) {
	queue := func(kind, metadata, patch string) files {
		return withTrigger("{queue: {type: "+kind+", topic: orders}, spec: {metadata: {"+metadata+"}}}", patch)
	}
	const moved = "queue: {topic: sales}"
	inputs := map[string]input{
		"a queue's URL": {files: queue("aws-sqs-queue", "queueURL: https://sqs.example.com/1/orders", moved),
			prints: "https://sqs.example.com/1/sales"},
		"a full name": {files: queue("gcp-pubsub", "subscriptionName: projects/p/subscriptions/orders", moved),
			prints: "projects/p/subscriptions/sales"},
		"set under spec":    {files: queue("kafka", "topic: orders", "spec: {topic: sales}"), hides: "orders"},
		"the scaler's side": {files: queue("rabbitmq", "queueName: orders", "spec: {metadata: {queueName: sales}}"), hides: "orders"},
		"another name": {files: queue("gcp-pubsub", "subscriptionName: shop", moved),
			fails: "`spec: {metadata: {subscriptionName: \"sales\"}}`"},
		"that name, set too": {files: queue("gcp-pubsub", "subscriptionName: shop", moved+", spec: {metadata: {subscriptionName: mine}}"),
			prints: "subscriptionName: mine"},
		"a durable consumer":   {files: queue("nats-jetstream", "stream: s, consumer: c", moved), fails: "spec.metadata.consumer cannot follow"},
		"a name in a variable": {files: queue("redis", "listNameFromEnv: LIST", moved), fails: "listNameFromEnv cannot follow"},
		"a preview on the same queue": {files: queue("kafka", "topic: orders", "enabled: true"),
			command: ours("render", "--preview=pr-1"), fails: "would take messages away from the overlay's own"},
		"a preview with a group": {command: ours("render", "--preview=pr-1"), prints: "consumerGroup: pr-1",
			files: queue("kafka", "topic: orders", "enabled: true, spec: {metadata: {consumerGroup: '{preview}'}}")},
	}
	stream := queue("aws-kinesis-stream", "streamName: orders", moved)
	inputs["Kinesis, with a hashed name"] = input{files: stream, fails: "would read the whole stream again"}
	inputs["Kinesis"] = input{files: files{"fission.yaml": stream["fission.yaml"] + "\n  naming: stable"}, prints: "streamName: sales"}
	for kind, key := range map[string]string{"kafka": "topic", "rabbitmq": "queueName", "stan": "subject",
		"redis": "listName", "gcp-pubsub": "subscriptionName"} {
		inputs[kind] = input{files: queue(kind, key+": orders", "enabled: true, queue: {topic: 'sales-{preview}'}"),
			command: ours("render", "--preview=pr-1"), prints: key + ": sales-pr-1", hides: "orders"}
	}
	tryInputs(t, inputs)
}

func TestAnIngressFollowsItsRoute(t *testing.T) {
	const target = "nginx.ingress.kubernetes.io/rewrite-target"
	ingress := func(annotation, patch string) files {
		return withTrigger("{http: {path: '/orders/{id}'}, spec: {createingress: true, ingressconfig: "+
			"{path: /shop, host: a.example.com, annotations: {"+annotation+"}}}}", patch)
	}
	rewritten, preview := target+": /orders/$1", ours("render", "--preview=pr-1")
	tryInputs(t, map[string]input{
		"a preview":  {files: ingress(rewritten, ""), command: preview, prints: "/pr-1/orders/$1"},
		"a prefix":   {files: ingress(rewritten, "http: {pathPrefix: /dev}"), prints: "/dev/orders/$1"},
		"both":       {files: ingress(rewritten, "http: {pathPrefix: /dev}"), command: preview, prints: "/pr-1/dev/orders/$1"},
		"a path":     {files: ingress(rewritten, "http: {path: '/sales/{id}'}"), prints: "/sales/$1"},
		"under spec": {files: ingress(rewritten, "spec: {relativeurl: '/sales/{id}'}"), prints: "/sales/$1"},
		"a host":     {files: ingress("external-dns.alpha.kubernetes.io/hostname: a.example.com", "spec: {host: b.example.com}"), hides: "a.example"},
		"no telling": {files: ingress(target+": /$2", "http: {path: /sales}"), fails: "rewrite-target cannot follow"},
		"HAProxy's":  {files: ingress("haproxy.org/path-rewrite: '/shop /orders'", ""), command: preview, fails: "cannot follow the prefix /pr-1"},
		"a tool's name": {function: "deployment: {dir: src}, spec: {tool: {description: d, toolName: look}}", command: preview,
			prints: "toolName: look-pr-1"},
	})
}

func TestAnIngressAnnotationFollowsItsSecret(t *testing.T) {
	t.Parallel()
	const key = "nginx.ingress.kubernetes.io/auth-secret"
	annotated := func(value string) files {
		all := withTrigger("{http: {path: /a}, spec: {ingressconfig: {annotations: {"+key+": "+value+"}}}}", "")
		all["references.yaml"] = testkit.Read(t, testkit.Checkout("deploy/kustomize"))["fission-references.yaml"]
		all["kustomization.yaml"] = "namespace: shop\nnamePrefix: my-\ngenerators: [fission.yaml]\n" +
			"configurations: [references.yaml]\nsecretGenerator: [{name: staff, literals: [a=b]}]"
		return all
	}
	project := helloProject(t, "", annotated("staff"))
	for _, command := range [][]string{ours("render"), testkit.KustomizeBuild(".")} {
		objects := testkit.Parse(t, project.Run(t, command...))
		assert.Equal(t, objects.OfKind(fission.Secret)[0].Name(),
			node.Text(objects.OfKind(fission.HTTPTrigger)[0].Spec(), "ingressconfig", "annotations", key), command)
	}
	all := annotated("shop/staff")
	all["kustomization.yaml"] = strings.Replace(all["kustomization.yaml"], "namePrefix: my-\n", "", 1)
	assert.Contains(t, helloProject(t, "", all).Try(t, ours("render")...).Stderr, `write "staff"`)
}

func TestCodeFindsWhatItMounts(t *testing.T) {
	const generated = "generators: [fission.yaml]\nsecretGenerator: [{name: db, literals: [password=x]}]\n"
	reads := func(path, kustomization string) files {
		return files{"src/main.py": "open('" + path + "')", "kustomization.yaml": kustomization}
	}
	const mounts, path = "deployment: {dir: src}, secrets: [db]", "/secrets/default/db/password"
	const remote = mounts + ", delivery: {mode: url, url: {base: 'https://archives.example.com'}}"
	const allowed = generated + "generatorOptions: {annotations: {fission-krm.dev/allow-plain: 'true'}}"
	const kept = "  secrets:\n  - name: db\n"
	tryInputs(t, map[string]input{
		"a hash":          {function: mounts, files: reads(path, generated), prints: kept},
		"its Secret":      {function: mounts, files: reads(path, generated), prints: "kind: Secret\nmetadata:\n  name: db\n"},
		"a large archive": {function: remote, files: reads(path, generated), prints: kept},
		"any namespace":   {function: mounts, files: reads("/secrets/{ns}/db/password", generated+"namespace: shop"), prints: kept},
		"in a variable":   {function: mounts + ", env: {FILE: " + path + "}", files: reads("", generated), prints: kept},
		"a ConfigMap": {function: "deployment: {dir: src}, configMaps: [c]", prints: "  configmaps:\n  - name: c\n",
			files: reads("/configs/default/c/a", "generators: [fission.yaml]\nconfigMapGenerator: [{name: c, literals: [a=b]}]")},
		"a deployer gets no copy that all releases share": {
			function: mounts, files: reads(path, allowed), command: ours("render", "--deployer=flux"),
			prints: "fission-krm.dev/unhashed-mounts: Secret/db-", hides: "name: db\n",
		},
		"another project's Environment cannot mount it": {
			function: mounts + ", environment: theirs", files: reads(path, allowed),
			command: ours("render", "--deployer=flux"),
			fails:   "only a function on an Environment of its own project",
		},
		"no path in the code": {function: mounts, files: reads("", generated), hides: "name: db\n"},
		"a prefix":            {function: mounts, files: reads(path, generated+"namePrefix: my-"), fails: "its code reads /secrets/default/db"},
		"another namespace": {function: mounts, files: reads(path, "generators: [fission.yaml]"),
			command: ours("render", "--namespace=shop"), fails: "Fission mounts that at /secrets/shop/db"},
		"the kustomize binary": {function: mounts, files: reads(path, generated), command: testkit.KustomizeBuild("."),
			fails: "`options: {disableNameSuffixHash: true}`"},
	})
}

func TestALongNameIsShortenedForItsSuffix(t *testing.T) {
	t.Parallel()
	for _, row := range [][2]string{
		{"order-confirmation", "renovate-lock-file-maintenance-weekly"},
		{strings.Repeat("a", 60), "pr-1"},
		{"orders", strings.Repeat("p", 63)},
	} {
		function := "\n  - {name: " + row[0] + "-%d, deployment: {dir: src}, env: {A: b}, triggers: [{http: {path: /%[1]d}}]}"
		config := testkit.Config("\n  environments: [{name: python, image: i}]\n  defaults: {environment: python}\n" +
			"  overlays: {dev: {nameSuffix: -dev}}\n  functions:" + fmt.Sprintf(function, 1) + fmt.Sprintf(function, 2))
		project := helloProject(t, "", files{"fission.yaml": config, "kustomization.yaml": "generators: [fission.yaml]"})
		render := func(path string) testkit.Objects {
			return testkit.Parse(t, project.Run(t, ours("render", path, "--overlay=dev", "--preview="+row[1])...))
		}
		objects := render("fission.yaml")
		assert.Len(t, objects.Canonical(), 7, "the names stay distinct")
		assert.ElementsMatch(t, objects.Names(), render(".").Names())
		for _, o := range objects {
			assert.LessOrEqual(t, len(o.Name()), fission.MaxName)
			assert.Equal(t, o.LogicalName()+o.Annotation(fission.AnnotationSuffix), o.StableName(), "its owner")
		}
	}
}

func TestWhatALaterFissionAdds(t *testing.T) {
	later := func(spec, more string) files {
		return files{"fission.yaml": helloConfig("deployment: {dir: src}, spec: {"+spec+"}"+more) +
			"  fissionVersion: '1.28'\n  overlays: {dev: {nameSuffix: -dev}}"}
	}
	t.Run("a variable gives a new name", func(t *testing.T) {
		name := func(value string) []string {
			project := helloProject(t, "", later("env: [{name: A, value: "+value+"}]", ", executor: newdeploy"))
			return testkit.Parse(t, project.Run(t, ours("render")...)).OfKind(fission.Function).Names()
		}
		assert.NotEqual(t, name("a"), name("b"))
	})
	preview := ours("render", "--overlay=dev", "--preview=pr-1")
	tryInputs(t, map[string]input{
		"state":             {files: later("state: {}", ""), prints: "keyspace: hello\n"},
		"a preview's state": {files: later("state: {}", ""), command: preview, prints: "keyspace: hello-dev-pr-1\n"},
		"a chosen keyspace": {files: later("state: {keyspace: hello}", ""), command: preview, prints: "keyspace: hello\n"},
		"versions":          {files: later("versioning: {}", ""), fails: "set `naming: stable`"},
		"stable versions":   {files: later("versioning: {}", ", naming: stable")},
	})
}
