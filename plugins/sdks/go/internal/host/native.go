//go:build !wasip1

package host

import "log"

// These let a plugin's package build natively, for editors and for unit tests of code that does not call the host.

const absent = "there is no Epilogue host here; run this code with `epilogue test`"

func CurrentAttempt() Attempt                                       { panic(absent) }
func Object() string                                                { panic(absent) }
func RetryRequested() bool                                          { panic(absent) }
func Checkpoint() (value string, restored, found bool)              { panic(absent) }
func SaveCheckpoint(string) *CallError                              { panic(absent) }
func Get(Collection, string, string) (string, *CallError)           { panic(absent) }
func ListPage(Collection, string) (string, *CallError)              { panic(absent) }
func Create(Collection, string, string) (string, *CallError)        { panic(absent) }
func Patch(Collection, string, string, string) (string, *CallError) { panic(absent) }
func Delete(Collection, string, string, string) *CallError          { panic(absent) }
func Send(Request) (Response, *CallError)                           { panic(absent) }
func Memo() (value string, found bool)                              { panic(absent) }
func SaveMemo(string) *CallError                                    { panic(absent) }
func RunSQL(string, string, string) (string, *CallError)            { panic(absent) }
func Connect(string) (uint32, *CallError)                           { panic(absent) }
func Transmit(uint32, []byte) *CallError                            { panic(absent) }
func Receive(uint32, []byte, uint32) (int, *CallError)              { panic(absent) }
func Disconnect(uint32)                                             { panic(absent) }
func Evaluate(string, string) (string, *CallError)                  { panic(absent) }
func Expand(string, string) (string, *CallError)                    { panic(absent) }
func Log(_ uint32, message string)                                  { log.Print(message) }
