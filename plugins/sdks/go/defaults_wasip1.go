//go:build !epilogue_nohttp

package epilogue

import (
	"net/http"
	"os"

	"epilogue.dev/epilogue/internal/roundtrip"
)

// net/http adds megabytes, so the Makefile leaves this file out of a plugin that has no other use for it.
func init() {
	if transport, ok := http.DefaultTransport.(*http.Transport); ok {
		roundtrip.Transport{AsError: callError}.Take(transport)
	}
	// An AWS client that has no credentials would otherwise look for them there.
	_ = os.Setenv("AWS_EC2_METADATA_DISABLED", "true")
}
