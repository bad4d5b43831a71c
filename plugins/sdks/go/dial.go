package epilogue

import (
	"context"
	"errors"
	"net"
	"os"
	"runtime"
	"time"
)

// How long a Read keeps other goroutines from running.
const readSlice = 100 * time.Millisecond

// DialContext is [Dial] for a database or queue client that takes a dialer. The host resolves the name and does the
// TLS, so turn both off in the client. Read deadlines work, and other goroutines run while a Read waits.
func DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	if network != "tcp" && network != "tcp4" && network != "tcp6" {
		return nil, &CallError{Kind: KindInvalid, Message: "a plugin can dial only tcp, and not " + network}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	connection, err := Dial(address)
	if err != nil {
		return nil, err
	}
	return &netConn{host: connection, remote: tcpAddress(address)}, nil
}

type netConn struct {
	host                        *Conn
	remote                      tcpAddress
	readDeadline, writeDeadline time.Time
}

func (c *netConn) Read(buffer []byte) (int, error) {
	for {
		// A client may read on one goroutine while another has yet to write the request.
		runtime.Gosched()
		if err := c.refusal("read", c.readDeadline); err != nil {
			return 0, err
		}
		c.host.ReadTimeout = readSlice
		if !c.readDeadline.IsZero() {
			c.host.ReadTimeout = min(readSlice, max(time.Until(c.readDeadline).Truncate(time.Millisecond), time.Millisecond))
		}
		began := time.Now()
		length, err := c.host.Read(buffer)
		// The contract has one kind for a time-out and for a lost connection. The second fails again at once.
		var call *CallError
		if !errors.As(err, &call) || call.Kind != KindUnavailable || time.Since(began) < c.host.ReadTimeout {
			return length, err
		}
	}
}

func (c *netConn) Write(data []byte) (int, error) {
	if err := c.refusal("write", c.writeDeadline); err != nil {
		return 0, err
	}
	return c.host.Write(data)
}

func (c *netConn) refusal(operation string, deadline time.Time) error {
	failure := &net.OpError{Op: operation, Net: "tcp", Addr: c.remote}
	switch {
	case !c.host.open:
		failure.Err = net.ErrClosed
	case !deadline.IsZero() && !time.Now().Before(deadline):
		failure.Err = os.ErrDeadlineExceeded
	default:
		return nil
	}
	return failure
}

func (c *netConn) Close() error         { return c.host.Close() }
func (c *netConn) LocalAddr() net.Addr  { return tcpAddress("plugin:0") }
func (c *netConn) RemoteAddr() net.Addr { return c.remote }

func (c *netConn) SetDeadline(deadline time.Time) error {
	c.readDeadline, c.writeDeadline = deadline, deadline
	return nil
}

func (c *netConn) SetReadDeadline(deadline time.Time) error {
	c.readDeadline = deadline
	return nil
}

func (c *netConn) SetWriteDeadline(deadline time.Time) error {
	c.writeDeadline = deadline
	return nil
}

type tcpAddress string

func (tcpAddress) Network() string  { return "tcp" }
func (a tcpAddress) String() string { return string(a) }
