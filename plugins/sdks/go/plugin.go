// Package epilogue is for writing an Epilogue plugin: call [Register] in init, and build with
// GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared.
package epilogue

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"epilogue.dev/epilogue/internal/host"
)

// Plugin is the cleanup for one sort of thing. The rule's config is decoded into a Config with encoding/json.
type Plugin[Config any] struct {
	Name, Version, Description string

	// ConfigSchema is a JSON Schema. By default it is derived from Config, in which a field is required
	// unless it is a pointer or is tagged omitempty or omitzero.
	ConfigSchema json.RawMessage

	// Needs is the access that every config needs. A rule that grants less does not load.
	Needs Needs

	// Check, if set, vets a config when its rule loads. Strings still hold their {{ }} templates.
	// Return a *ConfigError to point at a field.
	Check func(config Config) error

	// Cleanup runs at least once, and may be stopped at any point: what is already gone is success.
	// An error always holds the object. It is retried, unless it comes from [Stalled] or trying again cannot help.
	Cleanup func(target Target, config Config) (Outcome, error)
}

// Needs is the access that a plugin asks its rules for.
type Needs struct {
	HTTP       bool             `json:"http"`
	Kubernetes []KubernetesNeed `json:"kubernetes,omitempty"`
	SQL        bool             `json:"sql"`
	TCP        bool             `json:"tcp"`
}

// KubernetesNeed is verbs on a resource, named as in RBAC.
type KubernetesNeed struct {
	APIGroup string   `json:"apiGroup"`
	Resource string   `json:"resource"`
	Verbs    []string `json:"verbs"`
}

// Register makes plugin the one that the host calls. Call it in init, since main does not run.
func Register[Config any](plugin Plugin[Config]) {
	host.Guest = &host.Exports{Describe: plugin.describe, Check: plugin.check, Cleanup: plugin.cleanup}
}

func (p Plugin[Config]) describe() string {
	var schema any = p.ConfigSchema
	if p.ConfigSchema == nil {
		schema = schemaOf(reflect.TypeFor[Config](), nil)
	}
	return mustEncode(map[string]any{
		"name": p.Name, "version": p.Version, "description": p.Description, "configSchema": schema, "needs": p.Needs,
	})
}

func (p Plugin[Config]) check(text string) (pointer, message string, ok bool) {
	config, err := parse[Config](text)
	if err == nil && p.Check != nil {
		err = p.Check(config)
	}
	if err == nil {
		return "", "", true
	}
	if placed := new(ConfigError); errors.As(err, &placed) {
		return placed.Pointer, placed.Message, false
	}
	return "", err.Error(), false
}

func (p Plugin[Config]) cleanup(text string) host.Outcome {
	config, err := parse[Config](text)
	if err != nil {
		return failed(err)
	}
	outcome, err := p.Cleanup(currentTarget(), config)
	switch {
	case err != nil:
		return failed(err)
	case outcome.ended == nil:
		return failed(Stalled("the cleanup returned no outcome; return epilogue.Done() when it is finished"))
	}
	return *outcome.ended
}

func parse[Config any](text string) (config Config, err error) {
	err = json.Unmarshal([]byte(text), &config)
	if mistyped := new(json.UnmarshalTypeError); errors.As(err, &mistyped) && mistyped.Field != "" {
		pointer := "/" + strings.ReplaceAll(mistyped.Field, ".", "/")
		return config, &ConfigError{pointer, fmt.Sprintf("%s does not fit %s", mistyped.Value, mistyped.Type)}
	}
	if err != nil {
		return config, &ConfigError{Message: err.Error()}
	}
	return config, nil
}

func mustEncode(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}
