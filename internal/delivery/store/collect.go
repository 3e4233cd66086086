package store

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fission-krm/fission-krm/internal/delivery/store/storeapi"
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

// removalLifetime is how long a removal that a killed replica has left holds up claims. gc gives up in half that time.
const removalLifetime = time.Minute

func (s *Store) removeUnlessKept(
	ctx context.Context, c storeapi.Collection, sum string,
) (keptBecause string, err error) {
	s.marking.Lock()
	defer s.marking.Unlock()
	keptBecause, err = s.whyKept(ctx, c, sum)
	if keptBecause != "" || err != nil || !c.Delete {
		return keptBecause, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removalLifetime/2)
	defer cancel()
	// A full store takes no pin either, and must be able to make room.
	if err := s.Backend.Put(ctx, removals, sum, bytes.NewReader(nil), 0); err != nil && !errors.Is(err, ErrFull) {
		return "", err
	}
	defer func() { err = errors.Join(err, s.Backend.Remove(ctx, removals, sum)) }()
	keptBecause, err = s.whyKept(ctx, c, sum)
	if keptBecause != "" || err != nil {
		return keptBecause, err
	}
	for _, folder := range []Folder{archives, pins, claims} {
		if err := s.Backend.Remove(ctx, folder, sum); err != nil {
			return "", err
		}
	}
	return "", nil
}

func (s *Store) whyKept(ctx context.Context, c storeapi.Collection, sum string) (string, error) {
	for _, folder := range []Folder{archives, pins, claims} {
		file, err := s.stat(ctx, folder, sum)
		switch {
		case errors.Is(err, fs.ErrPermission):
			return "", storeapi.Refusal{Status: http.StatusForbidden, Message: "the store may not read its " +
				string(folder) + ", so it cannot tell what to keep; give its credentials s3:GetObject"}
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return "", err
		case folder == pins && !c.Unpin:
			return "promote has pinned it", nil
		case c.MinAge > 0 && time.Since(file.Modified) < c.MinAge:
			return "published less than " + c.MinAge.String() + " ago", nil
		}
	}
	return "", nil
}
