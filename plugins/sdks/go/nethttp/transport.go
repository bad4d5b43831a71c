// Package nethttp lets libraries that take an [http.RoundTripper] send through the host.
// http.DefaultClient and http.DefaultTransport do that already.
package nethttp

import (
	"net/http"

	"epilogue.dev/epilogue"
	"epilogue.dev/epilogue/internal/host"
	"epilogue.dev/epilogue/internal/roundtrip"
)

// Transport is an [http.RoundTripper] over [epilogue.Send]. Use it as &http.Client{Transport: nethttp.Transport{}}.
type Transport struct{}

// RoundTrip sends the request whole. Its context's deadline is the time-out.
func (Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	return roundtrip.Transport{AsError: callError}.RoundTrip(request)
}

func callError(failed *host.CallError) error {
	return &epilogue.CallError{Kind: epilogue.ErrorKind(failed.Kind), Status: failed.Status, Message: failed.Message}
}
