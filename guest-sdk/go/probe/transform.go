// The conformance guest: every SDK has the same three transforms, and passes the same cases with them.
package main

import (
	"encoding/json"
	"errors"
	"strconv"

	"weir"
)

func init() {
	weir.Transform("rows", "Does what the column `do` says", rows, (*weir.Plan).MayDiscard, (*weir.Plan).MaySplit)
	weir.Bind("parts", "Sets the topic, the partition and headers", parts)
	weir.Bind("body", "Sends the column `doc` in place of the envelope", body)
}

func rows(event *weir.Event) error {
	action, _ := event.Get("do").Text()
	switch action {
	case "nested":
		return event.Change([]string{"doc"}, func(doc weir.Value) (any, error) { return doc.With("seen", true) })
	case "add":
		event.Set("added", "\U0001f600\"\n")
	case "copy":
		if doc := event.Get("doc"); doc.Exists() {
			event.Set("copy", doc)
		}
	case "remove":
		event.Remove("note")
	case "null":
		return event.Change([]string{"note"}, func(weir.Value) (any, error) { return nil, nil })
	case "count":
		return event.Change([]string{"n"}, increment)
	case "time":
		event.Set("micros", strconv.FormatInt(event.Time().UnixMicro(), 10))
	case "discard":
		event.Discard()
	case "split":
		return split(event)
	case "fail":
		event.Set("added", 1)
		return errors.New("told to fail")
	case "crash":
		event.Set("added", event.Headers()[0].Name)
	default:
		var columns []string
		for column := range event.Row().Members() {
			columns = append(columns, column)
		}
		return event.Change(columns, func(value weir.Value) (any, error) { return value, nil })
	}
	return nil
}

func increment(value weir.Value) (any, error) {
	n, err := value.Int()
	return json.Number(strconv.FormatInt(n+1, 10)), err
}

func split(event *weir.Event) error {
	items, err := event.Get("items").Items()
	for index, piece := range event.Split(len(items)) {
		piece.Set("item", items[index])
		piece.Remove("items")
	}
	return err
}

type suffix struct {
	Suffix string `json:"suffix"`
}

func parts(settings suffix, plan *weir.Plan) (weir.Apply, error) {
	if settings.Suffix == "" {
		return nil, errors.New("suffix is empty")
	}
	plan.ReadParts(weir.Topic | weir.Key | weir.Headers)
	plan.WriteParts(weir.Topic | weir.Partition | weir.Headers)
	return func(event *weir.Event) error {
		key := event.Key().Bytes()
		if key == nil {
			key = []byte("null")
		}
		event.SetTopic(event.Topic() + settings.Suffix)
		event.SetPartition(0)
		event.AddHeader("operation", []byte(event.Operation().String()))
		event.AddHeader("key", key)
		event.AddHeader("none", nil)
		return nil
	}, nil
}

func body(_ weir.NoSettings, plan *weir.Plan) (weir.Apply, error) {
	plan.Read("doc")
	plan.WriteParts(weir.Body)
	return func(event *weir.Event) error {
		if doc := event.Get("doc"); doc.Exists() {
			event.SetBody(doc)
		} else {
			event.SetBody(nil)
		}
		return nil
	}, nil
}

func main() {}
