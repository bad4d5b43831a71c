package host

import (
	"bytes"
	"runtime"
	"sync"
	"unsafe"
)

// turn guards the inbox and the result area.
var turn sync.Mutex

// call makes one call whose result comes through memory.
func call(invoke func(result unsafe.Pointer), read func(result layout)) {
	turn.Lock()
	defer turn.Unlock()
	inboxUsed = 0
	invoke(unsafe.Pointer(&results))
	read(resultArea())
}

// try is call for a result<T, call-error>.
func try(invoke func(result unsafe.Pointer), read func(ok layout)) (failed *CallError) {
	call(invoke, func(result layout) {
		payload := result[4:]
		if result[0] == 0 {
			read(payload)
			return
		}
		failed = &CallError{Kind: payload[0], Message: payload.text(8)}
		if payload[2] == 1 {
			failed.Status = payload.u16(4)
		}
	})
	return failed
}

func tryText(invoke func(result unsafe.Pointer)) (text string, failed *CallError) {
	failed = try(invoke, func(ok layout) { text = ok.text(0) })
	return text, failed
}

//go:wasmimport epilogue:plugin/attempt@0.1.0 target
func target(result unsafe.Pointer)

//go:wasmimport epilogue:plugin/attempt@0.1.0 rule
func rule(result unsafe.Pointer)

//go:wasmimport epilogue:plugin/attempt@0.1.0 cause
func cause() uint32

//go:wasmimport epilogue:plugin/attempt@0.1.0 number
func number() uint32

//go:wasmimport epilogue:plugin/attempt@0.1.0 retry-requested
func retryRequested() uint32

func RetryRequested() bool { return retryRequested() == 1 }

func CurrentAttempt() Attempt {
	attempt := Attempt{Retired: cause() == 1, Number: int(number())}
	call(rule, func(result layout) { attempt.Rule = result.text(0) })
	call(target, func(result layout) {
		attempt.APIVersion, attempt.Kind = result.text(0), result.text(8)
		if result[16] == 1 {
			attempt.Namespace = result.text(20)
		}
		attempt.Name, attempt.UID = result.text(28), result.text(36)
	})
	return attempt
}

//go:wasmimport epilogue:plugin/attempt@0.1.0 object
func object(result unsafe.Pointer)

func Object() (json string) {
	call(object, func(result layout) { json = result.text(0) })
	return json
}

//go:wasmimport epilogue:plugin/attempt@0.1.0 checkpoint
func checkpoint(result unsafe.Pointer)

func Checkpoint() (value string, restored, found bool) {
	call(checkpoint, func(result layout) {
		if found = result[0] == 1; found {
			value, restored = result.text(4), result[12] == 1
		}
	})
	return value, restored, found
}

//go:wasmimport epilogue:plugin/attempt@0.1.0 save-checkpoint
func saveCheckpoint(value string, result unsafe.Pointer)

func SaveCheckpoint(value string) *CallError {
	return try(func(result unsafe.Pointer) { saveCheckpoint(valid(value), result) }, func(layout) {})
}

//go:wasmimport epilogue:plugin/attempt@0.1.0 memo
func memo(result unsafe.Pointer)

func Memo() (value string, found bool) {
	call(memo, func(result layout) {
		if found = result[0] == 1; found {
			value = result.text(4)
		}
	})
	return value, found
}

//go:wasmimport epilogue:plugin/attempt@0.1.0 save-memo
func saveMemo(value string, result unsafe.Pointer)

func SaveMemo(value string) *CallError {
	return try(func(result unsafe.Pointer) { saveMemo(valid(value), result) }, func(layout) {})
}

func (c Collection) flat() (apiVersion, kind string, namespaced uint32, namespace string) {
	return valid(c.APIVersion), valid(c.Kind), flag(c.Namespace != ""), valid(c.Namespace)
}

//go:wasmimport epilogue:plugin/kubernetes@0.1.0 get
func get(apiVersion, kind string, namespaced uint32, namespace, name, options string, result unsafe.Pointer)

func Get(c Collection, name, options string) (string, *CallError) {
	v, k, has, ns := c.flat()
	return tryText(func(result unsafe.Pointer) { get(v, k, has, ns, valid(name), options, result) })
}

//go:wasmimport epilogue:plugin/kubernetes@0.1.0 list-page
func listPage(apiVersion, kind string, namespaced uint32, namespace, options string, result unsafe.Pointer)

func ListPage(c Collection, options string) (string, *CallError) {
	v, k, has, ns := c.flat()
	return tryText(func(result unsafe.Pointer) { listPage(v, k, has, ns, options, result) })
}

//go:wasmimport epilogue:plugin/kubernetes@0.1.0 create
func create(apiVersion, kind string, namespaced uint32, namespace, object, options string, result unsafe.Pointer)

func Create(c Collection, object, options string) (string, *CallError) {
	v, k, has, ns := c.flat()
	return tryText(func(result unsafe.Pointer) { create(v, k, has, ns, valid(object), options, result) })
}

//go:wasmimport epilogue:plugin/kubernetes@0.1.0 patch
func patch(apiVersion, kind string, namespaced uint32, namespace, name, body, options string, result unsafe.Pointer)

func Patch(c Collection, name, body, options string) (string, *CallError) {
	v, k, has, ns := c.flat()
	return tryText(func(result unsafe.Pointer) { patch(v, k, has, ns, valid(name), valid(body), options, result) })
}

//go:wasmimport epilogue:plugin/kubernetes@0.1.0 delete
func remove(apiVersion, kind string, namespaced uint32, namespace, name, uid, options string, result unsafe.Pointer)

func Delete(c Collection, name, uid, options string) *CallError {
	v, k, has, ns := c.flat()
	return try(func(result unsafe.Pointer) { remove(v, k, has, ns, valid(name), valid(uid), options, result) }, func(layout) {})
}

//go:wasmimport epilogue:plugin/http@0.1.0 send
func send(method, url string, headers *byte, headerCount uint32, body *byte, bodySize, timed, timeoutMs uint32, result unsafe.Pointer)

func Send(r Request) (reply Response, failed *CallError) {
	const pairSize = 16
	// As uint32s, for their alignment.
	pairs := make([]uint32, len(r.Headers)*pairSize/4)
	headers := layout(unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(pairs))), len(pairs)*4))
	var texts []string
	for i, pair := range r.Headers {
		texts = append(texts, headers.putText(i*pairSize, pair[0]), headers.putText(i*pairSize+8, pair[1]))
	}
	failed = try(func(result unsafe.Pointer) {
		send(valid(r.Method), valid(r.URL), unsafe.SliceData(headers), uint32(len(r.Headers)),
			unsafe.SliceData(r.Body), uint32(len(r.Body)), flag(r.TimeoutMs > 0), r.TimeoutMs, result)
	}, func(ok layout) {
		reply = Response{Status: ok.u16(0), Body: bytes.Clone(ok.list(12, 1))}
		for rest := ok.list(4, pairSize); len(rest) > 0; rest = rest[pairSize:] {
			reply.Headers = append(reply.Headers, [2]string{rest.text(0), rest.text(8)})
		}
	})
	runtime.KeepAlive(texts)
	return reply, failed
}

//go:wasmimport epilogue:plugin/sql@0.1.0 run
func runSQL(connection, statement, options string, result unsafe.Pointer)

func RunSQL(connection, statement, options string) (string, *CallError) {
	return tryText(func(result unsafe.Pointer) { runSQL(valid(connection), valid(statement), options, result) })
}

//go:wasmimport epilogue:plugin/tcp@0.1.0 connect
func connect(address string, result unsafe.Pointer)

func Connect(address string) (handle uint32, failed *CallError) {
	failed = try(func(result unsafe.Pointer) { connect(valid(address), result) }, func(ok layout) { handle = ok.u32(0) })
	return handle, failed
}

//go:wasmimport epilogue:plugin/tcp@0.1.0 [method]connection.send
func transmit(handle uint32, data *byte, size uint32, result unsafe.Pointer)

func Transmit(handle uint32, data []byte) *CallError {
	return try(func(result unsafe.Pointer) { transmit(handle, unsafe.SliceData(data), uint32(len(data)), result) }, func(layout) {})
}

//go:wasmimport epilogue:plugin/tcp@0.1.0 [method]connection.receive
func receive(handle, most, timed, timeoutMs uint32, result unsafe.Pointer)

// Receive takes a timeoutMs of 0 for none.
func Receive(handle uint32, buffer []byte, timeoutMs uint32) (length int, failed *CallError) {
	failed = try(func(result unsafe.Pointer) {
		receive(handle, uint32(len(buffer)), flag(timeoutMs > 0), timeoutMs, result)
	}, func(ok layout) { length = copy(buffer, ok.list(0, 1)) })
	return length, failed
}

//go:wasmimport epilogue:plugin/tcp@0.1.0 [resource-drop]connection
func dropConnection(handle uint32)

func Disconnect(handle uint32) { dropConnection(handle) }

//go:wasmimport epilogue:plugin/cel@0.1.0 evaluate
func evaluate(pointer, variables string, result unsafe.Pointer)

func Evaluate(pointer, variables string) (string, *CallError) {
	return tryText(func(result unsafe.Pointer) { evaluate(valid(pointer), variables, result) })
}

//go:wasmimport epilogue:plugin/cel@0.1.0 expand
func expand(pointer, variables string, result unsafe.Pointer)

func Expand(pointer, variables string) (string, *CallError) {
	return tryText(func(result unsafe.Pointer) { expand(valid(pointer), variables, result) })
}

//go:wasmimport epilogue:plugin/log@0.1.0 write
func write(level uint32, message string)

func Log(level uint32, message string) { write(level, valid(message)) }
