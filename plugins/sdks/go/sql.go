package epilogue

import (
	"encoding/json"
	"fmt"
	"strings"

	"epilogue.dev/epilogue/internal/host"
)

// Statement is one SQL statement, for a connection in the rule's allow.sql. The host logs in.
// The statements of an attempt share a session for each connection, so BEGIN and COMMIT work.
type Statement struct {
	Connection string `json:"-"`
	// Text must never hold text from outside.
	Text string `json:"-"`
	// Parameters are for $1 (PostgreSQL) or ? (MySQL).
	Parameters []any `json:"parameters,omitempty"`
	// Identifiers are for {key}. The host quotes them.
	Identifiers map[string]string `json:"identifiers,omitempty"`
}

// Rows is what a query returns. A number in it is a [json.Number].
type Rows struct {
	Columns []string
	Rows    [][]any
	// Count is the rows returned, or else changed.
	Count int64
}

// SQLError is a database's refusal of a statement. It is retried if it may pass, and stalls the cleanup otherwise.
type SQLError struct {
	SQLState, Message string
	MayPass           bool
}

func (e *SQLError) Error() string { return fmt.Sprintf("%s (SQLSTATE %s)", e.Message, e.SQLState) }

// Execute runs the statement, and returns how many rows it returned or changed.
func (s Statement) Execute() (int64, error) {
	result, err := s.run(true)
	return result.Count, err
}

// Query runs the statement, and returns up to 8 MiB of rows.
func (s Statement) Query() (Rows, error) { return s.run(false) }

func (s Statement) run(countOnly bool) (Rows, error) {
	options, err := json.Marshal(struct {
		Statement
		CountOnly bool `json:"countOnly"`
	}{s, countOnly})
	if err != nil {
		return Rows{}, err
	}
	text, failed := host.RunSQL(s.Connection, s.Text, string(options))
	if failed != nil {
		return Rows{}, callError(failed)
	}
	var reply struct {
		Columns []string
		Rows    [][]any
		Count   int64
		Error   *SQLError
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&reply); err != nil {
		return Rows{}, err
	}
	if reply.Error != nil {
		return Rows{}, reply.Error
	}
	return Rows{reply.Columns, reply.Rows, reply.Count}, nil
}
