package host

import (
	"strings"
	"unsafe"
)

//go:wasmexport epilogue:plugin/guest@0.1.0#describe
func describe() unsafe.Pointer {
	description := registered().Describe()
	return answer(func(result layout) { result.lend(0, description) })
}

//go:wasmexport epilogue:plugin/guest@0.1.0#check
func check(config string) unsafe.Pointer {
	pointer, message, ok := registered().Check(argument(config))
	return answer(func(result layout) {
		result[0] = byte(flag(!ok))
		result.lend(4, pointer)
		result.lend(12, message)
	})
}

//go:wasmexport epilogue:plugin/guest@0.1.0#cleanup
func cleanup(config string) unsafe.Pointer {
	outcome := registered().Cleanup(argument(config))
	return answer(func(result layout) {
		result[0] = byte(outcome.State)
		switch outcome.State {
		case Done:
			result[8] = byte(flag(outcome.Text != ""))
			result.lend(12, outcome.Text)
		case Wait:
			result.putU64(8, outcome.Ms)
			result.lend(16, outcome.Text)
		case Retry:
			result.lend(8, outcome.Text)
			result[16] = byte(flag(outcome.Ms > 0))
			result.putU64(24, outcome.Ms)
		case Stalled:
			result.lend(8, outcome.Text)
		}
	})
}

//go:wasmexport epilogue:inventory/inventory@0.1.0#config-schema
func inventorySchema() unsafe.Pointer {
	schema := "null"
	if Inventory != nil {
		schema = Inventory.ConfigSchema()
	}
	return answer(func(result layout) { result.lend(0, schema) })
}

//go:wasmexport epilogue:inventory/inventory@0.1.0#list-page
func inventoryPage(config, cursor string) unsafe.Pointer {
	text, err := Inventory.ListPage(argument(config), argument(cursor))
	if err != nil {
		text = err.Error()
	}
	return answer(func(result layout) {
		result[0] = byte(flag(err != nil))
		result.lend(4, text)
	})
}

func registered() *Exports {
	if Guest == nil {
		panic("no plugin is registered; call epilogue.Register in init, since main does not run")
	}
	return Guest
}

func argument(text string) string {
	text = strings.Clone(text)
	inboxUsed = 0
	return text
}

// answer never gives up its turn, so that a goroutine which outlives the call cannot overwrite the result.
func answer(write func(result layout)) unsafe.Pointer {
	turn.Lock()
	write(resultArea())
	return unsafe.Pointer(&results)
}

func (l layout) lend(at int, text string) { lent = append(lent, l.putText(at, text)) }
