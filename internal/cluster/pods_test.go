package cluster

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestARefusedLinkNamesItsCure(t *testing.T) {
	assert.Contains(t, cureFor(`archive entry \"node_modules/.bin/uuid\" is a symlink; refusing to extract`),
		"`bin-links=false`")
	assert.NotContains(t, cureFor(`archive entry "lib64" is a symlink; refusing to extract`), "bin-links")
	assert.Empty(t, cureFor("connection refused"))
}
