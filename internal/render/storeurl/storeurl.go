// Package storeurl says where an archive is in the store. That follows from its checksum, so rendering need not ask.
package storeurl

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
)

// ArchivePath is followed by a SHA-256. Fission would sign a request for a path that starts with /v1/archive.
const ArchivePath = "/fission-krm/sha256/"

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

// Only fails for another store. A repository must not choose where a Pod's token and requests go.
func (s Service) Only(asked Service) error {
	if asked != s {
		return fmt.Errorf("delivery.store.service is %s, and only %s can be reached from here; name that one", asked, s)
	}
	return nil
}
