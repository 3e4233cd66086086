package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/checks"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/preview"
)

func idNames(ids []fission.ID) (names []string) {
	for _, id := range ids {
		names = append(names, id.String())
	}
	return names
}

// targets returns what an object refers to.
func targets(o fission.Object) (ids []fission.ID) {
	for _, link := range o.Links() {
		if !link.Self {
			ids = append(ids, o.Target(link))
		}
	}
	return ids
}

// live is an object as it was read from the cluster.
type live struct {
	fission.Object
	uid             types.UID
	resourceVersion string
	// written is the time of the last write, other than to the status.
	created, written time.Time
	labels           map[string]string
}

func newLive(u *unstructured.Unstructured) *live {
	// It is not needed, and a thousand literals would fill the memory of a small pod.
	unstructured.RemoveNestedField(u.Object, "spec", string(fission.Source), "literal")
	unstructured.RemoveNestedField(u.Object, "spec", string(fission.Deployment), "literal")
	unstructured.RemoveNestedField(u.Object, "data")
	l := &live{uid: u.GetUID(), resourceVersion: u.GetResourceVersion(), labels: u.GetLabels()}
	for _, entry := range u.GetManagedFields() {
		if entry.Subresource == "" && entry.Time != nil && entry.Time.After(l.written) {
			l.written = entry.Time.Time
		}
	}
	u.SetManagedFields(nil)
	l.Object, l.created = view(u), u.GetCreationTimestamp().Time
	return l
}

// view returns a copy of an object from the server as YAML. For nil, it returns the zero Object.
func view(u *unstructured.Unstructured) (o fission.Object) {
	if u != nil {
		o.Node = &yaml.Node{}
		_ = o.Node.Encode(u.Object) // what was decoded from JSON can be encoded
	}
	return o
}

func (l *live) id() fission.ID { return l.Object.ID() }

func (l *live) isTerminating() bool { return node.Get(l.Node, "metadata", "deletionTimestamp") != nil }

func (l *live) buildStatus() string { return node.Text(l.Node, "status", "buildstatus") }

func (l *live) isBuilt() bool { return l.buildStatus() == "succeeded" || l.buildStatus() == "none" }

func (l *live) hasConditions() bool { return len(node.Items(l.Node, "status", "conditions")) > 0 }

// hasLoaded reports whether Fission, from 1.24, says that a Function's code has loaded in a pod.
func (l *live) hasLoaded() bool { return l.condition("Ready").Reason == "Available" }

// condition returns a condition of the object's present generation, or else the zero Condition.
func (l *live) condition(name string) metav1.Condition {
	generation := node.Number(l.Node, "metadata", "generation")
	for _, c := range node.Items(l.Node, "status", "conditions") {
		if node.Text(c, "type") == name && node.Number(c, "observedGeneration") == generation {
			status := metav1.ConditionStatus(node.Text(c, "status"))
			return metav1.Condition{Status: status, Reason: node.Text(c, "reason"), Message: node.Text(c, "message")}
		}
	}
	return metav1.Condition{}
}

// get returns one of Fission's objects.
func (c *Client) get(ctx context.Context, id fission.ID) (*live, error) {
	resource, _, err := c.resource(ctx, fission.APIVersion, string(id.Kind), id.Namespace)
	if err != nil {
		return nil, err
	}
	u, err := resource.Get(ctx, id.Name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", id, err)
	}
	return newLive(u), nil
}

// read returns the objects of some kinds, Fission's or core ones, in some namespaces.
func (c *Client) read(ctx context.Context, namespaces []string, kinds ...fission.Kind) (all []*live, err error) {
	for _, kind := range kinds {
		apiVersion := "v1"
		if slices.Contains(fission.Kinds(), kind) || slices.Contains(fission.LaterKinds(), kind) {
			apiVersion = fission.APIVersion
		}
		for _, namespace := range namespaces {
			err := c.list(ctx, apiVersion, string(kind), namespace, "", func(u *unstructured.Unstructured) error {
				all = append(all, newLive(u))
				return nil
			})
			if errors.Is(err, errNotServed) && slices.Contains(fission.LaterKinds(), kind) {
				break
			} else if err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}

// rescueReferenced takes out of toDelete whatever an object that stays refers to, directly or not. It
// returns who refers to each.
func rescueReferenced(all []*live, toDelete map[fission.ID]*live) map[fission.ID]fission.ID {
	neededBy := map[fission.ID]fission.ID{}
	staying := slices.DeleteFunc(slices.Clone(all), func(l *live) bool { return toDelete[l.id()] != nil })
	for i := 0; i < len(staying); i++ { // it grows
		for _, id := range targets(staying[i].Object) {
			if target := toDelete[id]; target != nil {
				staying, neededBy[id] = append(staying, target), staying[i].id()
				delete(toDelete, id)
			}
		}
	}
	return neededBy
}

// inDeletionOrder puts each object before those that it refers to.
func inDeletionOrder(toDelete map[fission.ID]*live) (sorted []*live) {
	for _, l := range toDelete {
		sorted = append(sorted, l)
	}
	slices.SortFunc(sorted, func(a, b *live) int {
		return cmp.Or(cmp.Compare(slices.Index(fission.Kinds(), b.Kind()), slices.Index(fission.Kinds(), a.Kind())),
			strings.Compare(a.id().String(), b.id().String()))
	})
	return sorted
}

// remove deletes an object, unless it has been written to since it was read.
func (c *Client) remove(ctx context.Context, l *live) (unchanged bool, err error) {
	err = c.delete(ctx, l.APIVersion(), l.id(), &metav1.Preconditions{UID: &l.uid, ResourceVersion: &l.resourceVersion})
	if apierrors.IsConflict(err) {
		return false, nil
	}
	return err == nil, err
}

// delete succeeds if the object is gone already.
func (c *Client) delete(ctx context.Context, apiVersion string, id fission.ID, only *metav1.Preconditions) error {
	resource, _, err := c.resource(ctx, apiVersion, string(id.Kind), id.Namespace)
	if err == nil {
		withItsPods := metav1.DeletePropagationBackground // which is the default for all but a Job
		err = resource.Delete(ctx, id.Name, metav1.DeleteOptions{Preconditions: only, PropagationPolicy: &withItsPods})
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting %s: %w", id, err)
	}
	return nil
}

// referrerKinds returns the kinds that keep a Function in use.
func referrerKinds() []fission.Kind {
	return append(fission.Kinds()[slices.Index(fission.Kinds(), fission.Function)+1:], fission.LaterKinds()...)
}

// inUse returns what triggers refer to, other than those of a check.
func inUse(all []*live) map[fission.ID]bool {
	used := map[fission.ID]bool{}
	for _, l := range all {
		if (l.Kind().IsTrigger() || slices.Contains(fission.LaterKinds(), l.Kind())) && !checks.IsTemporary(l.Object) {
			for _, id := range targets(l.Object) {
				used[id] = true
			}
		}
	}
	return used
}

// lineage is what the versions of one generated object have in common, apart from the logical name.
// One base may be deployed twice in a namespace under two prefixes, and each is its own.
type lineage struct{ generator, namespace, prefix, suffix, preview string }

func lineageOf(o fission.Object) lineage {
	prefix, suffix := o.Affixes()
	return lineage{preview.Owner(o), o.Namespace(), prefix, suffix, o.Annotation(preview.Annotation)}
}
