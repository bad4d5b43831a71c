package epilogue

import (
	"encoding/json"
	"errors"
	"reflect"

	"epilogue.dev/epilogue/internal/host"
)

// Inventory lists the outside resources that exist, for epilogue leaks.
// The rule's resource.inventory is decoded into a Config.
type Inventory[Config any] struct {
	// ConfigSchema is as for a [Plugin].
	ConfigSchema json.RawMessage

	// ListPage runs in a fresh instance each time, and gets the last page's Next, which is empty at first.
	ListPage func(config Config, cursor string) (Page, error)
}

// Page is some of the ids. Next says where to go on, and is empty on the last page.
type Page struct {
	IDs  []string `json:"ids"`
	Next string   `json:"next"`
}

// RegisterInventory gives the plugin an inventory. Call it in init.
func RegisterInventory[Config any](inventory Inventory[Config]) {
	host.Inventory = &host.InventoryExports{ConfigSchema: inventory.configSchema, ListPage: inventory.listPage}
}

func (i Inventory[Config]) configSchema() string {
	if i.ConfigSchema != nil {
		return string(i.ConfigSchema)
	}
	return mustEncode(schemaOf(reflect.TypeFor[Config](), nil))
}

func (i Inventory[Config]) listPage(text, cursor string) (string, error) {
	config, err := parse[Config](text)
	if err != nil {
		return "", err
	}
	page, err := i.ListPage(config, cursor)
	if err != nil {
		return "", errors.New(explain(err))
	}
	// A nil slice would be written as null.
	page.IDs = append([]string{}, page.IDs...)
	return mustEncode(page), nil
}
