package checks

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/config"
	"github.com/fission-krm/fission-krm/internal/deployer"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/text"
)

// The flags of `fission-krm job`. A sweep also reads FlagKeep from the Job of a release that is being checked.
const (
	FlagOwner    = "owner"
	FlagRouter   = "router"
	FlagKeep     = "keep"
	FlagOnlyPods = "only-pods"
)

// Argo CD's waves after those of Environments, Packages and hashed Functions.
const (
	waveCheck = 4 + iota
	waveStableFunctions
	waveTriggers
	waveSweep
)

// Jobs brings the check to a deployer.
type Jobs struct {
	Deployer config.Deployer
	// Rollout must have an image.
	Rollout config.Rollout
}

// Add annotates a project's final objects, and returns them with two Jobs and their rights for each namespace.
func (j Jobs) Add(objects []fission.Object) ([]fission.Object, error) {
	if j.Rollout.Image == "" {
		return nil, errors.New("rollout.check runs fission-krm inside the cluster, and this build has no published " +
			"image; run `make image`, push it where the cluster can pull it, and name it in rollout.image")
	}
	for _, o := range objects {
		isNeeded := o.Name() == j.Rollout.ImagePullSecret ||
			j.Rollout.TokenSecretRef != nil && o.Name() == j.Rollout.TokenSecretRef.Name
		if o.Kind() == fission.Secret && isNeeded && o.Annotation(fission.AnnotationStage) == "" {
			o.SetAnnotation(fission.AnnotationStage, string(fission.Build)) // or it would come after the check
		}
	}
	_, serve := fission.Split(objects)
	check, live := fission.SplitChecked(serve)
	isLive := sets.New(live...)
	byNamespace := map[string][]fission.Object{}
	for _, o := range objects {
		if o.Kind() == fission.Function {
			byNamespace[o.Namespace()] = append(byNamespace[o.Namespace()], o)
		}
	}
	all := slices.Clone(objects)
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		functions := byNamespace[namespace]
		targets, err := Targets(objects, functions, isLive.Has)
		if err != nil {
			return nil, err
		}
		p := project{Jobs: j, namespace: namespace, owner: OwnerOf(functions), deadline: deadline(functions)}
		all = append(all, p.objects(targets, slices.DeleteFunc(slices.Clone(check), func(o fission.Object) bool {
			return o.Namespace() != namespace
		}))...)
	}
	for _, o := range check {
		if j.Deployer == config.Flux { // Flux prunes before it checks health
			o.SetAnnotation(deployer.FluxPrune, "disabled")
		}
	}
	for _, o := range live {
		if j.Deployer == config.ArgoCD && LiveWave(o) != "" &&
			o.Annotation(deployer.ArgoWave) == strconv.Itoa(o.Wave()) {
			o.SetAnnotation(deployer.ArgoWave, LiveWave(o))
		}
	}
	return all, nil
}

// LiveWave returns the wave of a Function or trigger that comes after the check, or "" for another object.
func LiveWave(o fission.Object) string {
	switch {
	case o.Kind() == fission.Function:
		return strconv.Itoa(waveStableFunctions)
	case o.Wave() == fission.TriggerWave:
		return strconv.Itoa(waveTriggers)
	}
	return ""
}

// OwnerOf returns the one Owner that stands for a project's Functions in a namespace.
func OwnerOf(functions []fission.Object) string {
	return Owner(slices.MinFunc(functions, func(a, b fission.Object) int {
		return strings.Compare(Owner(a), Owner(b))
	}))
}

// project is the part of one that is in one namespace.
type project struct {
	Jobs
	namespace, owner string
	deadline         time.Duration
}

// objects returns the rights and the Jobs. staged is the project's check stage.
func (p project) objects(targets []Target, staged []fission.Object) []fission.Object {
	common := []string{"--" + FlagOwner + "=" + p.owner}
	if p.Deployer == config.ArgoCD { // it prunes the rest itself
		common = append(common, "--"+FlagOnlyPods)
	}
	swept := sets.New[string]()
	for _, o := range staged {
		if slices.Contains(SweptKinds(), o.Kind()) {
			o.SetAnnotation(AnnotationSweptBy, p.owner)
			common = append(common, "--"+FlagKeep+"="+string(o.Kind())+"/"+o.Name())
			if !o.IsFission() && p.Deployer == config.Flux {
				swept.Insert(strings.ToLower(string(o.Kind())) + "s")
			}
		}
	}
	checkArgs := append([]string{"--" + FlagRouter + "=" + cmp.Or(p.Rollout.Router, DefaultRouter)}, common...)
	for _, target := range targets {
		encoded, _ := json.Marshal(target) // it holds only text, and JSON that we have just made
		// Kubernetes would expand $(NAME).
		checkArgs = append(checkArgs, strings.ReplaceAll(string(encoded), "$", `\u0024`))
	}
	// With the targets in its name, the sweep also runs after a change to a stable Function.
	version := node.Canonical(node.Strings(checkArgs...))
	check := p.job(JobCheck, checkArgs, version, p.deadline)
	return append(p.rights(sets.List(swept)), check, p.job(JobSweep, common, version, 0))
}

// AtOnce bounds the pods that a check starts together.
const AtOnce = 8

// deadline ends a check whose pod never starts, which would hold up a sync for ever. No check that runs comes near it.
func deadline(functions []fission.Object) time.Duration {
	const perRound = 10 * time.Minute
	var patience time.Duration
	for _, fn := range functions {
		if own, _ := Own(fn); own != nil { // the Job reports one that is damaged
			patience = max(patience, own.Patience())
		}
	}
	return perRound + time.Duration((len(functions)+AtOnce-1)/AtOnce)*(perRound+patience)
}

// DefaultRouter is where Fission's chart puts it.
const DefaultRouter = "fission/router"

// SweptKinds returns the kinds that a sweep removes.
func SweptKinds() []fission.Kind {
	return []fission.Kind{fission.Function, fission.Environment, fission.Secret, fission.ConfigMap}
}

func (p project) object(apiVersion, kind, name, part string, fields ...node.Field) fission.Object {
	o := fission.Object{Node: node.Map(append([]node.Field{
		node.S("apiVersion", apiVersion), node.S("kind", kind),
		node.F("metadata", node.Map(node.S("name", name), node.Optional("namespace", p.namespace))),
	}, fields...)...)}
	o.SetLabel(LabelJob, part)
	o.SetAnnotation(AnnotationOwner, p.owner)
	o.SetAnnotation(fission.AnnotationStage, string(fission.Check))
	return o
}

// name fits a label, however long the owner is.
func (p project) name(purpose, version string) string {
	sum := sha256.Sum256([]byte(p.owner + "\n" + version))
	return fission.HashedName("fission-krm-"+purpose+"-"+text.Label(p.owner),
		hex.EncodeToString(sum[:])[:fission.HashLength])
}

func (p project) rights(sweptResources []string) []fission.Object {
	rule := func(group, resources, verbs string) *node.Node {
		return node.Map(node.F("apiGroups", node.Strings(group)),
			node.F("resources", node.Strings(strings.Fields(resources)...)),
			node.F("verbs", node.Strings(strings.Fields(verbs)...)))
	}
	rules := node.List(
		rule(fission.Group, "functions httptriggers", "get list create delete"),
		rule(fission.Group, "environments", "get list delete"),
		rule(fission.Group, "timetriggers messagequeuetriggers kuberneteswatchtriggers canaryconfigs", "list"),
		rule(fission.Group, "functionaliases functionversions workflows", "list"),
		rule("", "pods", "list delete"), rule("", "pods/log", "get"), rule("batch", "jobs", "list"),
	)
	if len(sweptResources) > 0 {
		rules.Content = append(rules.Content, rule("", strings.Join(sweptResources, " "), "list delete"))
	}
	const rbac = "rbac.authorization.k8s.io"
	name := p.name("jobs", "")
	subject := node.Map(node.S("kind", "ServiceAccount"), node.S("name", name))
	return []fission.Object{
		p.object("v1", "ServiceAccount", name, JobRights),
		p.object(rbac+"/v1", "Role", name, JobRights, node.F("rules", rules)),
		// Without a namespace, the subject is in that of the binding, wherever a deployer puts that.
		p.object(rbac+"/v1", "RoleBinding", name, JobRights, node.F("subjects", node.List(subject)),
			node.F("roleRef", node.Map(node.S("apiGroup", rbac), node.S("kind", "Role"), node.S("name", name)))),
	}
}

// jobSpec has no TTL, since Flux takes a Job that has vanished for a success. A pod that is evicted does not count.
const jobSpec = `
backoffLimit: 0
podFailurePolicy:
  rules:
  - action: Ignore
    onPodConditions:
    - {type: DisruptionTarget, status: "True"}
template:
  spec:
    restartPolicy: Never
    securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
    containers:
    - name: fission-krm
      terminationMessagePolicy: FallbackToLogsOnError
      resources: {requests: {cpu: 50m, memory: 64Mi}, limits: {cpu: 1, memory: 512Mi}}
      securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
`

func (p project) job(purpose string, args []string, version string, deadline time.Duration) fission.Object {
	spec := node.Bare(yaml.MustParse(jobSpec).YNode())
	node.SetText(spec, purpose, "template", "metadata", "labels", LabelJob)
	node.SetText(spec, p.name("jobs", ""), "template", "spec", "serviceAccountName")
	if deadline > 0 {
		node.Set(spec, node.Int(int(deadline.Seconds())), "activeDeadlineSeconds")
	}
	if name := p.Rollout.ImagePullSecret; name != "" {
		node.Append(spec, node.Map(node.S("name", name)), "template", "spec", "imagePullSecrets")
	}
	container := node.Items(spec, "template", "spec", "containers")[0]
	node.SetText(container, p.Rollout.Image, "image")
	node.Set(container, node.Strings(append([]string{"job", purpose}, args...)...), "args")
	ref := p.Rollout.TokenSecretRef
	if ref != nil && purpose == JobCheck {
		from := node.Map(node.S("name", ref.Name), node.S("key", ref.Key), node.F("optional", node.Bool(ref.Optional)))
		variable := node.Map(node.S("name", "FISSION_AUTH_TOKEN"),
			node.F("valueFrom", node.Map(node.F("secretKeyRef", from))))
		node.Append(container, variable, "env")
	}
	version += node.Canonical(spec)
	if p.Deployer == config.ArgoCD {
		version = "" // a hook of the same name replaces a failed one
	}
	job := p.object("batch/v1", "Job", p.name(purpose, version), purpose, node.F("spec", spec))
	job.SetAnnotation(fission.AnnotationName, "fission-krm-"+purpose) // for the name of its file
	wave := waveCheck
	if purpose == JobSweep {
		wave = waveSweep
		job.SetAnnotation(fission.AnnotationStage, string(fission.Live))
	}
	if p.Deployer == config.ArgoCD { // a plain Job that has failed would block every retry
		job.SetAnnotation(deployer.ArgoHook, "Sync")
		job.SetAnnotation(deployer.ArgoHookDeletion, "BeforeHookCreation,HookSucceeded")
		job.SetAnnotation(deployer.ArgoWave, strconv.Itoa(wave))
	} else {
		job.SetAnnotation(deployer.FluxSubstitute, "disabled")
	}
	return job
}
