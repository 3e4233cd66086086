package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/preview"
	"github.com/fission-krm/fission-krm/internal/fission/route"
)

// Request is a call to a function, and the answer that passes.
type Request struct {
	Method   string            `json:"method,omitempty"`
	Path     string            `json:"path,omitempty"`
	Headers  map[string]string `json:"headers,omitempty"`
	Body     string            `json:"body,omitempty"`
	Status   int               `json:"status,omitempty"`
	Contains string            `json:"contains,omitempty"`
	Timeout  string            `json:"timeout,omitempty"`
}

// Accepts reports whether an answer passes.
func (r Request) Accepts(status int, body string) bool {
	return (status == r.Status || r.Status == 0 && status/100 == 2) && strings.Contains(body, r.Contains)
}

// MayHoldASecret is true of a request with headers, a body or a query. No ledger keeps such a one.
func (r Request) MayHoldASecret() bool {
	return len(r.Headers) > 0 || r.Body != "" || strings.Contains(r.Path, "?")
}

// Patience is how long the request is repeated.
func (r Request) Patience() time.Duration {
	timeout, _ := time.ParseDuration(r.Timeout) // decoding the config has checked it
	return cmp.Or(timeout, 30*time.Second)
}

// AsDelivered returns the request as the function would get it through the first of its routes that has the path,
// with or without what an overlay or a preview has put before that. With no such route, the path stays as it is.
func (r Request) AsDelivered(triggers []fission.Object) Request {
	path, query, hasQuery := strings.Cut(cmp.Or(r.Path, "/"), "?")
	for _, trigger := range triggers {
		added := preview.PathPrefix(trigger) + trigger.Annotation(fission.AnnotationPathPrefix)
		for _, asked := range []string{added + path, path} {
			delivery, isMatch := route.Deliver(trigger, asked)
			if !isMatch || trigger.Kind() != fission.HTTPTrigger {
				continue
			}
			headers := map[string]string{}
			for name, value := range delivery.Parameters {
				headers["X-Fission-Params-"+name] = value
			}
			maps.Copy(headers, r.Headers)
			r.Path, r.Headers = delivery.Path, headers
			if hasQuery {
				r.Path += "?" + query
			}
			return r
		}
	}
	return r
}

// SetChecks writes a function's own checks on it. A single one is no list, since the Function's name covers the text.
func SetChecks(fn fission.Object, checks []Request) {
	var encoded []byte
	if len(checks) == 1 {
		encoded, _ = json.Marshal(checks[0]) // it holds only numbers and text
	} else if len(checks) > 1 {
		encoded, _ = json.Marshal(checks)
	}
	fn.SetAnnotation(AnnotationCheck, string(encoded))
}

// SkipsCheck reports whether a Function says `check: false`.
func SkipsCheck(fn fission.Object) bool { return fn.Annotation(AnnotationCheck) == "false" }

// ChecksOf returns a Function's own checks.
func ChecksOf(fn fission.Object) (own []Request, _ error) {
	written := fn.Annotation(AnnotationCheck)
	if written == "" || SkipsCheck(fn) {
		return nil, nil
	}
	if !strings.HasPrefix(written, "[") {
		written = "[" + written + "]"
	}
	if err := json.Unmarshal([]byte(written), &own); err != nil {
		return nil, fmt.Errorf("the annotation %s is damaged (%w); set `check` in the config", AnnotationCheck, err)
	}
	return own, nil
}
