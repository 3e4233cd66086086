// Package storeapi is how to talk to the store.
//
// The store has two ports. The one named read serves GET of an archive to whoever knows its SHA-256, as Fission
// downloads without credentials. The one named write takes every other request, each with a ServiceAccount token:
//
//	PUT  /fission-krm/sha256/SUM        stores an archive, if it has that hash
//	POST /fission-krm/sha256/SUM/claim  says that it is about to be used, so that gc takes it for new; 404 if absent
//	POST /fission-krm/sha256/SUM/pin    keeps it from gc; 404 if absent
//	POST /fission-krm/collect           takes a Collection, and answers with a Collected
package storeapi

import "time"

// The parts of the protocol.
const (
	CollectPath = "/fission-krm/collect"
	// TokenHeader is not Authorization, which the API server's Service proxy takes out.
	TokenHeader = "Fission-Krm-Token"
	WritePort   = "8081"
)

// Collection asks the store to remove what nothing needs.
type Collection struct {
	// Used holds the SHA-256 of each archive that a Package refers to.
	Used []string `json:"used"`
	// MinAge keeps what was written or claimed since.
	MinAge time.Duration `json:"minAge"`
	// Unpin treats a pin as one more claim.
	Unpin bool `json:"unpin"`
	// Delete deletes. Without it, the store only says what it would.
	Delete bool `json:"delete"`
}

// Collected is the outcome for each archive.
type Collected []Verdict

// Verdict says what became of one archive.
type Verdict struct {
	// ID is the start of its SHA-256. The whole would let anyone read it.
	ID   string `json:"id"`
	Size int64  `json:"size"`
	// KeptBecause is empty for an archive that is removed.
	KeptBecause string `json:"keptBecause,omitempty"`
}
