package simulation_test

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"

	"github.com/fission-krm/fission-krm/internal/engine/driver"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// fields is an object as JSON has it. Once it is stored, nobody changes it.
type fields = map[string]any

type stored struct {
	*kube.Object
	id     fission.ID
	fields fields
	keys   []string
}

// objects is a set of them: the server's, or a copy that lags.
type objects map[fission.Kind]map[string]*stored

func (all objects) get(id fission.ID) *stored { return all[id.Kind][id.Name] }

func (all objects) set(id fission.ID, o *stored) {
	if all[id.Kind] == nil {
		all[id.Kind] = map[string]*stored{}
	}
	if all[id.Kind][id.Name] = o; o == nil {
		delete(all[id.Kind], id.Name)
	}
}

func (all objects) list(kinds ...fission.Kind) (found []*stored) {
	for _, kind := range kinds {
		start := len(found)
		found = slices.AppendSeq(found, maps.Values(all[kind]))
		slices.SortFunc(found[start:], func(a, b *stored) int { return strings.Compare(a.id.Name, b.id.Name) })
	}
	return found
}

// server is the API server, with one namespace.
type server struct {
	live    objects
	version int
	// mutations has what a webhook adds to the spec of each object of a kind that we write.
	mutations map[fission.Kind]fields
	// unlistable is a kind that nobody may list.
	unlistable fission.Kind
}

func fieldsOf(o fission.Object) fields {
	value, _ := node.JSONValue(o.Node)
	return value.(fields)
}

func metadataOf(f fields) fields { return f["metadata"].(fields) }

// copyOf returns one whose top and metadata may be changed.
func copyOf(f fields) fields {
	if f["kind"] == string(fission.Package) { // kube.Slim reaches into its spec
		return runtime.DeepCopyJSON(f)
	}
	f = maps.Clone(f)
	f["metadata"] = maps.Clone(metadataOf(f))
	return f
}

// merged applies a JSON merge patch.
func merged(base, patch fields) fields {
	result := fields{}
	maps.Copy(result, base)
	for key, value := range patch {
		inner, isMap := value.(fields)
		earlier, _ := result[key].(fields)
		switch {
		case value == nil:
			delete(result, key)
		case isMap:
			result[key] = merged(earlier, inner)
		default:
			result[key] = value
		}
	}
	return result
}

// applied is what a server-side apply makes of an object. Annotations that the applier has never set stay.
func applied(live *stored, manifest fields) fields {
	if live == nil {
		return manifest
	}
	next := copyOf(manifest)
	metadata := maps.Clone(metadataOf(live.fields))
	for _, key := range []string{"labels", "annotations"} {
		if metadata[key] = metadataOf(manifest)[key]; metadata[key] == nil {
			delete(metadata, key)
		}
	}
	if own, hasOwn := metadataOf(live.fields)["annotations"].(fields); hasOwn && live.id.Kind == fission.Rollout {
		wanted, _ := metadata["annotations"].(fields)
		metadata["annotations"] = merged(own, wanted)
	}
	next["metadata"] = metadata
	if live.fields["status"] != nil {
		next["status"] = live.fields["status"]
	}
	return next
}

// put stores an object, unless that changes nothing. by is nil for all but the engine.
func (w *world) put(by *process, id fission.ID, next fields) *stored {
	before := w.live.get(id)
	if before != nil && reflect.DeepEqual(before.fields, next) {
		return before
	}
	w.version++
	next = copyOf(next)
	metadata := metadataOf(next)
	metadata["resourceVersion"] = strconv.Itoa(w.version)
	switch {
	case before == nil:
		metadata["uid"], metadata["generation"] = "uid-"+strconv.Itoa(w.version), int64(1)
		metadata["creationTimestamp"] = time.Now().UTC().Format(time.RFC3339)
	case !reflect.DeepEqual(before.fields["spec"], next["spec"]):
		metadata["generation"] = before.Generation + 1
	}
	if by != nil && (id.Kind == fission.HTTPTrigger || id.Kind == fission.QueueTrigger) && before != nil {
		metadata["managedFields"] = []any{fields{"manager": kube.FieldManager, "time": time.Now().UTC().Format(time.RFC3339)}}
	}
	viewed := copyOf(next)
	hasSameSpec := before != nil && before.Spec() != nil && metadata["generation"] == before.Generation
	if hasSameSpec { // it is most of an object, and of the time
		delete(viewed, "spec")
	}
	after := &stored{id: id, fields: next, Object: kube.NewObject(&unstructured.Unstructured{Object: viewed})}
	if hasSameSpec {
		node.Set(after.Node, before.Spec(), "spec")
	}
	w.change(by, id, before, after)
	return after
}

func (w *world) patch(id fission.ID, patch fields) {
	if live := w.live.get(id); live != nil {
		w.put(nil, id, merged(live.fields, patch))
	}
}

func (w *world) remove(by *process, id fission.ID) {
	if before := w.live.get(id); before != nil {
		w.version++
		w.change(by, id, before, nil)
	}
}

func (w *world) change(by *process, id fission.ID, before, after *stored) {
	w.live.set(id, after)
	if by != nil {
		w.checkWrite(by, id, before, after)
	}
	w.runFission(id, before, after)
	if w.isByApply() || id.Kind != kube.Pod && !slices.Contains(driver.Kinds(), id.Kind) {
		return
	}
	if after != nil && before != nil && before.Generation == after.Generation && id.Kind == fission.Rollout {
		after.keys = before.keys
	} else if after != nil {
		after.keys = driver.Keys(after.Object.Object)
	}
	for _, c := range w.controllers {
		c.notice(id, after)
	}
}

func servedKinds() []fission.Kind {
	return append(fission.Kinds(), fission.Rollout, fission.Secret, fission.ConfigMap, fission.CRD, kube.Pod,
		kube.Deployment, kube.Kustomization, leaseKind)
}

const leaseKind fission.Kind = "Lease.coordination.k8s.io"

// discover names each resource for its kind.
func discover(_ context.Context, version schema.GroupVersion) (resources []metav1.APIResource, _ error) {
	for _, kind := range servedKinds() {
		if found := kube.GroupVersionKind(kind); found.GroupVersion() == version {
			resources = append(resources, metav1.APIResource{Name: string(kind), Kind: found.Kind, Namespaced: true})
		}
	}
	return resources, nil
}

// resource is a process's connection for one kind. A method that it lacks panics.
type resource struct {
	dynamic.NamespaceableResourceInterface
	*process
	kind fission.Kind
}

func (p *process) Resource(r schema.GroupVersionResource) dynamic.NamespaceableResourceInterface {
	return resource{process: p, kind: fission.Kind(r.Resource)}
}

func (r resource) Namespace(string) dynamic.ResourceInterface { return r }

func groupResource(id fission.ID) schema.GroupResource {
	return schema.GroupResource{Resource: string(id.Kind)}
}

func conflict(id fission.ID) error {
	return apierrors.NewConflict(groupResource(id), id.Name, errors.New("the object has been modified"))
}

func (r resource) Get(
	ctx context.Context, name string, _ metav1.GetOptions, _ ...string,
) (*unstructured.Unstructured, error) {
	r.w.Lock()
	defer r.w.Unlock()
	id := idOf(r.kind, name)
	if err := r.failure(ctx); err != nil {
		return nil, err
	}
	if live := r.w.live.get(id); live != nil {
		return &unstructured.Unstructured{Object: copyOf(live.fields)}, nil
	}
	return nil, apierrors.NewNotFound(groupResource(id), name)
}

func (r resource) List(ctx context.Context, options metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	selector, err := labels.Parse(options.LabelSelector)
	r.w.Lock()
	defer r.w.Unlock()
	if r.kind == r.w.unlistable {
		return nil, apierrors.NewForbidden(groupResource(idOf(r.kind, "")), "", errors.New("it may not list them"))
	}
	list := &unstructured.UnstructuredList{}
	for _, o := range r.w.live.list(r.kind) {
		if err == nil && selector.Matches(labels.Set(o.Labels)) {
			list.Items = append(list.Items, unstructured.Unstructured{Object: copyOf(o.fields)})
		}
	}
	return list, cmp.Or(err, r.failure(ctx))
}

// update sends a write that makes one object of another, or of none.
func (r resource) update(
	ctx context.Context, name string, dryRun []string, next func(live *stored) (fields, error),
) (result *unstructured.Unstructured, _ error) {
	id := idOf(r.kind, name)
	err := r.send(ctx, id, len(dryRun) > 0, func() error {
		changed, err := next(r.w.live.get(id))
		if mutation := r.w.mutations[id.Kind]; mutation != nil && err == nil {
			changed = merged(changed, fields{"spec": mutation})
		}
		if err == nil && len(dryRun) == 0 {
			changed = r.w.put(r.process, id, changed).fields
		}
		if err == nil {
			result = &unstructured.Unstructured{Object: copyOf(changed)}
		}
		return err
	})
	return result, err
}

func (r resource) Create(
	ctx context.Context, u *unstructured.Unstructured, options metav1.CreateOptions, _ ...string,
) (*unstructured.Unstructured, error) {
	return r.update(ctx, u.GetName(), options.DryRun, func(live *stored) (fields, error) {
		if live != nil {
			return nil, apierrors.NewAlreadyExists(groupResource(live.id), live.id.Name)
		}
		return u.Object, nil
	})
}

func (r resource) Patch(
	ctx context.Context, name string, kind types.PatchType, body []byte, options metav1.PatchOptions,
	subresource ...string,
) (*unstructured.Unstructured, error) {
	var patch any
	if err := json.Unmarshal(body, &patch); err != nil {
		return nil, err
	}
	return r.update(ctx, name, options.DryRun, func(live *stored) (next fields, _ error) {
		switch {
		case kind == types.ApplyPatchType:
			return applied(live, patch.(fields)), nil
		case live == nil, slices.Contains(subresource, "status") && !r.w.hasStatusSubresource(r.kind):
			return nil, apierrors.NewNotFound(groupResource(idOf(r.kind, name)), name)
		case kind == types.MergePatchType:
			next = merged(live.fields, patch.(fields))
		default:
			next = withOperations(live.fields, patch.([]any))
		}
		if metadataOf(next)["resourceVersion"] != live.ResourceVersion {
			return nil, conflict(live.id)
		}
		return next, nil
	})
}

// withOperations applies a JSON patch that only adds, at the top or in the metadata.
func withOperations(base fields, operations []any) fields {
	next := copyOf(base)
	for _, item := range operations {
		operation, holder := item.(fields), next
		key, isMetadata := strings.CutPrefix(operation["path"].(string)[1:], "metadata/")
		if isMetadata {
			holder = metadataOf(next)
		}
		holder[key] = operation["value"]
		if value, isMap := holder[key].(fields); isMap && len(value) == 0 {
			delete(holder, key)
		}
	}
	return next
}

func (r resource) Delete(ctx context.Context, name string, options metav1.DeleteOptions, _ ...string) error {
	id, only := idOf(r.kind, name), cmp.Or(options.Preconditions, &metav1.Preconditions{})
	return r.send(ctx, id, false, func() error {
		switch live := r.w.live.get(id); {
		case live == nil:
			return apierrors.NewNotFound(groupResource(id), name)
		case only.UID != nil && *only.UID != live.UID,
			only.ResourceVersion != nil && *only.ResourceVersion != live.ResourceVersion:
			return conflict(id)
		case id.Kind == fission.QueueTrigger && options.PropagationPolicy != nil:
			deleted := fields{"deletionTimestamp": time.Now().UTC().Format(time.RFC3339)}
			r.w.put(r.process, id, merged(live.fields, fields{"metadata": deleted}))
			return nil
		}
		r.w.remove(r.process, id)
		return nil
	})
}
