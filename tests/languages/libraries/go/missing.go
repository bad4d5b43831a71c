package main

import (
	"net/http"
	"os"
	"os/exec"

	"epilogue.dev/epilogue"
)

// These fail, and the reason says what to do instead.

func openFile(epilogue.Target, Config) (string, error) {
	text, err := os.ReadFile("settings.json")
	return string(text), err
}

func openSocket(_ epilogue.Target, config Config) (string, error) {
	return summary((&http.Client{Transport: &http.Transport{}}).Get(config.URL))
}

func startProcess(epilogue.Target, Config) (string, error) {
	return "", exec.Command("true").Run()
}
