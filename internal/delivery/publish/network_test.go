package publish

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// This sends nothing: it asks the dialer's guard about each address.
func TestLinkLocalAddressesAreRefused(t *testing.T) {
	for address, want := range map[string]error{
		"169.254.1.1:80": errLinkLocal, "[fe80::1]:80": errLinkLocal, "[::ffff:169.254.1.1]:80": errLinkLocal,
		"127.0.0.1:80": nil, "10.0.0.1:443": nil,
	} {
		assert.Equal(t, want, refuseLinkLocal("tcp", address, nil), address)
	}
}
