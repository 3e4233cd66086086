package quantity_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/quantity"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

func TestRespell(t *testing.T) {
	function := func(spec string) fission.Object {
		return testkit.Parse(t, "{apiVersion: fission.io/v1, kind: Function, spec: {"+spec+"}}")[0]
	}
	json := func(o fission.Object) string {
		data, err := fission.RNodes([]fission.Object{o})[0].MarshalJSON()
		assert.NoError(t, err)
		return string(data)
	}
	limits := func(values string) string { return "resources: {limits: {" + values + "}}" }
	for _, row := range []struct{ own, live, want string }{
		{limits(`cpu: "0.5", memory: 1024Mi`), "", limits("cpu: 500m, memory: 1Gi")},
		{limits("cpu: 1"), "", limits(`cpu: "1"`)},
		{limits("cpu: 0.25"), limits("cpu: 500m"), limits("cpu: 250m")},
		{limits("cpu: 500m"), limits(`cpu: "0.5"`), limits(`cpu: "0.5"`)},
		{limits("cpu: 1000m"), limits("cpu: 1"), limits("cpu: 1")},
		{limits(`cpu: "${CPU}"`), "", limits(`cpu: "${CPU}"`)},
		{
			`podspec: {containers: [{env: [{value: "0.5"}], ` + limits(`cpu: "0.5"`) +
				`}], volumes: [{emptyDir: {sizeLimit: 2048Ki}}]}`, "",
			`podspec: {containers: [{env: [{value: "0.5"}], ` + limits("cpu: 500m") +
				`}], volumes: [{emptyDir: {sizeLimit: 2Mi}}]}`,
		},
	} {
		fn := function(row.own)
		quantity.Respell(fn, function(row.live))
		assert.Equal(t, json(function(row.want)), json(fn), row.own)
	}
}
