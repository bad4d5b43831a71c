package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"epilogue.dev/epilogue"
	"epilogue.dev/epilogue/nethttp"
)

type config struct {
	Action string   `json:"action"`
	URLs   []string `json:"urls,omitempty"`
	// Only for the schema's sake.
	Shapes *shapes `json:"shapes"`
}

type counted struct {
	Count int `json:"count"`
}

type shapes struct {
	counted
	Ratio   float64         `json:"ratio,omitzero"`
	Flags   map[string]bool `json:"flags"`
	Extra   any             `json:"extra,omitempty"`
	Skipped string          `json:"-"`
}

type object = map[string]any

var none epilogue.Outcome

func init() {
	epilogue.Register(epilogue.Plugin[config]{
		Name:    "probe",
		Version: "0.1.0",
		Needs:   epilogue.Needs{Kubernetes: []epilogue.KubernetesNeed{{Resource: "configmaps", Verbs: []string{"list"}}}},
		Check: func(c config) error {
			if c.Action == "refuse" {
				return &epilogue.ConfigError{Pointer: "/action", Message: "the probe refuses"}
			}
			return nil
		},
		Cleanup: cleanup,
	})
}

func cleanup(target epilogue.Target, c config) (epilogue.Outcome, error) {
	epilogue.Log(epilogue.LevelWarn, "probing "+c.Action)
	switch c.Action {
	case "introduce":
		return introduce(target)
	case "resume":
		return resume(target)
	case "sweep":
		return sweep(target)
	case "write":
		return write(target)
	case "post":
		return post(c.URLs)
	case "sql":
		return sql(target)
	case "tcp":
		return tcp(target)
	case "memo":
		return memo(target)
	case "client":
		return client(c.URLs)
	case "nothing":
		return none, nil
	}
	panic("the tape ran out")
}

func introduce(t epilogue.Target) (epilogue.Outcome, error) {
	var service struct{ Spec struct{ Type string } }
	err := t.Object(&service)
	return epilogue.DoneWith(fmt.Sprintf("%s %s %s/%s %s %s by %s %s %d",
		t.APIVersion, t.Kind, t.Namespace, t.Name, t.UID, service.Spec.Type, t.Rule, t.Cause, t.Attempt)), err
}

func resume(target epilogue.Target) (epilogue.Outcome, error) {
	count, origin := 0, "held"
	if _, restored := target.Checkpoint(&count); restored {
		origin = "restored"
	}
	reason := fmt.Sprintf("attempt %d found %d, %s", target.Attempt, count, origin)
	return epilogue.Wait(3*time.Second, reason), target.SaveCheckpoint(count + 1)
}

func sweep(target epilogue.Target) (epilogue.Outcome, error) {
	type configMap struct{ Metadata epilogue.Metadata }
	maps, count := epilogue.API[configMap]{APIVersion: "v1", Kind: "ConfigMap", Namespace: target.Namespace}, 0
	for found, err := range maps.List(epilogue.Selector{Labels: "owner=web", Fields: "metadata.name!=spared"}) {
		if err == nil {
			err = maps.Delete(found.Metadata.Name, found.Metadata.UID)
		}
		if err != nil {
			return none, err
		}
		count++
	}
	return epilogue.DoneWith(fmt.Sprint("deleted ", count)), nil
}

func write(target epilogue.Target) (epilogue.Outcome, error) {
	jobs := epilogue.API[epilogue.PartialObject]{APIVersion: "batch/v1", Kind: "Job", Namespace: target.Namespace}
	job, err := jobs.Get("note")
	if err == nil && job == nil {
		pod := object{"restartPolicy": "Never", "containers": []object{{"name": "a", "image": "a"}}}
		_, err = jobs.Create(object{"metadata": object{"name": "note"}, "spec": object{"template": object{"spec": pod}}})
	}
	if err == nil {
		_, err = jobs.Patch("note", []object{{"op": "add", "path": "/metadata/labels", "value": object{"step": "one"}}})
	}
	if err == nil {
		_, err = jobs.PatchSubresource("note", "status", object{"status": object{"active": 1}})
	}
	if err == nil {
		job, err = jobs.Get("note")
	}
	if err != nil {
		return none, err
	}
	err = errors.Join(jobs.DeleteWith("note", job.Metadata.UID, epilogue.Foreground), jobs.Delete("note", job.Metadata.UID))
	return epilogue.DoneWith("step " + job.Metadata.Labels["step"]), err
}

func post(urls []string) (epilogue.Outcome, error) {
	size, header := 0, ""
	for _, url := range urls {
		response, err := epilogue.Send(epilogue.Request{
			Method: "POST", URL: url, Header: http.Header{"X-Probe": {"ping"}}, JSON: object{"text": "snow ☃"}, Timeout: time.Minute,
		})
		if err != nil {
			return none, err
		}
		if !response.OK() {
			return none, response.Unexpected()
		}
		size, header = size+len(response.Body), response.Header["x-reply"][0]
	}
	return epilogue.DoneWith(fmt.Sprintf("%d bytes, %s", size, header)), nil
}

func sql(target epilogue.Target) (epilogue.Outcome, error) {
	found, err := epilogue.Statement{Connection: "main", Text: "SELECT name FROM t WHERE a = $1", Parameters: []any{target.Name}}.Query()
	if err != nil {
		return none, err
	}
	table := map[string]string{"t": fmt.Sprint(found.Rows[0][0])}
	count, err := epilogue.Statement{Connection: "main", Text: "DELETE FROM {t}", Identifiers: table}.Execute()
	return epilogue.DoneWith(fmt.Sprintf("%s, %d rows", found.Columns[0], count)), err
}

func tcp(target epilogue.Target) (epilogue.Outcome, error) {
	connection, err := epilogue.Dial("cache:6379")
	if err != nil {
		return none, err
	}
	_, err = fmt.Fprintf(connection, "DEL %s\r\n", target.Name)
	reply, unread := io.ReadAll(connection)
	return epilogue.DoneWith("got " + string(reply)), errors.Join(err, unread, connection.Close())
}

func memo(target epilogue.Target) (epilogue.Outcome, error) {
	count, action := 0, ""
	target.Memo(&count)
	err := errors.Join(target.SaveMemo(count+1), epilogue.Expand("/action", nil, &action))
	refusal := epilogue.Evaluate("/action", object{"item": 1}, new(any))
	return epilogue.Wait(0, fmt.Sprintf("%s %d: %v", action, count, refusal)), err
}

func client(urls []string) (epilogue.Outcome, error) {
	sender := &http.Client{Transport: nethttp.Transport{}, Timeout: time.Minute}
	replies, failures := make([]string, len(urls)), make([]error, len(urls))
	var running sync.WaitGroup
	for i, url := range urls {
		running.Add(1)
		go func() {
			defer running.Done()
			time.Sleep(time.Millisecond)
			response, err := sender.Post(url, "text/plain", strings.NewReader("hello"))
			if failures[i] = err; err != nil {
				return
			}
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			replies[i], failures[i] = fmt.Sprintf("%s %s %s", response.Status, response.Header.Get("X-Reply"), body), err
		}()
	}
	running.Wait()
	return epilogue.DoneWith(strings.Join(replies, "; ")), errors.Join(failures...)
}

type listing struct {
	URL string `json:"url"`
}

func listPage(config listing, cursor string) (page epilogue.Page, err error) {
	response, err := epilogue.Send(epilogue.Request{Method: "GET", URL: config.URL + "?after=" + cursor})
	if err == nil {
		err = json.Unmarshal(response.Body, &page.IDs)
	}
	if len(page.IDs) > 0 {
		page.Next = page.IDs[len(page.IDs)-1]
	}
	return page, err
}

func init() { epilogue.RegisterInventory(epilogue.Inventory[listing]{ListPage: listPage}) }

func main() {}
