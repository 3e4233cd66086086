package model

import "github.com/fission-krm/fission-krm/internal/fission"

// Copy is an archive that must be put in another place before a lock that names the place is used.
type Copy struct {
	// From is empty for a build.
	From fission.Remote
	// To has an Archive if that is at hand: as a build, or from the working tree.
	To Package
}
