package store_test

import (
	"bytes"
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/delivery/store"
	"github.com/fission-krm/fission-krm/internal/delivery/store/storeapi"
	"github.com/fission-krm/fission-krm/internal/delivery/store/storetest"
)

// strictS3 is a bucket in eu-west-1 with Object Lock, for credentials that may not list it.
func strictS3() http.Handler {
	var objects sync.Map
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		sum := md5.Sum(body)
		refuse := func(status int, code string) {
			w.WriteHeader(status)
			fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
		}
		w.Header().Set("X-Amz-Bucket-Region", "eu-west-1")
		w.Header().Set("ETag", `"1"`)
		switch stored, isThere := objects.Load(r.URL.Path); {
		case !strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/"):
			refuse(http.StatusMovedPermanently, "PermanentRedirect")
		case r.Method == http.MethodPut && r.Header.Get("Content-Md5") != base64.StdEncoding.EncodeToString(sum[:]):
			refuse(http.StatusBadRequest, "InvalidRequest")
		case r.Method == http.MethodPut:
			objects.Store(r.URL.Path, body)
		case !isThere:
			refuse(http.StatusForbidden, "AccessDenied")
		default:
			http.ServeContent(w, r, "", time.Now(), bytes.NewReader(stored.([]byte)))
		}
	})
}

func TestAStrictBucket(t *testing.T) {
	s3 := httptest.NewServer(strictS3())
	defer s3.Close()
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL": s3.URL, "AWS_REGION": "us-east-1", "AWS_ACCESS_KEY_ID": "id",
		"AWS_SECRET_ACCESS_KEY":     "key",
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		t.Setenv(name, value)
	}
	bucket, err := store.OpenBucket("s3://archives/store")
	require.NoError(t, err)
	s := storetest.Start(t, bucket, 0)
	require.ErrorIs(t, s.Claim(t.Context(), sumOf("code")), storeapi.ErrAbsent)
	require.NoError(t, s.Put(t.Context(), sumOf("code"), strings.NewReader("code"), 4))
	require.NoError(t, s.Pin(t.Context(), sumOf("code")))
	assert.True(t, s.Has(t, sumOf("code")))
	_, err = s.Collect(t.Context(), storeapi.Collection{})
	assert.ErrorContains(t, err, "give its credentials s3:ListBucket")
}
