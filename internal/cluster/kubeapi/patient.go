package kubeapi

import (
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// outageLimit is how long an API server that has answered before may be away.
	outageLimit = 2 * time.Minute
	// refusalLimit is how long it may refuse what it has allowed before, while it says that it is ready.
	refusalLimit = 20 * time.Second
)

// patientTransport carries requests over a restart of the API server. One that
// is starting answers 403 until it has read its RBAC rules.
type patientTransport struct {
	next http.RoundTripper
	// discovery is the URL of the list of API versions.
	discovery   string
	hasAnswered atomic.Bool
	allowed     sync.Map // by method and path
}

func (t *patientTransport) RoundTrip(request *http.Request) (response *http.Response, err error) {
	key, start := request.Method+" "+request.URL.Path, time.Now()
	for attempt := 0; ; attempt++ {
		try := request.Clone(request.Context())
		if attempt > 0 && request.GetBody != nil {
			if try.Body, err = request.GetBody(); err != nil {
				return nil, err
			}
		}
		response, err = t.next.RoundTrip(try)
		isForbidden := err == nil && response.StatusCode == http.StatusForbidden
		isAway := err != nil || response.StatusCode >= http.StatusBadGateway
		if !isForbidden && !isAway {
			t.hasAnswered.Store(true)
			t.allowed.Store(key, true)
			return response, nil
		}
		_, wasAllowed := t.allowed.Load(key)
		// A second try is for a server that has just become ready. A webhook refuses a write with 403 too, and
		// for good.
		isPassing := isAway || attempt == 0 || wasAllowed && request.Method == http.MethodGet &&
			time.Since(start) < refusalLimit || !t.isReady(request)
		if !t.hasAnswered.Load() || !isPassing || time.Since(start) > outageLimit || request.Context().Err() != nil {
			return response, err
		}
		if err == nil {
			_ = response.Body.Close()
		}
		select {
		case <-request.Context().Done():
		case <-time.After(min(time.Duration(attempt)*250*time.Millisecond, time.Second)):
		}
	}
}

// isReady asks for the list of API versions, which every user may read once the rules are loaded.
func (t *patientTransport) isReady(failed *http.Request) bool {
	request, err := http.NewRequestWithContext(failed.Context(), http.MethodGet, t.discovery, nil)
	if err != nil {
		return true
	}
	request.Header = failed.Header.Clone()
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode != http.StatusForbidden
}
