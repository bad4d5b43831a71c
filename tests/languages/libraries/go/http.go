package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"epilogue.dev/epilogue"
	"epilogue.dev/epilogue/nethttp"
)

// forget uses http.DefaultClient, with no set-up.
func forget(_ epilogue.Target, config Config) (string, error) {
	return summary(http.Post(config.URL+"/forget?now=1", "application/json", strings.NewReader(`{"name": "snow ☃"}`)))
}

// forgetThroughClone builds its client as many libraries do, and sends a body of unknown length.
func forgetThroughClone(_ epilogue.Target, config Config) (string, error) {
	client := http.Client{Transport: http.DefaultTransport.(*http.Transport).Clone()}
	body := io.MultiReader(strings.NewReader(`{"name": `), strings.NewReader(`"snow ☃"}`))
	return summary(client.Post(config.URL+"/forget?now=1", "application/json", body))
}

func forgetThroughTransport(_ epilogue.Target, config Config) (string, error) {
	client := http.Client{Transport: nethttp.Transport{}}
	return summary(client.Post(config.URL+"/forget", "", nil))
}

func forgetWithoutRedirects(_ epilogue.Target, config Config) (string, error) {
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return summary(client.Post(config.URL+"/forget", "", nil))
}

func giveUp(_ epilogue.Target, config Config) (string, error) {
	_, err := (&http.Client{Timeout: 200 * time.Millisecond}).Get(config.URL + "/slow")
	if os.IsTimeout(err) && errors.Is(err, context.DeadlineExceeded) {
		return "gave up", nil
	}
	return "", epilogue.Stalled("this is no time-out: %v", err)
}

func summary(response *http.Response, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return fmt.Sprintf("%d %s %s", response.StatusCode, response.Header.Get("X-Reply"), body), err
}
