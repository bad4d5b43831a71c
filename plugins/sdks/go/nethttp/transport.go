// Package nethttp lets libraries that take an *http.Client send through the host.
// It is a package of its own because net/http adds megabytes to a plugin.
package nethttp

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"time"

	"epilogue.dev/epilogue"
)

// Transport is an [http.RoundTripper] over [epilogue.Send]. Use it as &http.Client{Transport: nethttp.Transport{}}.
type Transport struct{}

// RoundTrip sends the request whole. Its context's deadline is the time-out.
func (Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	sent := epilogue.Request{Method: cmp.Or(request.Method, "GET"), URL: request.URL.String(), Header: request.Header}
	if request.Body != nil {
		defer request.Body.Close()
		var err error
		if sent.Body, err = io.ReadAll(request.Body); err != nil {
			return nil, err
		}
	}
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	if deadline, ok := request.Context().Deadline(); ok {
		sent.Timeout = time.Until(deadline)
	}
	reply, err := epilogue.Send(sent)
	if err != nil {
		return nil, err
	}
	header := http.Header{}
	for name, values := range reply.Header {
		header[http.CanonicalHeaderKey(name)] = values
	}
	return &http.Response{
		Status:        fmt.Sprintf("%d %s", reply.Status, http.StatusText(reply.Status)),
		StatusCode:    reply.Status,
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        header,
		Body:          io.NopCloser(bytes.NewReader(reply.Body)),
		ContentLength: int64(len(reply.Body)),
		Request:       request,
	}, nil
}
