package host

import (
	"encoding/binary"
	"strings"
	"unsafe"
)

// While the host asks for memory, the guest may not call it. Go's allocator can, since the collector reads the clock.
// So what the host hands over lands in fixed buffers, from which it is copied. Pages that are never written cost nothing.
var (
	// One reply of up to 8 MiB, with room for its headers and for masked credentials.
	inbox     [9 << 20 / 8]uint64
	inboxUsed uint32

	// The stack and the state of the WASI adapter, which asks for them while Go's runtime is starting.
	adapterMemory [3 << 16 / 8]uint64
	adapterUsed   uint32

	// Where results are laid out. A goroutine's stack could move during the call.
	results [8]uint64

	// Keeps alive what the host has yet to read from an export's result.
	lent []string
)

//go:wasmexport cabi_realloc
func realloc(old unsafe.Pointer, oldSize, align, size uint32) unsafe.Pointer {
	block := take(unsafe.Pointer(&inbox), uint32(unsafe.Sizeof(inbox)), &inboxUsed, align, size)
	copy(unsafe.Slice((*byte)(block), size), unsafe.Slice((*byte)(old), oldSize))
	return block
}

//go:wasmexport cabi_realloc_adapter
func reallocForAdapter(_ unsafe.Pointer, _, align, size uint32) unsafe.Pointer {
	return take(unsafe.Pointer(&adapterMemory), uint32(unsafe.Sizeof(adapterMemory)), &adapterUsed, align, size)
}

//go:nosplit
func take(buffer unsafe.Pointer, capacity uint32, used *uint32, align, size uint32) unsafe.Pointer {
	start := *used + (-(address(buffer) + *used) & (align - 1))
	if start > capacity || size > capacity-start {
		panic("the host's reply is larger than 9 MiB")
	}
	*used = start + size
	return unsafe.Add(buffer, start)
}

//go:nosplit
func address(pointer unsafe.Pointer) uint32 {
	return uint32(uintptr(pointer))
}

// layout is a value in the canonical ABI. Its methods take offsets in bytes.
type layout []byte

func resultArea() layout {
	return unsafe.Slice((*byte)(unsafe.Pointer(&results)), unsafe.Sizeof(results))
}

func (l layout) u16(at int) int    { return int(binary.LittleEndian.Uint16(l[at:])) }
func (l layout) u32(at int) uint32 { return binary.LittleEndian.Uint32(l[at:]) }

// list is the items of a list that the host put in the inbox.
func (l layout) list(at int, itemSize uint32) layout {
	if l.u32(at+4) == 0 {
		return nil
	}
	start := l.u32(at) - address(unsafe.Pointer(&inbox))
	return unsafe.Slice((*byte)(unsafe.Pointer(&inbox)), inboxUsed)[start:][:l.u32(at+4)*itemSize]
}

func (l layout) text(at int) string { return string(l.list(at, 1)) }

func (l layout) putU64(at int, value uint64) { binary.LittleEndian.PutUint64(l[at:], value) }

// putText lays out a string, and returns what must stay alive until the host has read it.
func (l layout) putText(at int, text string) string {
	text = strings.Clone(valid(text))
	binary.LittleEndian.PutUint32(l[at:], address(unsafe.Pointer(unsafe.StringData(text))))
	binary.LittleEndian.PutUint32(l[at+4:], uint32(len(text)))
	return text
}

// valid keeps the host from trapping on a string that is not UTF-8.
func valid(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

func flag(value bool) uint32 {
	if value {
		return 1
	}
	return 0
}
