// Package config is the FissionPackageGenerator: its types, and a strict
// decoder that reports every problem at once, each with its file, line and field.
//
// A Config that Load or Decode returns has `from` and `defaults` applied, and
// is consistent in itself. Whether its paths and names exist is for package
// generate to find out. The comments on these types are also the descriptions
// in the JSON Schema and in the field reference.
package config

import "github.com/fission-krm/fission-krm/internal/fission/deployer"

// Kind is that of a Config.
const Kind = "FissionPackageGenerator"

// Config is a FissionPackageGenerator.
type Config struct {
	Location `json:"-"`
	// Where an editor finds the JSON Schema, for a config in JSON. It has no other effect.
	Schema string `json:"$schema"`
	// Always fission-krm.dev/v1alpha1.
	APIVersion string `json:"apiVersion" jsonschema:"required,enum=fission-krm.dev/v1alpha1"`
	// Always FissionPackageGenerator.
	Kind string `json:"kind" jsonschema:"required,enum=FissionPackageGenerator"`
	// Names the generator.
	Metadata Metadata `json:"metadata" jsonschema:"required"`
	// What to generate.
	Spec Spec `json:"spec"`

	bases []Base
	paths []Path
	size  int
}

// Metadata names a generator.
type Metadata struct {
	// With the namespace, decides which objects this generator owns and may prune.
	Name string `json:"name" jsonschema:"required"`
	// The namespace of objects, if spec.namespace is not set.
	Namespace string `json:"namespace"`
	// Not copied to any object.
	Labels map[string]string `json:"labels"`
	// config.kubernetes.io/function tells kustomize how to run the generator.
	Annotations map[string]string `json:"annotations"`
}

// Spec is what a generator makes.
type Spec struct {
	Location `json:"-"`
	// Another config to start from. Its lists are extended, and its other fields merged with these.
	From Path `json:"from"`
	// The namespace of objects that name none.
	Namespace string `json:"namespace"`
	// The overlay to use when none is asked for.
	Overlay string `json:"overlay"`
	// Renders a preview of this name: a copy that runs beside the overlay, with its routes under /NAME.
	Preview string `json:"preview"`
	// The Fission release in the cluster, such as "1.27". What that release lacks is refused.
	FissionVersion string `json:"fissionVersion"`
	// Whether Function names carry a hash. The default is hashed, but stable for Functions written as manifests.
	Naming Naming `json:"naming"`
	// Adds the annotations that this deployer needs for a rollout without an outage.
	Deployer deployer.Tool `json:"deployer"`
	// How a new release is checked and judged.
	Rollout Rollout `json:"rollout"`
	// Fields for every function that does not set them, where they apply.
	Defaults *Function `json:"defaults"`
	// How archives reach the cluster.
	Delivery Delivery `json:"delivery"`
	// Environments to create. A name that is not listed here is an Environment that exists elsewhere.
	Environments []Environment `json:"environments"`
	// Packages that several functions share.
	Packages []Package `json:"packages"`
	// Functions, with their triggers.
	Functions []Function `json:"functions"`
	// An unmodified `fission spec` directory to read as well.
	Specs *Specs `json:"specs"`
	// Settings for each deployment target, by name.
	Overlays map[string]Overlay `json:"overlays"`
}

// Extras are what every kind of object takes.
type Extras struct {
	// Labels of the object. null removes one.
	Labels map[string]*string `json:"labels"`
	// Annotations of the object. null removes one.
	Annotations map[string]*string `json:"annotations"`
	// Any field of Fission's own spec for this kind. It is merged last: maps by key, and null removes a key.
	Spec Raw `json:"spec"`
}

// Variables are environment variables.
type Variables struct {
	// A file of NAME=value lines, applied before env.
	EnvFile Path `json:"envFile"`
	// Environment variables: a string, or a key of a Secret or ConfigMap. null removes one.
	Env map[string]*EnvValue `json:"env"`
}

// EnvValue is a string, or a reference to one.
type EnvValue struct {
	Location `json:"-"`
	Value    string `json:"-"`
	// Takes the value from a Secret.
	SecretKeyRef *KeyRef `json:"secretKeyRef"`
	// Takes the value from a ConfigMap.
	ConfigMapKeyRef *KeyRef `json:"configMapKeyRef"`
}

// KeyRef is a key of a Secret or ConfigMap in the function's namespace.
type KeyRef struct {
	// The name of the Secret or ConfigMap.
	Name string `json:"name" jsonschema:"required"`
	// The key in it.
	Key string `json:"key" jsonschema:"required"`
	// Lets the pod start without the key.
	Optional bool `json:"optional"`
}

// Environment is a language runtime.
type Environment struct {
	Location `json:"-"`
	// The name of the Environment.
	Name string `json:"name" jsonschema:"required"`
	// Its own namespace.
	Namespace string `json:"namespace"`
	// Someone else deploys this Environment. It is never emitted, and is listed so that functions on it can have env.
	External bool `json:"external"`
	// With external, a manifest to take the Environment's fields from.
	File Path `json:"file"`
	// The runtime image.
	Image string `json:"image"`
	// The builder image, which source packages need.
	Builder string `json:"builder"`
	// Which of Fission's runtimes an image with a name of its own is built on, so that the check knows how to probe it.
	Runtime Runtime `json:"runtime"`
	// Fission's environment interface: 1, 2 or 3. The default is 3.
	Version *int `json:"version"`
	Variables
	Extras
}

// Code is what a package holds, and how it is built and delivered.
type Code struct {
	// The name of the Environment.
	Environment string `json:"environment"`
	// Code for Fission's builder to build.
	Source *Archive `json:"source"`
	// Code that is ready to run.
	Deployment *Archive `json:"deployment"`
	// The command that builds source, in place of the builder's own. It runs without a shell.
	BuildCmd string `json:"buildcmd"`
	// Any change of this text gives the Package a new name, and so a new build.
	Rebuild string `json:"rebuild"`
	// Overrides the delivery of the config and of the overlay.
	Delivery Delivery `json:"delivery"`
}

// Package is code that several functions share.
type Package struct {
	Location `json:"-"`
	// The logical name of the Package.
	Name string `json:"name" jsonschema:"required"`
	// Its own namespace.
	Namespace string `json:"namespace"`
	Code
	// Labels of the Package.
	Labels map[string]*string `json:"labels"`
	// Annotations of the Package.
	Annotations map[string]*string `json:"annotations"`
}

// Settings are the fields of a function that an overlay can change.
type Settings struct {
	// The fewest pods. The default is 1. It does not apply under poolmgr.
	MinScale *int `json:"minScale"`
	// The most pods. The default is the minScale that the function has before any overlay. Under poolmgr
	// it also sets concurrency, the pod cap.
	MaxScale *int `json:"maxScale"`
	// The image of a container function.
	Image string `json:"image"`
	// Overrides spec.naming.
	Naming Naming `json:"naming"`
	// A request that new code must answer before it gets traffic, or a list of them, which are sent in order. false
	// skips the function, and true only loads its code.
	Check *Checks `json:"check"`
	// Functions of one group get their new releases together, or not at all.
	Group string `json:"group"`
	// Overrides the rollout of the config and of the overlay.
	Rollout Judging `json:"rollout"`
	// Secrets that the function can read.
	Secrets []string `json:"secrets"`
	// ConfigMaps that the function can read.
	ConfigMaps []string `json:"configMaps"`
	Variables
	Extras
}

// Function is a function, with its triggers. With source or deployment it has a package of the same name.
type Function struct {
	Location `json:"-"`
	// The logical name of the Function. With each, the default is {name}.
	Name string `json:"name"`
	// A glob. The entry is repeated for each match, with {path}, {file}, {stem} and {name} filled in.
	Each Pattern `json:"each"`
	// Its own namespace.
	Namespace string `json:"namespace"`
	// The name of an entry under packages.
	Package string `json:"package"`
	Code
	// What the runtime calls, such as main.main.
	Entrypoint string `json:"entrypoint"`
	// How Fission runs the function. The default is poolmgr.
	Executor Executor `json:"executor"`
	// The port of a container function. The default is 8888.
	Port *int `json:"port"`
	Settings
	// What invokes the function.
	Triggers []Trigger `json:"triggers"`

	// Inherited holds the variables and the spec of defaults, which apply before the function's own fields.
	Inherited Settings `json:"-"`
}

// Trigger has one of http, cron, queue and watch.
type Trigger struct {
	Location `json:"-"`
	// The default is the function's name. A second trigger of the same kind needs its own.
	Name string `json:"name"`
	// A route on Fission's router.
	HTTP *HTTP `json:"http"`
	// A schedule, such as "*/5 * * * *" or "@hourly".
	Cron string `json:"cron"`
	// A message queue topic.
	Queue *Queue `json:"queue"`
	// Changes to Kubernetes objects in the function's namespace.
	Watch *Watch `json:"watch"`
	Extras
}

// HTTP is a route. It has path or prefix.
type HTTP struct {
	// The whole path, such as /items/{id}.
	Path string `json:"path"`
	// The start of the path.
	Prefix string `json:"prefix"`
	// The default is GET.
	Methods []Method `json:"methods"`
	// Limits the route to one host name.
	Host string `json:"host"`
}

// Queue is a topic. Its other fields go under the trigger's spec.
type Queue struct {
	// The kind of queue, such as kafka.
	Type string `json:"type" jsonschema:"required"`
	// The topic to consume.
	Topic string `json:"topic" jsonschema:"required"`
}

// Watch names what to watch.
type Watch struct {
	// The kind of object.
	Type WatchType `json:"type" jsonschema:"required"`
}

// Specs is a `fission spec` directory.
type Specs struct {
	Location `json:"-"`
	// The directory of the spec files.
	Dir Path `json:"dir" jsonschema:"required"`
	// Paths to leave out of every archive, in gitignore syntax, from the parent of dir.
	Exclude []Pattern `json:"exclude"`
	// Files that may ship although they look secret, or Git ignores them, in gitignore syntax, from the parent of dir.
	Allow []Pattern `json:"allow"`
}
