package store

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fission-krm/fission-krm/internal/rules/storeapi"
)

func (s *Store) collect(ctx context.Context, c storeapi.Collection) (storeapi.Collected, error) {
	files, err := s.Backend.List(ctx, archives)
	if err != nil {
		return nil, err
	}
	collected, used := storeapi.Collected{}, sets.New(c.Used...)
	for _, archive := range files {
		if !isSum(archive.Name) { // not ours
			continue
		}
		verdict := storeapi.Verdict{ID: archive.Name[:16], Size: archive.Size, KeptBecause: "a Package refers to it"}
		if !used.Has(archive.Name) {
			if verdict.KeptBecause, err = s.removeUnlessKept(ctx, c, archive.Name); err != nil {
				return nil, err
			}
		}
		collected = append(collected, verdict)
	}
	return collected, nil
}

func (s *Store) removeUnlessKept(ctx context.Context, c storeapi.Collection, sum string) (keptBecause string, _ error) {
	s.marking.Lock()
	defer s.marking.Unlock()
	folders := []Folder{archives, pins, claims}
	for _, folder := range folders {
		switch file, err := s.stat(ctx, folder, sum); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return "", err
		case folder == pins && !c.Unpin:
			return "promote has pinned it", nil
		case c.MinAge > 0 && time.Since(file.Modified) < c.MinAge:
			return "published less than " + c.MinAge.String() + " ago", nil
		}
	}
	for _, folder := range folders {
		if !c.Delete {
			break
		}
		if err := s.Backend.Remove(ctx, folder, sum); err != nil {
			return "", err
		}
	}
	return "", nil
}
