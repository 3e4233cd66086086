package probe

import (
	"net/http"
	"slices"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/route"
	"github.com/fission-krm/fission-krm/internal/fission/runtimes"
)

// method is how one Function is shown to work.
type method struct {
	// harmless may be sent at any time, and as often as warming takes. It is nil if nothing is known to be.
	harmless *api.Request
	// isSignal means that the runtime answers that by itself. Otherwise the function's GET route gets it.
	isSignal bool
	// anyAnswerPasses is false where only an answer without an error shows that the code has loaded.
	anyAnswerPasses bool
	// own is the function's checks, as its routes would deliver them.
	own []api.Request
}

// chooseMethod runs the function's handler only if it has a check, or if its runtime gives no other way and a GET
// route says that calling it does no harm.
func chooseMethod(fn fission.Object, runtime runtimes.Runtime, triggers []fission.Object) (m method, err error) {
	if m.own, err = api.ChecksOf(fn); err != nil {
		return m, err
	}
	for i, request := range m.own {
		m.own[i] = request.AsDelivered(triggers)
	}
	if signal := runtime.Signal; signal != nil {
		m.isSignal, m.harmless = true, &api.Request{
			Method: signal.Method, Path: signal.Path, Body: signal.Body, Status: signal.Status,
			Headers: map[string]string{"Content-Type": "application/json"},
		}
		return m, nil
	}
	m.anyAnswerPasses = runtime.IsEager || fn.Executor() == fission.Container || len(m.own) > 0
	for _, trigger := range triggers {
		if trigger.Kind() != fission.HTTPTrigger || !slices.Contains(route.Methods(trigger), http.MethodGet) {
			continue
		}
		// Made-up parameters are a last resort.
		if m.harmless == nil || route.Example(trigger) == route.Path(trigger) {
			m.harmless = new(api.Request{Path: route.Example(trigger)}.AsDelivered([]fission.Object{trigger}))
		}
	}
	return m, nil
}

// loader returns the request that makes Fission load the code, or nil.
func (m method) loader() *api.Request {
	if m.isSignal || len(m.own) == 0 {
		return m.harmless
	}
	return &m.own[0]
}

// showsLoaded judges the answer to a request other than the function's own check.
func (m method) showsLoaded(got Answer) bool {
	if m.isSignal {
		return got.passes(*m.harmless)
	}
	return got.isFromFunction() && (m.anyAnswerPasses || got.Status < http.StatusInternalServerError)
}

// caveat says what a check that has passed has not shown, if anything.
func (m method) caveat(fn fission.Object, runtime runtimes.Runtime) string {
	switch {
	case m.loader() != nil:
		return ""
	case fn.Executor() == fission.Container:
		return "its container starts; give it a `check` to see that it answers"
	case runtime.Name != "" && !runtime.IsEager:
		return "its runtime loads code only when that is called; give it a `check` to see that it does"
	case fn.Executor() == fission.Poolmgr:
		return "it loads, but will start cold; give it a `check` to warm it"
	}
	return ""
}
