package drift_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/drift"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

func TestWhatFissionWritesIsNoDrift(t *testing.T) {
	function := func(reference string) fission.Object {
		return testkit.Parse(t, "{apiVersion: fission.io/v1, kind: Function, spec: {package: {packageref: {"+
			reference+"}}}}")[0]
	}
	assert.Empty(t, drift.Fields(function("name: a"), function("name: a, resourceversion: '7'")))
	assert.Equal(t, []string{"spec.package.packageref.name"}, drift.Fields(function("name: a"), function("name: b")))
}
