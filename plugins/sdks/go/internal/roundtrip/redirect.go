package roundtrip

import (
	"net/http"

	"epilogue.dev/epilogue/internal/host"
)

// The contract's error kind `invalid`, which stalls the cleanup.
const invalid = 1

// becomesGet tells whether a client that follows this reply sends a GET in place of a write.
func becomesGet(reply *http.Response) bool {
	if reply == nil || reply.Request == nil || reply.Header.Get("Location") == "" {
		return false
	}
	method := reply.Request.Method
	isRead := method == "" || method == "GET" || method == "HEAD"
	return !isRead && reply.StatusCode >= 301 && reply.StatusCode <= 303
}

// The GET's 200 would pass for the write's, as when a proxy sends a DELETE to its login page.
func (t Transport) refuseRedirect(reply *http.Response) error {
	message := "a " + reply.Request.Method + " was redirected, and a GET in its place would change nothing; use the final URL"
	return t.AsError(&host.CallError{Kind: invalid, Message: message})
}
