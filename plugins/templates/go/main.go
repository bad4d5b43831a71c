package main

import (
	"net/url"
	"strings"
	"time"

	"epilogue.dev/epilogue"
)

// Config is the rule's config. The host checks it against this type when the rule loads.
type Config struct {
	URL string `json:"url"`
}

func init() {
	epilogue.Register(epilogue.Plugin[Config]{
		Name:        "my-plugin",
		Version:     "0.1.0",
		Description: "Removes a Service's DNS record",
		Needs:       epilogue.Needs{HTTP: true},
		Check:       check,
		Cleanup:     cleanup,
	})
}

func check(config Config) error {
	for _, start := range []string{"http://", "https://", "{{"} {
		if strings.HasPrefix(config.URL, start) {
			return nil
		}
	}
	return &epilogue.ConfigError{Pointer: "/url", Message: "must begin with http:// or https://"}
}

func cleanup(target epilogue.Target, config Config) (epilogue.Outcome, error) {
	if target.Namespace == "" {
		return epilogue.Outcome{}, epilogue.Stalled("the target has no namespace")
	}
	path := "/" + url.PathEscape(target.Namespace) + "/" + url.PathEscape(target.Name)
	records := strings.TrimRight(config.URL, "/")
	response, err := epilogue.Send(epilogue.Request{Method: "DELETE", URL: records + path})
	// A cleanup can run twice, so a record that is already gone is success.
	// A misspelt URL answers 404 too, so believe one only if the list of records is there.
	if err == nil && response.Status == 404 {
		response, err = epilogue.Send(epilogue.Request{Method: "GET", URL: records + "/"})
	}
	switch {
	case err != nil:
		return epilogue.Outcome{}, err
	case response.Status == 202:
		return epilogue.Wait(2*time.Second, "the record is being removed"), nil
	case response.OK():
		return epilogue.Done(), nil
	}
	return epilogue.Outcome{}, response.Unexpected()
}

// The linker wants it, and the host never calls it.
func main() {}
