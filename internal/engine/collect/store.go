package collect

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/delivery/store/storeapi"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/storeurl"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// StoreGC removes the archives that are not pinned, and that no Package in any namespace refers to.
type StoreGC struct {
	Service storeurl.Service
	// MinAge protects archives that were published for a release that is not deployed yet.
	MinAge time.Duration
	// Declared holds Packages whose archives stay in any case.
	Declared []fission.Object
	// Unpin also removes the archives that promote pinned longer than MinAge ago.
	Unpin bool
	// Delete deletes. Without it, Run only says what it would.
	Delete bool
}

// Run returns an event for each archive.
func (gc StoreGC) Run(ctx context.Context, c *kubeapi.Client) (events []kubeapi.Event, _ error) {
	collection := storeapi.Collection{MinAge: gc.MinAge, Unpin: gc.Unpin, Delete: gc.Delete}
	use := func(url string) { // under any host name, since one that is written by hand may have a longer one
		if _, sum, ok := strings.Cut(url, storeurl.ArchivePath); ok {
			collection.Used = append(collection.Used, sum)
		}
	}
	for _, o := range gc.Declared {
		remote, _ := o.Remote()
		use(remote.URL)
	}
	packages, err := c.List(ctx, []string{""}, fission.Package)
	if err != nil {
		return nil, fmt.Errorf("%w; the store serves every namespace, so its gc must see the Packages of all", err)
	}
	for _, pkg := range packages {
		use(node.Text(pkg.Spec(), string(fission.Source), "url"))
		use(node.Text(pkg.Spec(), string(fission.Deployment), "url"))
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Minute)
	defer cancel()
	collected, err := c.ReachStore(ctx, gc.Service, "collector").Collect(ctx, collection)
	if err != nil {
		return nil, fmt.Errorf("the store %s: %w", gc.Service, err)
	}
	for _, v := range collected {
		event := kubeapi.Event{ID: fission.ID{Kind: "Archive", Name: v.ID}, Action: kubeapi.Kept, Reason: v.KeptBecause}
		if v.KeptBecause == "" {
			event.Action, event.Reason = kubeapi.Deleted, text.Size(v.Size)
		}
		events = append(events, event)
	}
	return events, nil
}
