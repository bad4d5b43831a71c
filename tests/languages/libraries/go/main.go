// Small cleanups that use well-known Go libraries. They share one plugin, since each takes a while to compile.
package main

import "epilogue.dev/epilogue"

// Config is the rule's config.
type Config struct {
	URL   string `json:"url"`
	Redis string `json:"redis,omitempty"`
}

// Each returns a note for the log. The target's name picks one.
var examples = map[string]func(epilogue.Target, Config) (string, error){
	"typed":      deleteSettings,
	"client":     forget,
	"clone":      forgetThroughClone,
	"transport":  forgetThroughTransport,
	"unfollowed": forgetWithoutRedirects,
	"timeout":    giveUp,
	"s3":         deleteBucket,
	"redis":      deleteKeys,
	"deadline":   outwaitRedis,
	"reader":     readInBackground,
	"file":       openFile,
	"socket":     openSocket,
	"process":    startProcess,
}

func init() {
	epilogue.Register(epilogue.Plugin[Config]{Name: "libraries", Version: "0.1.0", Cleanup: cleanup})
}

func cleanup(target epilogue.Target, config Config) (epilogue.Outcome, error) {
	note, err := examples[target.Name](target, config)
	if err != nil {
		return epilogue.Outcome{}, err
	}
	return epilogue.DoneWith(note), nil
}

func main() {}
