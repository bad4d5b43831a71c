package epilogue

import (
	"encoding/json"

	"epilogue.dev/epilogue/internal/host"
)

// Cause says why cleanup runs.
type Cause string

const (
	// Deleted means that the object is being deleted.
	Deleted Cause = "deleted"
	// Retired means that the rule is being switched off, and the object lives on.
	Retired Cause = "retired"
)

// Target is the object to clean up after, and the attempt at it.
type Target struct {
	APIVersion, Kind string
	// Namespace is empty for a cluster-scoped object.
	Namespace string
	Name, UID string
	// Rule is the name of the rule that runs the plugin.
	Rule  string
	Cause Cause
	// Attempt counts from 1. A number can come twice if the host restarts.
	Attempt int
}

func currentTarget() Target {
	a, cause := host.CurrentAttempt(), Deleted
	if a.Retired {
		cause = Retired
	}
	return Target{a.APIVersion, a.Kind, a.Namespace, a.Name, a.UID, a.Rule, cause, a.Number}
}

// Object decodes the whole object, as read at the start of this attempt.
func (Target) Object(into any) error { return json.Unmarshal([]byte(host.Object()), into) }

// RetryRequested tells whether a person has run `epilogue retry` since the last attempt.
func (Target) RetryRequested() bool { return host.RetryRequested() }

// Checkpoint decodes the last checkpoint, and tells whether there is one that fits. It is never proof that work was
// done: if it is restored, anyone who may edit the object could have written it.
func (Target) Checkpoint(into any) (found, restored bool) {
	text, restored, found := host.Checkpoint()
	found = found && json.Unmarshal([]byte(text), into) == nil
	return found, found && restored
}

// SaveCheckpoint keeps up to 4 KiB of JSON for later attempts. It is stored when this attempt ends.
func (Target) SaveCheckpoint(value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return callError(host.SaveCheckpoint(string(text)))
}

// Memo decodes the last memo since the host started, and tells whether there is one that fits.
func (Target) Memo(into any) bool {
	text, found := host.Memo()
	return found && json.Unmarshal([]byte(text), into) == nil
}

// SaveMemo keeps up to 16 KiB of JSON for later attempts, in the host's memory alone, where nobody can read or forge it.
func (Target) SaveMemo(value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return callError(host.SaveMemo(string(text)))
}

// Level is the level of a log line.
type Level uint32

// The levels, in the contract's order.
const (
	LevelDebug Level = iota
	LevelInfo
	LevelWarn
	LevelError
)

// Log writes one line to the host's log. Standard output goes there as LevelInfo, and standard error as LevelWarn.
func Log(level Level, message string) { host.Log(uint32(min(level, LevelError)), message) }
