package config

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/fission-krm/fission-krm/internal/fission"
)

// Rollout says how new code is checked.
type Rollout struct {
	Location `json:"-"`
	// true brings the check to Flux and Argo CD, and makes apply insist on it. false turns it off in apply too.
	Check *bool `json:"check"`
	// The image of fission-krm that runs the check inside the cluster. The default is that of this release.
	Image string `json:"image"`
	// A Secret in the project's namespace, with the credentials to pull that image.
	ImagePullSecret string `json:"imagePullSecret"`
	// Fission's router, as namespace/Service. The default is fission/router.
	Router string `json:"router"`
	// The token for a router that wants one, for the check inside the cluster.
	TokenSecretRef *KeyRef `json:"tokenSecretRef"`
}

// Override returns r with the fields that over sets.
func (r Rollout) Override(over Rollout) Rollout {
	return Rollout{
		Location: cmp.Or(over.Location, r.Location), Check: cmp.Or(over.Check, r.Check),
		Image: cmp.Or(over.Image, r.Image), ImagePullSecret: cmp.Or(over.ImagePullSecret, r.ImagePullSecret),
		Router: cmp.Or(over.Router, r.Router), TokenSecretRef: cmp.Or(over.TokenSecretRef, r.TokenSecretRef),
	}
}

// IsChecked reports whether check is true.
func (r Rollout) IsChecked() bool { return r.Check != nil && *r.Check }

func (r *Rollout) check(d *decoder) {
	if r.Router != "" && !fission.IsService(r.Router) {
		d.errorf(r.Field("router"), "must be namespace/Service, such as fission/router")
	}
}

// Check is a request to a function, and the answer that it must give.
type Check struct {
	Location `json:"-"`
	// Skip means that the config says false.
	Skip bool `json:"-"`
	// The path that the function sees, with any query. The default is /.
	Path string `json:"path"`
	// The default is GET.
	Method Method `json:"method"`
	// Headers of the request.
	Headers map[string]string `json:"headers"`
	// The body of the request.
	Body string `json:"body"`
	// The status of the answer. The default is any from 200 to 299.
	Status int `json:"status"`
	// Text that the answer must hold.
	Contains string `json:"contains"`
	// How long the request is repeated until it passes, such as 2m. The default is 30s.
	Timeout string `json:"timeout"`
}

func (c *Check) check(d *decoder) {
	parsed, err := url.ParseRequestURI(c.Path)
	if c.Path != "" && (err != nil || c.Path[0] != '/' || slices.Contains(strings.Split(parsed.Path, "/"), "..")) {
		d.errorf(c.Field("path"), "must start with a slash and have no \"..\", as in /ping")
	}
	if c.Has("status") && (c.Status < 200 || c.Status > 599) {
		d.errorf(c.Field("status"), "must be from 200 to 599")
	}
	if timeout, err := time.ParseDuration(c.Timeout); c.Timeout != "" && (err != nil || timeout <= 0) {
		d.errorf(c.Field("timeout"), "must be a duration, such as 30s or 2m")
	}
	for _, name := range slices.Sorted(maps.Keys(c.Headers)) {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(c.Headers[name]) {
			d.errorf(c.Field("headers", name),
				"is not a valid header; use one line, and a name without spaces or colons")
		}
		if strings.EqualFold(name, "Host") {
			d.errorf(c.Field("headers", name), "cannot be set, since Fission's router replaces it; remove it")
		}
	}
}
