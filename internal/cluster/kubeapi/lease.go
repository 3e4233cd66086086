package kubeapi

import (
	"context"
	"crypto/rand"
	"errors"
	"math"
	"os"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

const (
	// leaseDuration is how long the next run waits after one that was killed.
	leaseDuration = 15 * time.Second
	leaseLabel    = "fission-krm.dev/turn"
	// annotationWaiting is set by a run that waits for its turn.
	annotationWaiting = "fission-krm.dev/waiting"
)

// Turn is a Lease that this process holds. client-go's leader election would bring in every typed client.
type Turn struct {
	client    *Client
	id        fission.ID
	holder    string
	isAwaited atomic.Bool
}

// TakeTurn waits until no other process holds the Lease of a name. It calls waiting while one does.
func (c *Client) TakeTurn(ctx context.Context, namespace, name string, waiting func(holder string)) (*Turn, error) {
	host, _ := os.Hostname() // it is only for people to read
	t := &Turn{
		client: c, id: fission.ID{Kind: kube.Lease, Namespace: namespace, Name: name},
		holder: host + "-" + rand.Text()[:6],
	}
	// Clocks differ, so a Lease has run out when we have seen no renewal for its duration.
	var renewed *metav1.MicroTime
	var seen time.Time
	err := Poll(ctx, math.MaxInt64, func() (bool, error) {
		lease, err := GetAs[coordinationv1.Lease](ctx, c, t.id)
		switch {
		case apierrors.IsNotFound(err):
			_, err = c.Create(ctx, t.manifest())
			if apierrors.IsAlreadyExists(err) {
				return false, nil
			}
			return err == nil, err
		case err != nil:
			return false, err
		case seen.IsZero() || !lease.Spec.RenewTime.Equal(renewed):
			renewed, seen = lease.Spec.RenewTime, time.Now()
		case time.Since(seen) > leaseDuration:
			err = t.write(ctx, lease.ResourceVersion, map[string]*string{annotationWaiting: nil})
			return err == nil, ignoreRace(err)
		}
		if lease.Spec.HolderIdentity != nil {
			waiting(*lease.Spec.HolderIdentity)
		}
		if lease.Annotations[annotationWaiting] == "" {
			annotations := map[string]*string{annotationWaiting: &t.holder}
			_, err = c.Merge(ctx, t.id, Change{Metadata: ChangedMetadata{Annotations: annotations}})
		}
		return false, ignoreRace(err)
	})
	return t, err
}

func ignoreRace(err error) error {
	if IsRace(err) {
		return nil
	}
	return err
}

func (t *Turn) manifest() fission.Object {
	o := fission.New("coordination.k8s.io/v1", "Lease", t.id.Namespace, t.id.Name, node.Map(
		node.S("holderIdentity", t.holder), node.F("leaseDurationSeconds", node.Int(int(leaseDuration.Seconds()))),
		node.S("renewTime", time.Now().UTC().Format(metav1.RFC3339Micro)),
	))
	o.SetLabel(leaseLabel, "apply")
	return o
}

func (t *Turn) write(ctx context.Context, resourceVersion string, annotations map[string]*string) error {
	_, err := t.client.Merge(ctx, t.id, Change{
		Metadata: ChangedMetadata{ResourceVersion: resourceVersion, Annotations: annotations},
		Spec:     yaml.NewRNode(t.manifest().Spec()),
	})
	return err
}

// Hold renews the Lease until the context ends, and then gives it up. It fails if another process has taken it.
func (t *Turn) Hold(ctx context.Context) error {
	for Sleep(ctx, leaseDuration/7) == nil {
		lease, err := t.client.Get(ctx, t.id)
		if apierrors.IsNotFound(err) || err == nil && !t.holds(lease) {
			return errors.New("this run has lost its turn to another; run it again if it is the newer one")
		}
		if err == nil {
			t.isAwaited.Store(lease.Annotation(annotationWaiting) != "")
			_ = t.write(ctx, lease.ResourceVersion, nil) // the next round tries again
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseDuration/3)
	defer cancel()
	lease, err := t.client.Get(ctx, t.id)
	if err == nil && t.holds(lease) {
		// If this fails, the Lease runs out.
		_ = t.client.Delete(ctx, t.id, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &lease.UID}})
	}
	return nil
}

func (t *Turn) holds(lease *kube.Object) bool {
	return node.Text(lease.Spec(), "holderIdentity") == t.holder
}

// IsAwaited reports whether another process is waiting for its turn.
func (t *Turn) IsAwaited() bool { return t.isAwaited.Load() }

// BusyNamespaces returns those in which `apply` is at work.
func (c *Client) BusyNamespaces(ctx context.Context, namespaces []string) (map[string]bool, error) {
	busy := map[string]bool{}
	for _, namespace := range namespaces {
		leases, err := ListAs[coordinationv1.Lease](ctx, c, kube.Lease, namespace, leaseLabel)
		if err != nil {
			return nil, err
		}
		for _, lease := range leases {
			const clockSkew = 5 * time.Minute
			isFresh := lease.Spec.RenewTime != nil && time.Since(lease.Spec.RenewTime.Time) < clockSkew
			busy[lease.Namespace] = busy[lease.Namespace] || isFresh
		}
	}
	return busy, nil
}
