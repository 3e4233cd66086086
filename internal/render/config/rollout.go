package config

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Rollout says how a new release is checked and judged.
type Rollout struct {
	Location `json:"-"`
	// false is for a cluster that cannot have the rollout controller. Deployers then get plain objects, and nothing
	// checks or judges a release, not even apply. The default is true.
	Check *bool `json:"check"`
	Judging
	// Fission's router, as namespace/Service. The default is that of the Fission which watches the namespace.
	Router string `json:"router"`
	// A token for a router that wants one. Without it, the engine makes its own.
	TokenSecretRef *KeyRef `json:"tokenSecretRef"`
	// Has no effect. Remove it.
	Image string `json:"image"`
	// Has no effect. Remove it.
	ImagePullSecret string `json:"imagePullSecret"`
}

// Judging says how a release is judged by its traffic.
type Judging struct {
	// true stops a release that has passed its check, until `fission-krm approve` lets it have traffic.
	Approval *bool `json:"approval"`
	// How long a release is compared with the one before, once it has the traffic. The default is 1m, and 0
	// turns it off.
	Observe *Duration `json:"observe"`
	// Moves the traffic in steps.
	Canary *Canary `json:"canary"`
	// After how many good requests a deployer stops waiting, while the observation goes on. The default is 50.
	MinRequests *int `json:"minRequests"`
	// By how many percentage points the share of failed requests may rise. The default is 1.
	MaxErrorIncrease *float64 `json:"maxErrorIncrease"`
	// The most that the 95th percentile may take, up to 10s. By default a route may not get ten times slower,
	// if that is over a second.
	MaxLatency *Duration `json:"maxLatency"`
	// Statuses that count as good answers, such as [429].
	IgnoreStatus []int `json:"ignoreStatus"`
}

// Canary gives a release the requests of its routes a part at a time.
type Canary struct {
	Location `json:"-"`
	// Rising percentages, such as [10, 50]. An empty list moves all at once.
	Steps []int `json:"steps" jsonschema:"required"`
	// How long each step lasts. The default is 2m.
	Interval *Duration `json:"interval"`
	// What to do at the end of a step that has had fewer than minRequests. The default is promote.
	OnLowTraffic LowTraffic `json:"onLowTraffic"`
}

// Duration is written like 30s or 2m.
type Duration time.Duration

// LowTraffic is what a canary does without enough requests.
type LowTraffic string

// Values implements Enum.
func (LowTraffic) Values() []string { return []string{"promote", "hold"} }

// Override returns r with the fields that over sets.
func (r Rollout) Override(over Rollout) Rollout {
	if over.IgnoreStatus != nil {
		r.IgnoreStatus = over.IgnoreStatus
	}
	return Rollout{
		Location: cmp.Or(over.Location, r.Location), Check: cmp.Or(over.Check, r.Check),
		Router: cmp.Or(over.Router, r.Router), TokenSecretRef: cmp.Or(over.TokenSecretRef, r.TokenSecretRef),
		Judging: Judging{
			Approval: cmp.Or(over.Approval, r.Approval),
			Observe:  cmp.Or(over.Observe, r.Observe), Canary: cmp.Or(over.Canary, r.Canary),
			MinRequests: cmp.Or(over.MinRequests, r.MinRequests), MaxLatency: cmp.Or(over.MaxLatency, r.MaxLatency),
			MaxErrorIncrease: cmp.Or(over.MaxErrorIncrease, r.MaxErrorIncrease), IgnoreStatus: r.IgnoreStatus,
		},
	}
}

// IsOff reports whether check is false.
func (r Rollout) IsOff() bool { return r.Check != nil && !*r.Check }

func (r *Rollout) check(d *decoder) {
	if r.Router != "" && !fission.IsService(r.Router) {
		d.errorf(r.Field("router"), "must be namespace/Service, such as fission/router")
	}
	if r.IsOff() {
		d.refuse(r.Location, "has no effect with `check: false`; remove one of the two",
			"approval", "observe", "canary", "minRequests", "maxErrorIncrease", "maxLatency", "ignoreStatus")
	}
}

// checkAt is given its place, since a Rollout and a function hold these fields at different ones.
func (j Judging) checkAt(d *decoder, at Location) {
	if j.MinRequests != nil && *j.MinRequests < 1 {
		d.errorf(at.Field("minRequests"), "must be at least 1")
	}
	if j.MaxErrorIncrease != nil && !(*j.MaxErrorIncrease >= 0 && *j.MaxErrorIncrease <= 100) {
		d.errorf(at.Field("maxErrorIncrease"), "must be a number of percentage points, from 0 to 100")
	}
	if j.MaxLatency != nil && time.Duration(*j.MaxLatency) > 10*time.Second {
		d.errorf(at.Field("maxLatency"), "must be 10s at most, since Fission's router tells no longer times apart")
	}
	for i, status := range j.IgnoreStatus {
		if status < 400 || status > 599 {
			d.errorf(at.Field("ignoreStatus", strconv.Itoa(i)), "must be from 400 to 599; no other counts as bad")
		}
	}
}

func (c *Canary) check(d *decoder) {
	for i, step := range c.Steps {
		if step < 1 || step > 100 || i > 0 && step <= c.Steps[i-1] {
			d.errorf(c.Field("steps", strconv.Itoa(i)), "must be a percentage from 1 to 100, above the step before it")
		}
	}
	if c.Interval != nil && *c.Interval == 0 {
		d.errorf(c.Field("interval"), "must be above zero")
	}
}

// RolloutTransformerKind is that of the config which folds a build's Functions into FissionRollouts.
const RolloutTransformerKind = "FissionRolloutTransformer"

// IsRolloutTransformer reports whether a document is such a config.
func IsRolloutTransformer(doc *node.Node) bool {
	return fission.Object{Node: doc}.Kind() == RolloutTransformerKind+"."+fission.OurGroup
}

// CheckRolloutTransformer says what is wrong with one.
func CheckRolloutTransformer(doc *node.Node) error {
	o := fission.Object{Node: doc}
	if o.APIVersion() != fission.OurAPIVersion || !fission.IsSubdomain(o.Name()) {
		return fmt.Errorf("a %s needs `apiVersion: %s` and a metadata.name", RolloutTransformerKind,
			fission.OurAPIVersion)
	}
	for key, value := range node.Entries(doc) {
		isEmpty := len(value.Content) == 0 && value.Value == ""
		if !isEmpty && !slices.Contains([]string{"apiVersion", "kind", "metadata"}, key.Value) {
			return fmt.Errorf("%s takes no %s; put settings under `rollout` in the %s", o, key.Value, Kind)
		}
	}
	return nil
}

// Checks is written as one Check, a list of them, or a boolean.
type Checks struct {
	Requests []Check `json:"requests"`
	// Skip means that the config says false.
	Skip bool `json:"-"`
}

// Check is a request to a function, and the answer that it must give.
type Check struct {
	Location `json:"-"`
	// The path as a client would ask for it, with any query. If none of the function's routes has it, the function
	// gets it as it is. The default is /.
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
