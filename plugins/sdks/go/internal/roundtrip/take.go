package roundtrip

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
)

// Take makes transport send through the host. It stays an *http.Transport, since libraries assert that and clone it.
func (t Transport) Take(transport *http.Transport) {
	transport.ForceAttemptHTTP2 = false
	transport.DialContext, transport.DialTLSContext = t.dialer("http"), t.dialer("https")
	// A clone keeps only the dialers. This way is shorter, and sees each request's deadline.
	transport.RegisterProtocol("http", t)
	transport.RegisterProtocol("https", t)
}

// dialer makes connections in memory, each of which answers one request.
func (t Transport) dialer(scheme string) func(context.Context, string, string) (net.Conn, error) {
	return func(_ context.Context, _, address string) (net.Conn, error) {
		near, far := net.Pipe()
		connection := &pipe{Conn: near}
		go func() {
			defer far.Close()
			connection.failure = t.serve(far, scheme, address)
		}()
		return connection, nil
	}
}

func (t Transport) serve(connection net.Conn, scheme, address string) error {
	request, err := http.ReadRequest(bufio.NewReader(connection))
	if err != nil {
		return err
	}
	request.URL.Scheme, request.URL.Host = scheme, address
	reply, err := t.RoundTrip(request)
	if err != nil {
		return err
	}
	// Nothing on the wire tells a request that follows a redirect from any other, so the reply itself is refused.
	if becomesGet(reply) {
		return t.refuseRedirect(reply)
	}
	reply.Close = true
	return reply.Write(connection)
}

// pipe gives the client the host's error in place of a bare end of file.
type pipe struct {
	net.Conn
	failure error
}

func (p *pipe) Read(buffer []byte) (int, error) {
	length, err := p.Conn.Read(buffer)
	if err == io.EOF && p.failure != nil {
		err = p.failure
	}
	return length, err
}
