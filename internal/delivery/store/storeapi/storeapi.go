// Package storeapi is how to find the store and talk to it.
//
// The store has two ports. The one named read serves GET of an archive to whoever knows its SHA-256, as Fission
// downloads without credentials. The one named write takes every other request, each with a ServiceAccount token:
//
//	PUT  /fission-krm/sha256/SUM        stores an archive, if it has that hash
//	POST /fission-krm/sha256/SUM/claim  says that it is about to be used, so that gc takes it for new; 404 if absent
//	POST /fission-krm/sha256/SUM/pin    keeps it from gc; 404 if absent
//	POST /fission-krm/collect           takes a Collection, and answers with a Collected
package storeapi

import (
	"regexp"
	"strings"
	"sync"
	"time"
)

// The parts of the protocol.
const (
	// ArchivePath is followed by a SHA-256. Fission would sign a request for a path that starts with /v1/archive.
	ArchivePath = "/fission-krm/sha256/"
	CollectPath = "/fission-krm/collect"
	// TokenHeader is not Authorization, which the API server's Service proxy takes out.
	TokenHeader = "Fission-Krm-Token"
	WritePort   = "8081"
)

// Service is a store's Service, as namespace/name.
type Service string

// Default is the store that deploy/store installs.
const Default Service = "fission-krm/store"

// Split returns the namespace and the name.
func (s Service) Split() (namespace, name string) {
	namespace, name, _ = strings.Cut(string(s), "/")
	return namespace, name
}

// Audience is that of the store's tokens, so that one store cannot use a token at another.
func (s Service) Audience() string {
	namespace, name := s.Split()
	return name + "." + namespace + ".svc"
}

// URL returns where Fission finds an archive.
func (s Service) URL(sum string) string { return "http://" + s.Audience() + ArchivePath + sum }

var urlPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^http://([a-z0-9-]+)\.([a-z0-9-]+)\.svc` + ArchivePath + `([0-9a-f]{64})$`)
})

// Parse is the reverse of Service.URL.
func Parse(url string) (service Service, sum string, isStored bool) {
	match := urlPattern().FindStringSubmatch(url)
	if match == nil {
		return "", "", false
	}
	return Service(match[2] + "/" + match[1]), match[3], true
}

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
