package epilogue

import (
	"encoding"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
)

type schema = map[string]any

// schemaOf describes what encoding/json decodes into t. Enclosing types are in open, to cut recursion short.
func schemaOf(t reflect.Type, open []reflect.Type) schema {
	switch pointer := reflect.PointerTo(t); {
	case slices.Contains(open, t), pointer.Implements(reflect.TypeFor[json.Unmarshaler]()):
		return schema{}
	case pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()), t == reflect.TypeFor[[]byte]():
		return schema{"type": "string"}
	}
	open = append(open, t)
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return schemaOf(t.Elem(), open)
	case kind == reflect.String:
		return schema{"type": "string"}
	case kind == reflect.Bool:
		return schema{"type": "boolean"}
	case kind >= reflect.Int && kind <= reflect.Uint64:
		return schema{"type": "integer"}
	case kind == reflect.Float32 || kind == reflect.Float64:
		return schema{"type": "number"}
	case kind == reflect.Slice || kind == reflect.Array:
		return schema{"type": "array", "items": schemaOf(t.Elem(), open)}
	case kind == reflect.Map:
		return schema{"type": "object", "additionalProperties": schemaOf(t.Elem(), open)}
	case kind == reflect.Struct:
		return structSchema(t, open)
	}
	return schema{}
}

func structSchema(t reflect.Type, open []reflect.Type) schema {
	properties, required := schema{}, []string{}
	for i := range t.NumField() {
		field := t.Field(i)
		tag := strings.Split(field.Tag.Get("json"), ",")
		if field.Tag.Get("json") == "-" || !field.IsExported() && !field.Anonymous {
			continue
		}
		name, described := tag[0], schemaOf(field.Type, open)
		optional := field.Type.Kind() == reflect.Pointer ||
			slices.Contains(tag[1:], "omitempty") || slices.Contains(tag[1:], "omitzero")
		if promoted, ok := described["properties"].(schema); ok && field.Anonymous && name == "" {
			maps.Copy(properties, promoted)
			if !optional {
				required = append(required, described["required"].([]string)...)
			}
			continue
		}
		if name == "" {
			name = field.Name
		}
		if slices.Contains(tag[1:], "string") {
			described = schema{"type": "string"}
		}
		properties[name] = described
		if !optional {
			required = append(required, name)
		}
	}
	slices.Sort(required)
	required = slices.Compact(required)
	return schema{"type": "object", "properties": properties, "required": required, "additionalProperties": false}
}
