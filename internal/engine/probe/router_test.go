package probe

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

func TestTheRoutersOwnErrorIsNoAnswer(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/1.27" {
			w.Header().Set("X-Fission-Component", "executor")
		}
		w.WriteHeader(http.StatusInternalServerError)
		_, _ = io.WriteString(w, map[string]string{"/1.26": "error sending request to function"}[r.URL.Path])
	}))
	defer server.Close()
	router := NewRouter(nil, Address{Service: "fission/router", URL: server.URL})
	for path, isAnswer := range map[string]bool{"/1.26": false, "/1.27": false, "/function": true} {
		request := api.Request{Path: path, Status: http.StatusInternalServerError}
		got := router.Call(t.Context(), Call{Request: request})
		require.Equal(t, request.Status, got.Status)
		assert.Equal(t, isAnswer, method{anyAnswerPasses: true}.showsLoaded(got), path)
		assert.Equal(t, isAnswer, got.passes(request), path)
	}
}

func podWith(args []string, variables ...string) (p corev1.Pod) {
	p.Spec.Containers = []corev1.Container{{Args: args}}
	for i := 0; i < len(variables); i += 2 {
		variable := corev1.EnvVar{Name: variables[i], Value: variables[i+1]}
		p.Spec.Containers[0].Env = append(p.Spec.Containers[0].Env, variable)
	}
	return p
}

func TestWhatCannotWorkOnAFission(t *testing.T) {
	internal := []string{"--routerInternalPort", "8889"}
	signed := podWith(internal, "FISSION_INTERNAL_AUTH_SECRET", "")
	own := podWith(nil, "KAFKA_IMAGE", "example.com/signs")
	fissions := podWith(nil, "KAFKA_IMAGE", "mirror.example.com/keda-kafka-http-connector:v0.20")
	const keda, withSecret = "mqtkind: keda", "mqtkind: keda, secret: s"
	for name, row := range map[string]struct {
		setup
		trigger, says string
	}{
		"the chart's defaults":         {setup{router: signed, scaler: fissions}, withSecret, "internalAuth.enabled=false"},
		"a connector that may sign":    {setup{router: signed, scaler: own}, withSecret, ""},
		"one that is not known":        {setup{router: signed}, withSecret, "internalAuth.enabled=false"},
		"one with no key":              {setup{router: signed, scaler: own}, keda, "internalAuth.enabled=false"},
		"Fission's own queue manager":  {setup{router: signed, lacksKEDA: true}, "mqtkind: fission", ""},
		"no KEDA":                      {setup{lacksKEDA: true}, keda, "has no KEDA"},
		"authentication up to 1.22":    {setup{router: podWith(nil, keyVariable, "")}, keda, "wants a token of connectors"},
		"authentication from 1.23":     {setup{router: podWith(internal, keyVariable, "")}, keda, ""},
		"Fission 1.19":                 {setup{chart: "fission-all-v1.19.0"}, "", "is of Fission 1.19; upgrade to 1.20"},
		"Fission 1.20":                 {setup{chart: "fission-all-v1.20.5"}, "", ""},
		"a chart that someone renamed": {setup{chart: "ours-0.3.0"}, "", ""},
	} {
		r := api.New(fission.ID{Namespace: "shop"})
		r.Spec.Triggers = testkit.Parse(t, "{apiVersion: fission.io/v1, kind: MessageQueueTrigger, metadata: {name: q}, "+
			"spec: {messageQueueType: kafka, "+row.trigger+"}}")
		if obstacle := row.platformFor(r, "fission/router").Obstacle; row.says == "" {
			assert.Nil(t, obstacle, name)
		} else {
			assert.ErrorContains(t, obstacle, row.says, name)
		}
	}
}
