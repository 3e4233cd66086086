package model

import (
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/archive"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/secrets"
)

// Package is an archive that a run built, and how it reaches the cluster.
type Package struct {
	// Name is the logical name.
	Name, Namespace string
	Role            fission.Role
	*archive.Archive
	secrets.Findings
	// Delivery is literal, url, store or oci.
	Delivery config.Mode
	// Reference is the URL, or the image as repository@digest.
	Reference string
	// Upload is where a URL archive is to be put, if the config says: a URL, or an absolute directory.
	Upload string
}

// Blobs returns the remote archives among some packages, by their URL or image.
func Blobs(packages []Package) map[string]*archive.Blob {
	blobs := map[string]*archive.Blob{}
	for _, p := range packages {
		if p.Reference != "" {
			blobs[p.Reference] = p.Blob
		}
	}
	return blobs
}
