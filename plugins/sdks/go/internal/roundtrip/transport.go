// Package roundtrip makes net/http send through the host.
package roundtrip

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"epilogue.dev/epilogue/internal/host"
)

// The host frames each request itself, and refuses these.
var framing = []string{"connection", "content-length", "expect", "host", "keep-alive", "te", "trailer", "transfer-encoding"}

// Transport is an [http.RoundTripper] over the host.
type Transport struct {
	// AsError makes an *epilogue.CallError, which this package cannot name.
	AsError func(*host.CallError) error
}

// RoundTrip sends the request whole. Its context's deadline is the time-out.
func (t Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	sent := host.Request{Method: cmp.Or(request.Method, "GET"), URL: request.URL.String()}
	if request.Body != nil {
		defer request.Body.Close()
		var err error
		if sent.Body, err = io.ReadAll(request.Body); err != nil {
			return nil, err
		}
	}
	if sent.Method == "GET" && becomesGet(request.Response) {
		return nil, t.refuseRedirect(request.Response)
	}
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	deadline, timed := request.Context().Deadline()
	if timed {
		// Rounded up, so that the host does not give up before the deadline.
		sent.TimeoutMs = uint32(min(max(time.Until(deadline).Milliseconds(), 0)+1, math.MaxUint32))
	}
	for _, name := range slices.Sorted(maps.Keys(request.Header)) {
		if !slices.Contains(framing, strings.ToLower(name)) {
			for _, value := range request.Header[name] {
				sent.Headers = append(sent.Headers, [2]string{name, value})
			}
		}
	}
	reply, failed := host.Send(sent)
	switch {
	case failed == nil:
		return response(request, reply), nil
	case timed && !time.Now().Before(deadline):
		return nil, timedOut{t.AsError(failed)}
	}
	return nil, t.AsError(failed)
}

func response(request *http.Request, reply host.Response) *http.Response {
	header := http.Header{}
	for _, pair := range reply.Headers {
		header.Add(pair[0], pair[1])
	}
	length := int64(len(reply.Body))
	if stated, err := strconv.ParseInt(header.Get("Content-Length"), 10, 64); err == nil {
		if request.Method == "HEAD" {
			length = stated
		}
		// Masking a credential changes the length.
		header.Set("Content-Length", strconv.FormatInt(length, 10))
	}
	return &http.Response{
		Status:        fmt.Sprintf("%d %s", reply.Status, http.StatusText(reply.Status)),
		StatusCode:    reply.Status,
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        header,
		Body:          io.NopCloser(bytes.NewReader(reply.Body)),
		ContentLength: length,
		Request:       request,
	}
}

// timedOut is the host's error, in the form in which net/http reports a deadline.
type timedOut struct{ error }

func (timedOut) Timeout() bool     { return true }
func (t timedOut) Unwrap() []error { return []error{t.error, context.DeadlineExceeded} }
