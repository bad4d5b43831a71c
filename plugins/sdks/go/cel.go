package epilogue

import (
	"encoding/json"

	"epilogue.dev/epilogue/internal/host"
)

// Evaluate has the host evaluate the CEL at a JSON pointer into the config, and decodes its value.
// wit/plugin.wit says how a schema marks such fields.
func Evaluate(pointer string, variables map[string]any, into any) error {
	return withVariables(host.Evaluate, pointer, variables, into)
}

// Expand decodes a part of the config, with the templates that name item or captured expanded too.
func Expand(pointer string, variables map[string]any, into any) error {
	return withVariables(host.Expand, pointer, variables, into)
}

func withVariables(call func(string, string) (string, *host.CallError), pointer string, variables map[string]any, into any) error {
	if variables == nil {
		variables = map[string]any{}
	}
	encoded, err := json.Marshal(variables)
	if err != nil {
		return err
	}
	text, failed := call(pointer, string(encoded))
	if failed != nil {
		return callError(failed)
	}
	return json.Unmarshal([]byte(text), into)
}
