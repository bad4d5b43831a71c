package epilogue

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"epilogue.dev/epilogue/internal/host"
)

// Request is an HTTP request, to which the host adds the grant's credentials.
// http.DefaultClient sends under the same grants.
type Request struct {
	Method, URL string
	Header      map[string][]string
	Body        []byte
	// JSON, if not nil, is encoded in place of Body, and sets the default Content-Type.
	JSON any
	// Timeout, if set, gives up sooner than the attempt's time limit would.
	Timeout time.Duration
}

// Response is a server's reply.
type Response struct {
	Status int
	// Header has its names in lower case.
	Header map[string][]string
	Body   []byte

	request string
}

// Send sends a request, as far as the rule's allow.http grants it.
// Every status is a Response, and redirects are not followed.
func Send(request Request) (*Response, error) {
	sent := host.Request{Method: request.Method, URL: request.URL, Body: request.Body}
	if request.Timeout != 0 {
		sent.TimeoutMs = uint32(min(max(milliseconds(request.Timeout), 1), math.MaxUint32))
	}
	typed := false
	for _, name := range slices.Sorted(maps.Keys(request.Header)) {
		typed = typed || strings.EqualFold(name, "content-type")
		for _, value := range request.Header[name] {
			sent.Headers = append(sent.Headers, [2]string{name, value})
		}
	}
	if request.JSON != nil {
		var err error
		if sent.Body, err = json.Marshal(request.JSON); err != nil {
			return nil, err
		}
		if !typed {
			sent.Headers = append(sent.Headers, [2]string{"content-type", "application/json"})
		}
	}
	reply, failed := host.Send(sent)
	if failed != nil {
		return nil, callError(failed)
	}
	// The query often carries keys, and a reason is written on the object.
	address, _, _ := strings.Cut(request.URL, "?")
	response := &Response{reply.Status, map[string][]string{}, reply.Body, request.Method + " " + address}
	for _, pair := range reply.Headers {
		response.Header[pair[0]] = append(response.Header[pair[0]], pair[1])
	}
	return response, nil
}

// OK tells whether the status is 2xx.
func (r *Response) OK() bool { return r.Status >= 200 && r.Status < 300 }

// Unexpected is the error for a reply that is not the one hoped for. 408, 429 and 5xx are retried, no sooner than
// Retry-After asks. Any other status stalls.
func (r *Response) Unexpected() error {
	reason := fmt.Sprintf("%s answered %d", r.request, r.Status)
	if body := strings.TrimSpace(string(r.Body)); body != "" {
		reason += fmt.Sprintf(": %.200s", body)
	}
	if r.Status != 408 && r.Status != 429 && r.Status < 500 {
		return Stalled("%s", reason)
	}
	seconds, _ := strconv.ParseUint(strings.Join(r.Header["retry-after"], ","), 10, 32)
	return RetryAfter(time.Duration(seconds)*time.Second, "%s", reason)
}
