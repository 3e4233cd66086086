package reconciler

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/fission-krm/fission-krm/controller/api/v1alpha1"
	"github.com/fission-krm/fission-krm/controller/internal/renderer"
	"github.com/fission-krm/fission-krm/internal/delivery/store/storeapi"
	"github.com/fission-krm/fission-krm/internal/render/storeurl"
)

// fillStore makes sure that the store has each archive. It uploads those that are in the workspace, if there is one.
func (r *run) fillStore(ctx context.Context, workspace renderer.Workspace, archives []renderer.StoredArchive) error {
	ctx, cancel := context.WithTimeout(ctx, 5*r.Limits.Time)
	defer cancel()
	client := storeapi.FromPod(r.Store)
	for _, archive := range archives {
		service, sum, _ := storeurl.Parse(archive.URL)
		if err := r.Store.Only(service); err != nil {
			return stalled(v1alpha1.StoreFailed, "the package %s: %w", archive.Package, err)
		}
		err := client.Claim(ctx, sum)
		if errors.Is(err, storeapi.ErrAbsent) && workspace != "" {
			err = upload(ctx, client, sum, workspace.Archive(sum))
		}
		if err != nil {
			return fmt.Errorf("the archive of the package %s, in the store %s: %w", archive.Package, service, err)
		}
	}
	return nil
}

func upload(ctx context.Context, client storeapi.Client, sum, path string) error {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w, and a lock cannot make it again; check out the commit that was promoted, and run "+
			"`fission-krm publish` for the overlay that it was promoted from", storeapi.ErrAbsent)
	} else if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return client.Put(ctx, sum, f, info.Size())
}
