package kubeapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Action is what is done to an object.
type Action string

// The actions.
const (
	Created    Action = "created"
	Configured Action = "configured"
	Unchanged  Action = "unchanged"
	Deleted    Action = "deleted"
	Kept       Action = "kept"
	Checked    Action = "checked"
)

// Event is something that was done, or in a dry run would be.
type Event struct {
	ID     fission.ID
	Action Action
	// Reason says why, or what a check could not show.
	Reason string
}

func (e Event) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%s %s: %s", e.ID, e.Action, e.Reason), ": ")
}

// Create makes an object, or with metav1.DryRunAll has the server try to.
func (c *Client) Create(ctx context.Context, o fission.Object, dryRun ...string) (*kube.Object, error) {
	resource, _, err := c.Resource(ctx, kube.GroupVersionKind(o.Kind()), o.Namespace())
	if err != nil {
		return nil, err
	}
	value, err := node.JSONValue(o.Node)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o.ID(), err)
	}
	fields, _ := value.(map[string]any) // the server refuses anything else
	u, err := resource.Create(ctx, &unstructured.Unstructured{Object: fields}, metav1.CreateOptions{
		FieldManager: kube.FieldManager, FieldValidation: metav1.FieldValidationStrict, DryRun: dryRun,
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o.ID(), err)
	}
	return kube.NewObject(u), nil
}

// Replace gives an object the labels, annotations, and spec or data of another. It fails if the object has changed
// since it was read.
func (c *Client) Replace(ctx context.Context, live *kube.Object, with fission.Object) (*kube.Object, error) {
	body, err := replacement(live, with)
	if err != nil {
		return nil, err
	}
	return c.patch(ctx, live.ID(), types.JSONPatchType, body)
}

// TryReplace has the server say whether it would take a Replace.
func (c *Client) TryReplace(ctx context.Context, live *kube.Object, with fission.Object) error {
	body, err := replacement(live, with)
	if err != nil {
		return err
	}
	resource, _, err := c.Resource(ctx, kube.GroupVersionKind(live.Kind()), live.Namespace())
	if err == nil {
		options := metav1.PatchOptions{FieldManager: kube.FieldManager, DryRun: []string{metav1.DryRunAll}}
		_, err = resource.Patch(ctx, live.Name(), types.JSONPatchType, body, options)
	}
	return err
}

func replacement(live *kube.Object, with fission.Object) ([]byte, error) {
	type operation struct {
		Op    string         `json:"op"`
		Path  string         `json:"path"`
		Value fission.Object `json:"value"`
	}
	var operations []operation
	content := "spec"
	if with.Kind() == fission.ConfigMap {
		content = "data"
	}
	for _, path := range [][]string{{"metadata", "labels"}, {"metadata", "annotations"}, {content}} {
		value := fission.Object{Node: cmp.Or(node.Get(with.Node, path...), node.Map())}
		operations = append(operations, operation{"add", "/" + strings.Join(path, "/"), value})
	}
	body, err := json.Marshal(operations)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", live.ID(), err)
	}
	return fmt.Appendf(body[:len(body)-1], `,{"op":"add","path":"/metadata/resourceVersion","value":%q}]`,
		live.ResourceVersion), nil
}

// ReplaceSpec gives an object the spec of o, whoever has set its fields.
func (c *Client) ReplaceSpec(ctx context.Context, o fission.Object) (*kube.Object, error) {
	spec, err := yaml.NewRNode(o.Spec()).MarshalJSON()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o.ID(), err)
	}
	return c.patch(ctx, o.ID(), types.JSONPatchType, fmt.Appendf(nil, `[{"op":"add","path":"/spec","value":%s}]`, spec))
}

// ReplaceStatus gives an object a status, unless it is no longer at a resourceVersion. It returns the new one.
func (c *Client) ReplaceStatus(
	ctx context.Context, id fission.ID, version string, status json.RawMessage,
) (string, error) {
	const operations = `[{"op":"add","path":"/metadata/resourceVersion","value":%q},` +
		`{"op":"add","path":"/status","value":%s}]`
	u, err := c.send(ctx, id, types.JSONPatchType, fmt.Appendf(nil, operations, version, status), "status")
	if err != nil {
		return "", err
	}
	return u.GetResourceVersion(), nil
}

// Rebuild has Fission build a Package again.
func (c *Client) Rebuild(ctx context.Context, pkg *kube.Object) (*kube.Object, error) {
	change := Change{
		Metadata: ChangedMetadata{ResourceVersion: pkg.ResourceVersion},
		Status:   yaml.NewRNode(node.Map(node.S("buildstatus", "pending"))),
	}
	written, err := c.Merge(ctx, pkg.ID(), change, "status")
	if apierrors.IsNotFound(err) { // up to Fission 1.24, the status is no subresource
		return c.Merge(ctx, pkg.ID(), change)
	}
	return written, err
}

// Scale gives a Deployment so many pods. With a resourceVersion, it fails unless that is still at it.
func (c *Client) Scale(ctx context.Context, deployment fission.ID, version string, replicas int) error {
	_, err := c.Merge(ctx, deployment, Change{
		Metadata: ChangedMetadata{ResourceVersion: version},
		Spec:     yaml.NewRNode(node.Map(node.F("replicas", node.Int(replicas)))),
	}, "scale")
	return err
}

// Change is a JSON merge patch.
type Change struct {
	Metadata ChangedMetadata `json:"metadata"`
	Spec     *yaml.RNode     `json:"spec,omitempty"`
	Status   *yaml.RNode     `json:"status,omitempty"`
}

// ChangedMetadata is the metadata of a Change.
type ChangedMetadata struct {
	// ResourceVersion, if set, makes the change fail with a conflict unless the object is still at it.
	ResourceVersion string `json:"resourceVersion,omitempty"`
	// Annotations that are nil are removed.
	Annotations map[string]*string `json:"annotations,omitempty"`
}

// Merge applies a change to an object, or to one of its subresources.
func (c *Client) Merge(ctx context.Context, id fission.ID, change Change, subresource ...string) (*kube.Object, error) {
	body, err := json.Marshal(change)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", id, err)
	}
	return c.patch(ctx, id, types.MergePatchType, body, subresource...)
}

func (c *Client) patch(
	ctx context.Context, id fission.ID, kind types.PatchType, body []byte, subresource ...string,
) (*kube.Object, error) {
	u, err := c.send(ctx, id, kind, body, subresource...)
	if err != nil {
		return nil, err
	}
	return kube.NewObject(u), nil
}

func (c *Client) send(
	ctx context.Context, id fission.ID, kind types.PatchType, body []byte, subresource ...string,
) (*unstructured.Unstructured, error) {
	resource, _, err := c.Resource(ctx, kube.GroupVersionKind(id.Kind), id.Namespace)
	if err != nil {
		return nil, err
	}
	options := metav1.PatchOptions{FieldManager: kube.FieldManager, FieldValidation: metav1.FieldValidationStrict}
	u, err := resource.Patch(ctx, id.Name, kind, body, options, subresource...)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", id, err)
	}
	return u, nil
}

// Delete succeeds if the object is gone already.
func (c *Client) Delete(ctx context.Context, id fission.ID, options metav1.DeleteOptions) error {
	resource, _, err := c.Resource(ctx, kube.GroupVersionKind(id.Kind), id.Namespace)
	if err == nil {
		err = resource.Delete(ctx, id.Name, options)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting %s: %w", id, err)
	}
	return nil
}

// DeleteUnchanged deletes an object, and fails with a conflict if it has been written to since it was read.
func (c *Client) DeleteUnchanged(ctx context.Context, o *kube.Object) error {
	return c.Delete(ctx, o.ID(), onlyIfUnchanged(o))
}

func onlyIfUnchanged(o *kube.Object) metav1.DeleteOptions {
	return metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &o.UID, ResourceVersion: &o.ResourceVersion}}
}

// DeleteWithDependents is DeleteUnchanged, but the object stays until all that it owns is gone.
func (c *Client) DeleteWithDependents(ctx context.Context, o *kube.Object) error {
	options := onlyIfUnchanged(o)
	options.PropagationPolicy = new(metav1.DeletePropagationForeground)
	return c.Delete(ctx, o.ID(), options)
}

// IsRace reports whether a write has failed only because another writer came first.
func IsRace(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
}

// ErrTimeout is what Poll returns when its time is up.
var ErrTimeout = errors.New("timed out")

// Poll asks until done says yes or fails, ever less often.
func Poll(ctx context.Context, timeout time.Duration, done func() (bool, error)) error {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	pauses := wait.Backoff{Duration: 40 * time.Millisecond, Factor: 1.2, Cap: time.Second, Steps: math.MaxInt}
	var failure error
	err := pauses.DelayFunc().Until(limited, true, true, func(context.Context) (isDone bool, _ error) {
		isDone, failure = done()
		return isDone, failure
	})
	if err != nil && failure == nil {
		return cmp.Or(ctx.Err(), ErrTimeout)
	}
	return err
}

// Sleep waits for a time, or until the context ends.
func Sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}
