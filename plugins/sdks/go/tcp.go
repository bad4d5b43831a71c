package epilogue

import (
	"io"
	"math"
	"time"

	"epilogue.dev/epilogue/internal/host"
)

// Conn is a TCP connection, and an [io.ReadWriteCloser]. It ends with the attempt at the latest.
// While a Read waits, no other goroutine runs. For a library that wants a net.Conn there is [DialContext].
type Conn struct {
	// ReadTimeout, if set, gives up on a Read sooner than the attempt's time limit would.
	ReadTimeout time.Duration

	handle uint32
	open   bool
}

// Dial connects to HOST:PORT, as far as the rule's allow.tcp grants it. The host does the TLS.
func Dial(address string) (*Conn, error) {
	handle, failed := host.Connect(address)
	if failed != nil {
		return nil, callError(failed)
	}
	return &Conn{handle: handle, open: true}, nil
}

func (c *Conn) Read(buffer []byte) (int, error) {
	if !c.open {
		return 0, io.ErrClosedPipe
	}
	if len(buffer) == 0 {
		return 0, nil
	}
	var timeoutMs uint32
	if c.ReadTimeout != 0 {
		timeoutMs = uint32(min(max(milliseconds(c.ReadTimeout), 1), math.MaxUint32))
	}
	length, failed := host.Receive(c.handle, buffer, timeoutMs)
	if failed == nil && length == 0 {
		return 0, io.EOF
	}
	return length, callError(failed)
}

func (c *Conn) Write(data []byte) (int, error) {
	if !c.open {
		return 0, io.ErrClosedPipe
	}
	if failed := host.Transmit(c.handle, data); failed != nil {
		return 0, callError(failed)
	}
	return len(data), nil
}

// Close may be called more than once.
func (c *Conn) Close() error {
	if c.open {
		c.open = false
		host.Disconnect(c.handle)
	}
	return nil
}
