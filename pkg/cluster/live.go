package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/pkg/fission"
)

// ID names an object in a cluster.
type ID struct {
	Kind            fission.Kind
	Namespace, Name string
}

func (id ID) String() string {
	return string(id.Kind) + " " + strings.TrimPrefix(id.Namespace+"/"+id.Name, "/")
}

func idOf(o fission.Object) ID { return ID{o.Kind(), o.Namespace(), o.Name()} }

// targets returns what an object refers to.
func targets(o fission.Object) (ids []ID) {
	for _, link := range o.Links() {
		if !link.Self {
			ids = append(ids, ID{link.To, cmp.Or(link.Namespace(), o.Namespace()), link.Name()})
		}
	}
	return ids
}

// live is an object as it was read from the cluster.
type live struct {
	fission.Object
	uid             types.UID
	resourceVersion string
	created         time.Time
	labels          map[string]string
}

func newLive(u *unstructured.Unstructured) (*live, error) {
	// Neither is needed, and a thousand literals would fill the memory of a small pod.
	unstructured.RemoveNestedField(u.Object, "spec", string(fission.Source), "literal")
	unstructured.RemoveNestedField(u.Object, "spec", string(fission.Deployment), "literal")
	u.SetManagedFields(nil)
	n, err := yaml.FromMap(u.Object)
	if err != nil {
		return nil, fmt.Errorf("reading %s %s: %w", u.GetKind(), u.GetName(), err)
	}
	return &live{fission.Object{Node: n.YNode()}, u.GetUID(), u.GetResourceVersion(), u.GetCreationTimestamp().Time, u.GetLabels()}, nil
}

func (l *live) id() ID { return idOf(l.Object) }

func (l *live) isTerminating() bool { return node.Get(l.Node, "metadata", "deletionTimestamp") != nil }

func (l *live) buildStatus() string { return node.Text(l.Node, "status", "buildstatus") }

func (l *live) isBuilt() bool { return l.buildStatus() == "succeeded" || l.buildStatus() == "none" }

// read returns the objects of some kinds, Fission's or core ones, in some namespaces.
func (c *Client) read(ctx context.Context, namespaces []string, kinds ...fission.Kind) (all []*live, err error) {
	for _, kind := range kinds {
		apiVersion := "v1"
		if slices.Contains(fission.Kinds(), kind) {
			apiVersion = fission.APIVersion
		}
		for _, namespace := range namespaces {
			err := c.list(ctx, apiVersion, string(kind), namespace, "", func(u *unstructured.Unstructured) error {
				l, err := newLive(u)
				all = append(all, l)
				return err
			})
			if err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}

// spare takes out of doomed whatever an object that stays refers to, directly or not. It returns who refers to each.
func spare(all []*live, doomed map[ID]*live) map[ID]ID {
	spared := map[ID]ID{}
	staying := slices.DeleteFunc(slices.Clone(all), func(l *live) bool { return doomed[l.id()] != nil })
	for i := 0; i < len(staying); i++ { // it grows
		for _, id := range targets(staying[i].Object) {
			if target := doomed[id]; target != nil {
				staying, spared[id] = append(staying, target), staying[i].id()
				delete(doomed, id)
			}
		}
	}
	return spared
}

// inDeletionOrder puts each object before those that it refers to.
func inDeletionOrder(doomed map[ID]*live) (sorted []*live) {
	for _, l := range doomed {
		sorted = append(sorted, l)
	}
	slices.SortFunc(sorted, func(a, b *live) int {
		return cmp.Or(cmp.Compare(slices.Index(fission.Kinds(), b.Kind()), slices.Index(fission.Kinds(), a.Kind())), strings.Compare(a.id().String(), b.id().String()))
	})
	return sorted
}

// remove deletes an object, unless it has been written to since it was read.
func (c *Client) remove(ctx context.Context, l *live) (unchanged bool, err error) {
	resource, _, err := c.resource(ctx, l.APIVersion(), string(l.Kind()), l.Namespace())
	if err != nil {
		return false, err
	}
	err = resource.Delete(ctx, l.Name(), metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &l.uid, ResourceVersion: &l.resourceVersion}})
	switch {
	case err == nil, apierrors.IsNotFound(err):
		return true, nil
	case apierrors.IsConflict(err):
		return false, nil
	}
	return false, fmt.Errorf("deleting %s: %w", l.id(), err)
}

// lineage is what the versions of one generated object have in common, apart from the logical name.
// One base may be deployed twice in a namespace under two prefixes, and each is its own.
type lineage struct{ generator, namespace, prefix, suffix string }

func lineageOf(o fission.Object) lineage {
	prefix, suffix := o.Affixes()
	return lineage{o.Generator(), o.Namespace(), prefix, suffix}
}
