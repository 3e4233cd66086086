package config

import (
	"cmp"
	"net/url"
	"path"
	"regexp"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/fission-krm/fission-krm/internal/fission"
)

// Archive has one of dir, files, file, url and oci.
type Archive struct {
	Location `json:"-"`
	Selection
	// Inline files: a map from path to text.
	Files map[string]string `json:"files"`
	// More directories or files for the same archive.
	Add []Addition `json:"add"`
	// An archive that is published elsewhere. It needs sha256.
	URL string `json:"url"`
	// The checksum of url, in hex.
	SHA256 string `json:"sha256"`
	// An image that is published elsewhere, as repository@sha256:digest.
	OCI string `json:"oci"`
}

// Addition is one more directory or file for an archive.
type Addition struct {
	Location `json:"-"`
	Selection
}

// Selection chooses files on disk.
type Selection struct {
	// A directory, whose contents go into the archive.
	Dir Path `json:"dir"`
	// One file. As a whole archive, a zip is repacked and anything else ships as it is.
	File Path `json:"file"`
	// Where in the archive the files go. The default is its top.
	To Pattern `json:"to"`
	// Globs for the files to take. The default is all.
	Include []Pattern `json:"include"`
	// Paths to leave out, in gitignore syntax.
	Exclude []Pattern `json:"exclude"`
	// Globs for files that get mode 0755, besides scripts and ELF programs.
	Executable []Pattern `json:"executable"`
	// Files that may ship although they look secret, or Git ignores them, in gitignore syntax. A manifest's path with
	// :dependencies after it may name what the archive lacks.
	Allow []Pattern `json:"allow"`
}

// Delivery says how archives reach the cluster.
type Delivery struct {
	Location `json:"-"`
	// auto, the default, inlines up to 190 KiB and then uses the first that is set of url, store and oci.
	Mode Mode `json:"mode"`
	// Delivery by download.
	URL URLDelivery `json:"url"`
	// Delivery as an image, for deployments on Fission 1.26 or later.
	OCI OCIDelivery `json:"oci"`
	// Delivery through fission-krm's store, which keeps archives private. {} is enough.
	Store *StoreDelivery `json:"store"`
}

// StoreDelivery is a store in the cluster.
type StoreDelivery struct {
	// The store, as namespace/Service. The default is fission-krm/store.
	Service string `json:"service"`
}

// URLDelivery is where archives are downloaded from, and uploaded to.
type URLDelivery struct {
	// The URL under which Fission finds archives. It downloads them without credentials.
	Base string `json:"base"`
	// Where publish puts them: s3://bucket/prefix, an https:// URL that takes PUT, or a directory.
	Upload Path `json:"upload"`
}

// OCIDelivery is a registry.
type OCIDelivery struct {
	// The repository, without a tag.
	Repository string `json:"repository"`
	// Secrets for Fission to pull with.
	ImagePullSecrets []string `json:"imagePullSecrets"`
}

// Override returns v with the fields that other sets.
func (v Delivery) Override(other Delivery) Delivery {
	if other.Mode != "" {
		v.Mode, v.Location = other.Mode, other.Location
	}
	v.URL.Base = cmp.Or(other.URL.Base, v.URL.Base)
	v.URL.Upload = cmp.Or(other.URL.Upload, v.URL.Upload)
	v.OCI.Repository = cmp.Or(other.OCI.Repository, v.OCI.Repository)
	if other.OCI.ImagePullSecrets != nil {
		v.OCI.ImagePullSecrets = other.OCI.ImagePullSecrets
	}
	if other.Store != nil && (other.Store.Service != "" || v.Store == nil) {
		v.Store = other.Store
	}
	return v
}

// WithoutDefaults returns a package's delivery less the fields that it has from spec.defaults.
func (v Delivery) WithoutDefaults() Delivery {
	isDefault := func(path ...string) bool {
		return strings.HasPrefix(Location{v.v.get(path...)}.Position().Field, "spec.defaults.")
	}
	if isDefault("mode") {
		v.Mode = ""
	}
	if isDefault("url", "base") {
		v.URL.Base = ""
	}
	if isDefault("url", "upload") {
		v.URL.Upload = Path{}
	}
	if isDefault("oci", "repository") {
		v.OCI.Repository = ""
	}
	if isDefault("oci", "imagePullSecrets") {
		v.OCI.ImagePullSecrets = nil
	}
	if isDefault("store") || isDefault("store", "service") {
		v.Store = nil
	}
	return v
}

var sha256Pattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[0-9a-f]{64}$`) })

func (a *Archive) check(d *decoder) {
	form := d.exactlyOne(a.Location, "dir", "files", "file", "url", "oci")
	if form != "url" {
		d.refuse(a.Location, "goes only with url", "sha256")
	}
	switch form {
	case "file":
		d.refuse(a.Location, "does not go with file, which is the whole archive; "+
			"list the file under add, beside dir or files", "to", "add")
	case "url", "oci":
		d.refuse(a.Location, "has no effect on an archive that is made elsewhere; remove it", "to", "add", "include",
			"exclude", "executable", "allow")
	}
	a.checkTo(d, a.Location)
	switch form {
	case "url":
		d.checkURL(a.Field("url"), a.URL, "http", "https")
		a.SHA256 = strings.ToLower(strings.TrimPrefix(a.SHA256, "sha256:"))
		if !sha256Pattern().MatchString(a.SHA256) {
			d.errorf(a.Field("sha256"), "url needs the archive's SHA-256, 64 hex digits, "+
				"so that new content gets a new name; `sha256sum` prints it")
		}
	case "oci":
		if _, err := name.NewDigest(a.OCI); err != nil {
			d.errorf(a.Field("oci"), "must be repository@sha256:digest, so that new content gets a new name; "+
				"`crane digest` prints the digest")
		}
	}
}

func (a *Addition) check(d *decoder) {
	if d.exactlyOne(a.Location, "dir", "file") == "file" {
		d.refuse(a.Location, "has no effect on a single file; remove it", "include", "exclude")
	}
	a.checkTo(d, a.Location)
}

func (s *Selection) checkTo(d *decoder, at Location) {
	s.To = Pattern(strings.TrimLeft(string(s.To), "/"))
	to := path.Clean(string(s.To))
	if to == ".." || strings.HasPrefix(to, "../") {
		d.errorf(at.Field("to"), "%q leads out of the archive; give a path inside it", s.To)
	}
}

func (v *Delivery) check(d *decoder) {
	at := v.Field("url", "base")
	if u := d.checkURL(at, v.URL.Base, "http", "https"); u != nil {
		if strings.ContainsAny(v.URL.Base, "?#") {
			d.errorf(at, "must not have a query or a fragment, since file names are appended to it")
		}
		if strings.HasPrefix(u.Path, "/v1/archive") {
			d.errorf(at,
				"Fission sends its own storage credentials to any path that starts with /v1/archive; use another")
		}
		v.URL.Base = strings.TrimRight(u.String(), "/")
	}
	if upload := v.URL.Upload; upload.IsURL() {
		if d.checkURL(upload.Location, upload.Text, "s3", "https", "http") != nil &&
			strings.ContainsAny(upload.Text, "?#") {
			d.errorf(upload.Location, "must not have a query or a fragment, since file names are appended to it")
		}
	}
	if v.Store != nil && v.Store.Service != "" && !fission.IsService(v.Store.Service) {
		d.errorf(v.Field("store", "service"), "must be namespace/Service, such as fission-krm/store")
	}
	if v.OCI.Repository != "" {
		v.OCI.Repository = strings.TrimRight(strings.TrimPrefix(v.OCI.Repository, "oci://"), "/")
		_, err := name.NewRepository(v.OCI.Repository)
		if err != nil || strings.Contains(v.OCI.Repository, "@") {
			d.errorf(v.Field("oci", "repository"),
				"must be a lower-case repository such as registry.example.com/shop/fn, without credentials, "+
					"a tag or a digest")
		}
	}
}

// checkURL never repeats the URL, which may hold a password.
func (d *decoder) checkURL(at Location, raw string, schemes ...string) *url.URL {
	if raw == "" {
		return nil
	}
	u, err := url.Parse(raw)
	switch {
	case err == nil && u.User != nil:
		d.errorf(at, "must not hold a user name or password, since it ends up in Git and in the cluster; remove them")
	case err == nil && u.Host != "" && containsFold(schemes, u.Scheme):
		return u
	default:
		d.errorf(at, "must be a URL that starts with %s://", strings.Join(schemes, ":// or "))
	}
	return nil
}
