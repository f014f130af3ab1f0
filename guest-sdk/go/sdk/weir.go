// Package weir is the SDK for transforms in Go.
//
// Register each transform with [Transform] or [Bind] in an init function. The main function must exist, and never runs.
//
// Weir runs several instances, splits batches freely and replays events, so a result must depend on its event alone.
package weir

import (
	"errors"
	"fmt"
	"path"
	"reflect"
	"runtime"
	"strings"

	"weir/internal/span"
	"weir/internal/wit"
)

// Apply changes one event. An error or a panic fails that event alone.
type Apply func(*Event) error

// Transform registers a function that is handed all granted columns, and may change, add or remove any.
// Each of declare adds to that plan, as (*weir.Plan).MayDiscard does.
func Transform(name, description string, apply Apply, declare ...func(*Plan)) {
	Bind(name, description, func(_ NoSettings, plan *Plan) (Apply, error) {
		plan.ReadAll()
		plan.WriteAny()
		for _, add := range declare {
			add(plan)
		}
		return apply, nil
	})
}

// Bind registers a function that runs once for each table, fills in the plan, and returns the function for each event.
// An error from it stops the pipeline.
//
// Settings is a struct, from which the settings' schema is made. A field's tags are `json` for its name, `doc` for its
// description, and `default`. It is required unless it has a default or is a pointer.
func Bind[Settings any](name, description string, bind func(Settings, *Plan) (Apply, error)) {
	t := reflect.TypeFor[Settings]()
	settings, err := formOf(t, nil)
	if err == nil && (t.Kind() != reflect.Struct || settings.kind != "object") {
		err = fmt.Errorf("its settings are a %s; use a struct, or weir.NoSettings", t)
	}
	if earlier := registered(name); earlier != nil {
		earlier.mistake = errors.New("two transforms have this name")
		return
	}
	catalog = append(catalog, &entry{name, description, settings, err, func(given Value, plan *Plan) (Apply, error) {
		var filled Settings
		if err := settings.fill(reflect.ValueOf(&filled).Elem(), given, ""); err != nil {
			return nil, err
		}
		return bind(filled, plan)
	}})
}

type entry struct {
	name, description string
	settings          form
	// What is wrong with the registration. A panic in init would reach the author as a bare trap, so bind reports it.
	mistake error
	bind    func(settings Value, plan *Plan) (Apply, error)
}

var catalog []*entry

func init() { wit.Guest = wit.Step{Describe: describe, Bind: bindTable} }

func registered(name string) *entry {
	for _, entry := range catalog {
		if entry.name == name {
			return entry
		}
	}
	return nil
}

func describe() string {
	var described []string
	for _, entry := range catalog {
		var out objectWriter
		out.add(`"name"`, span.Quote(entry.name))
		out.add(`"description"`, span.Quote(entry.description))
		if entry.mistake == nil {
			out.add(`"settings"`, entry.settings.schema())
		} else {
			out.add(`"settings"`, `{"type":"object"}`)
		}
		described = append(described, out.finish())
	}
	return strings.ToValidUTF8(`{"transforms":[`+strings.Join(described, ",")+"]}", "\uFFFD")
}

func bindTable(name, config string, table wit.Table) (_ *wit.Transform, err error) {
	defer catch(&err)
	entry := registered(name)
	if entry == nil {
		return nil, fmt.Errorf("the component has no transform named `%s`; register it in an init function", name)
	}
	if entry.mistake != nil {
		return nil, fmt.Errorf("the transform `%s` is registered wrongly: %w", name, entry.mistake)
	}
	if config = strings.TrimSpace(config); config == "" || config == "null" {
		config = "{}"
	}
	settings, _ := Parse(config)
	if settings.Shape() != Object {
		return nil, errors.New("the settings are not an object")
	}
	plan := newPlan(table)
	apply, err := entry.bind(settings, plan)
	if err != nil {
		// A panic in the author's Error method must happen here, where it is caught.
		return nil, errors.New(err.Error())
	}
	declared, err := plan.finish()
	if err != nil {
		return nil, err
	}
	if apply == nil && declared.PerEvent {
		return nil, errors.New("the bind function returned no function for events; return one, or call Plan.SkipApply")
	}
	return &wit.Transform{Plan: declared, Apply: func(input *wit.Event) wit.Outcome {
		event := &Event{plan: plan, input: input, data: image{json: input.Data}, old: image{json: input.OldData}}
		outcome, err := run(apply, event)
		if err != nil {
			return wit.Outcome{Verdict: wit.Fail, Failure: err.Error()}
		}
		return outcome
	}}, nil
}

func run(apply Apply, event *Event) (_ wit.Outcome, err error) {
	defer catch(&err)
	if err := apply(event); err != nil {
		event.fail(errors.New(err.Error()))
	}
	return event.outcome()
}

// catch turns a panic into an error that names the author's line.
func catch(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("panic: %v%s", cause, placeOfPanic())
	}
}

func placeOfPanic() string {
	var callers [64]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers[:])])
	for {
		frame, more := frames.Next()
		if strings.HasPrefix(frame.Function, "main.") {
			return fmt.Sprintf(" (%s, line %d)", path.Base(frame.File), frame.Line)
		}
		if !more {
			return ""
		}
	}
}
