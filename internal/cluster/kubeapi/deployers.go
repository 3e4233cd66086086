package kubeapi

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
)

// ReadDeployers reads every Kustomization and Application.
func (c *Client) ReadDeployers(ctx context.Context) (*kube.Deployers, error) {
	d := kube.NewDeployers()
	for _, kind := range []fission.Kind{kube.Kustomization, kube.Application} {
		err := c.Each(ctx, kind, "", "", func(u *unstructured.Unstructured) error {
			var inventory kube.Inventory
			err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &inventory)
			d.Add(kind, inventory)
			return err
		})
		if err != nil && !errors.Is(err, ErrNotServed) {
			return nil, fmt.Errorf("%w; what every %s declares must be known before anything is deleted", err,
				kube.GroupVersionKind(kind).Kind)
		}
	}
	return d, nil
}
