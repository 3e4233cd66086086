package probe

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/runtimes"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

func TestChooseMethod(t *testing.T) {
	const get, post = "{relativeurl: '/orders/{id}', methods: [GET]}", "{relativeurl: /orders, methods: [POST]}"
	for name, row := range map[string]struct{ runtime, route, check, sends string }{
		"the runtime answers by itself": {"python", get, "", "GET /healthz map[Content-Type:application/json]"},
		"it loads only when called":     {"dotnet8", get, "", " / map[X-Fission-Params-id:1]"},
		"a handler with side effects":   {"", post, "", ""},
		"its own check, as routed":      {"", get, `{"path": "/orders/7?full=1"}`, " /?full=1 map[X-Fission-Params-id:7]"},
		"its own check, with no route":  {"", post, `{"path": "/ping"}`, " /ping map[]"},
	} {
		spec, err := node.Parse([]byte(row.route))
		require.NoError(t, err)
		fn := fission.New(fission.APIVersion, "Function", "shop", "f", node.Map())
		fn.SetAnnotation(api.AnnotationCheck, row.check)
		trigger := fission.New(fission.APIVersion, "HTTPTrigger", "shop", "f", spec[0])
		m, err := chooseMethod(fn, runtimes.Of(row.runtime), []fission.Object{trigger})
		require.NoError(t, err)
		sends := ""
		if request := m.loader(); request != nil {
			sends = fmt.Sprint(request.Method, " ", request.Path, " ", request.Headers)
		}
		assert.Equal(t, row.sends, sends, name)
	}
}

func TestCauseOf(t *testing.T) {
	const traceback = "Traceback (most recent call last):\n  File \"main.py\"\nRuntimeError: no " +
		"database\n127.0.0.1 - error 500"
	spec, err := node.Parse([]byte("{secrets: [{name: db, namespace: shop}]}"))
	require.NoError(t, err)
	fn, python := fission.New(fission.APIVersion, "Function", "shop", "f", spec[0]), runtimes.Of("python")
	failure := causeOf(fn, "error specializing function pod", traceback, python)
	assert.Equal(t, &Error{Cause: "its code does not load: RuntimeError: no database"}, failure)
	assert.True(t, causeOf(fn, "error fetching deploy package: refused", "", python).IsTransient)

	const unnamed = "error fetching secrets/configs: secret was not found in kubeapi"
	assert.Equal(t, &Error{Cause: unnamed + "; check that it can find Secret shop/db", IsTransient: true},
		causeOf(fn, unnamed, "", python))
}
