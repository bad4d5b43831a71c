package epilogue

import (
	"encoding/json"
	"iter"

	"epilogue.dev/epilogue/internal/host"
)

// API is the objects of one kind, as far as the rule's allow.kubernetes grants them. Every read is live.
// Objects are decoded into T with encoding/json. If T is [PartialObject], only metadata is fetched.
type API[T any] struct {
	APIVersion, Kind string
	// Namespace is empty for a cluster-scoped kind, or to list across all.
	Namespace string
}

// PartialObject is an object of which only the metadata is read.
type PartialObject struct {
	Metadata Metadata `json:"metadata"`
}

// Metadata is the commonly used part of an object's metadata.
type Metadata struct {
	Name              string            `json:"name,omitempty"`
	Namespace         string            `json:"namespace,omitempty"`
	UID               string            `json:"uid,omitempty"`
	ResourceVersion   string            `json:"resourceVersion,omitempty"`
	DeletionTimestamp string            `json:"deletionTimestamp,omitempty"`
	Labels            map[string]string `json:"labels,omitempty"`
	Annotations       map[string]string `json:"annotations,omitempty"`
	Finalizers        []string          `json:"finalizers,omitempty"`
	OwnerReferences   []OwnerReference  `json:"ownerReferences,omitempty"`
}

// OwnerReference is an entry of metadata.ownerReferences.
type OwnerReference struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	UID        string `json:"uid"`
	Controller bool   `json:"controller,omitempty"`
}

// Selector narrows a list, in kubectl's syntax.
type Selector struct{ Labels, Fields string }

// Propagation says what becomes of a deleted object's dependents.
type Propagation string

// The policies of Kubernetes.
const (
	Background Propagation = "Background"
	Foreground Propagation = "Foreground"
	Orphan     Propagation = "Orphan"
)

type options struct {
	MetadataOnly bool        `json:"metadataOnly,omitempty"`
	Labels       string      `json:"labelSelector,omitempty"`
	Fields       string      `json:"fieldSelector,omitempty"`
	Continue     string      `json:"continue,omitempty"`
	Limit        int         `json:"limit,omitempty"`
	Subresource  string      `json:"subresource,omitempty"`
	Propagation  Propagation `json:"propagationPolicy,omitempty"`
}

type page[T any] struct {
	Items    []T
	Metadata struct{ Continue string }
}

// Get reads one object, or nil if there is none of that name.
func (a API[T]) Get(name string) (*T, error) {
	text, failed := host.Get(host.Collection(a), name, mustEncode(options{MetadataOnly: a.metadataOnly()}))
	if failed != nil && failed.Status == 404 {
		return nil, nil
	}
	return decode[T](text, failed)
}

// List yields every object that the selector matches, and fetches pages as they are needed.
// It ends after its first error, so that a list cut short never looks complete.
func (a API[T]) List(selector Selector) iter.Seq2[*T, error] {
	return func(yield func(*T, error) bool) {
		next := options{MetadataOnly: a.metadataOnly(), Labels: selector.Labels, Fields: selector.Fields, Limit: 100}
		for {
			text, failed := host.ListPage(host.Collection(a), mustEncode(next))
			if failed != nil && ErrorKind(failed.Kind) == KindTooLarge && next.Limit > 1 {
				next.Limit = max(next.Limit/4, 1)
				continue
			}
			found, err := decode[page[T]](text, failed)
			if err != nil {
				yield(nil, err)
				return
			}
			for i := range found.Items {
				if !yield(&found.Items[i], nil) {
					return
				}
			}
			if next.Continue = found.Metadata.Continue; next.Continue == "" {
				return
			}
		}
	}
}

// Create creates an object and returns it.
func (a API[T]) Create(object any) (*T, error) {
	body, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	return decode[T](host.Create(host.Collection(a), string(body), "{}"))
}

// Patch applies a merge patch (a map or struct) or a JSON patch (a slice), and returns the object.
func (a API[T]) Patch(name string, patch any) (*T, error) { return a.PatchSubresource(name, "", patch) }

// PatchSubresource is Patch for "status" or "scale".
func (a API[T]) PatchSubresource(name, subresource string, patch any) (*T, error) {
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	return decode[T](host.Patch(host.Collection(a), name, string(body), mustEncode(options{Subresource: subresource})))
}

// Delete starts deleting the object with this UID. One that is already gone is success.
func (a API[T]) Delete(name, uid string) error { return a.DeleteWith(name, uid, Background) }

// DeleteWith is Delete, and says what becomes of the object's dependents.
func (a API[T]) DeleteWith(name, uid string, propagation Propagation) error {
	failed := host.Delete(host.Collection(a), name, uid, mustEncode(options{Propagation: propagation}))
	if failed != nil && failed.Status == 404 {
		return nil
	}
	return callError(failed)
}

func (API[T]) metadataOnly() bool {
	_, partial := any((*T)(nil)).(*PartialObject)
	return partial
}

func decode[T any](text string, failed *host.CallError) (*T, error) {
	if failed != nil {
		return nil, callError(failed)
	}
	value := new(T)
	if err := json.Unmarshal([]byte(text), value); err != nil {
		return nil, &CallError{Kind: KindInvalid, Message: "JSON does not fit the plugin's type: " + err.Error()}
	}
	return value, nil
}
