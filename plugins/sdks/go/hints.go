package epilogue

import (
	"errors"
	"io/fs"
	"net"
	"os/exec"
	"syscall"
)

// explain is the error's text, and what to do instead if it comes from something that a plugin does not have.
func explain(err error) string {
	var socket *net.OpError
	switch {
	case errors.As(err, &socket) && socket.Op == "dial", errors.As(err, new(*net.DNSError)):
		return err.Error() + "; a plugin has no sockets, so give the client http.DefaultClient, or epilogue.DialContext as its dialer"
	case errors.As(err, new(*exec.Error)):
		return err.Error() + "; a plugin cannot start a program, so call its API or create a Job"
	// With no folder to look in, WASI answers EBADF.
	case errors.As(err, new(*fs.PathError)) && errors.Is(err, syscall.EBADF):
		return err.Error() + "; a plugin has no files, so use go:embed or the rule's config"
	}
	return err.Error()
}
