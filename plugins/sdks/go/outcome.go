package epilogue

import (
	"errors"
	"fmt"
	"time"

	"epilogue.dev/epilogue/internal/host"
)

// Outcome is how an attempt ends when it has not failed. The zero value, which goes with an error, holds the object.
type Outcome struct{ ended *host.Outcome }

// Done says that the cleanup is finished, and the object may go.
func Done() Outcome { return DoneWith("") }

// DoneWith is Done with a note for the log.
func DoneWith(note string) Outcome { return Outcome{&host.Outcome{State: host.Done, Text: note}} }

// Wait says that work is under way, or blocked by something that will pass.
func Wait(delay time.Duration, reason string) Outcome {
	return Outcome{&host.Outcome{State: host.Wait, Text: reason, Ms: milliseconds(delay)}}
}

type failure struct {
	error
	state     host.State
	notBefore time.Duration
}

func (f failure) Unwrap() error { return f.error }

// Stalled makes an error that needs a person. It formats like [fmt.Errorf].
func Stalled(format string, args ...any) error {
	return failure{error: fmt.Errorf(format, args...), state: host.Stalled}
}

// RetryAfter makes an error that is retried no sooner than notBefore. It formats like [fmt.Errorf].
func RetryAfter(notBefore time.Duration, format string, args ...any) error {
	return failure{fmt.Errorf(format, args...), host.Retry, notBefore}
}

// ConfigError is what is wrong with a config. The host finds the line from Pointer, such as "/url".
type ConfigError struct{ Pointer, Message string }

func (e *ConfigError) Error() string { return "config" + e.Pointer + ": " + e.Message }

// ErrorKind says why a call to the host failed; wit/plugin.wit explains each.
type ErrorKind uint8

// The kinds, in the contract's order.
const (
	KindDenied ErrorKind = iota
	KindInvalid
	KindUnavailable
	KindTooLarge
	KindUnknownKind
	KindAPI
	KindOther
)

// CallError is a failed call to the host.
type CallError struct {
	Kind ErrorKind
	// Status is the API server's status code, or 0 if it did not answer.
	Status  int
	Message string
}

func (e *CallError) Error() string { return e.Message }

func (e *CallError) needsAPerson() bool {
	return e.Kind == KindDenied || e.Kind == KindInvalid || e.Kind == KindTooLarge
}

func callError(failed *host.CallError) error {
	if failed == nil {
		return nil
	}
	return &CallError{ErrorKind(failed.Kind), failed.Status, failed.Message}
}

func failed(err error) host.Outcome {
	outcome := host.Outcome{State: host.Retry, Text: explain(err)}
	var chosen failure
	var call *CallError
	var refused *SQLError
	switch {
	case errors.As(err, &chosen):
		outcome.State, outcome.Ms = chosen.state, milliseconds(chosen.notBefore)
	case errors.As(err, &call) && call.needsAPerson(), errors.As(err, new(*ConfigError)):
		outcome.State = host.Stalled
	case errors.As(err, &refused) && !refused.MayPass:
		outcome.State = host.Stalled
	}
	return outcome
}

func milliseconds(span time.Duration) uint64 { return uint64(max(span.Milliseconds(), 0)) }
