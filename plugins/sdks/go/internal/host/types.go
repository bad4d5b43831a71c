// Package host is wit/plugin.wit in Go: the contract's types, and its calls in the component model's canonical ABI.
// It is written by hand, so that a plugin needs no generator. The contract's types never change.
package host

// CallError is a failed call. Kind counts the cases of error-kind from 0.
type CallError struct {
	Kind    uint8
	Status  int
	Message string
}

// Attempt is what the interface attempt says about the target.
type Attempt struct {
	APIVersion, Kind, Namespace, Name, UID, Rule string
	Retired                                      bool
	Number                                       int
}

// Collection is the objects of one kind. An empty Namespace is none.
type Collection struct{ APIVersion, Kind, Namespace string }

// Request is an HTTP request. A TimeoutMs of 0 is none.
type Request struct {
	Method, URL string
	Headers     [][2]string
	Body        []byte
	TimeoutMs   uint32
}

// Response is an HTTP reply.
type Response struct {
	Status  int
	Headers [][2]string
	Body    []byte
}

// State is a case of outcome.
type State uint8

// The cases, in the contract's order.
const (
	Done State = iota
	Wait
	Retry
	Stalled
)

// Outcome is how an attempt ends. Text is the note or the reason, and Ms the delay or the least back-off.
type Outcome struct {
	State State
	Text  string
	Ms    uint64
}

// Exports are the functions of the interface guest.
type Exports struct {
	Describe func() string
	Check    func(config string) (pointer, message string, ok bool)
	Cleanup  func(config string) Outcome
}

// Guest is what the host calls.
var Guest *Exports

// InventoryExports is the interface inventory.
type InventoryExports struct {
	ConfigSchema func() string
	ListPage     func(config, cursor string) (string, error)
}

// Inventory is nil unless the plugin has one.
var Inventory *InventoryExports
