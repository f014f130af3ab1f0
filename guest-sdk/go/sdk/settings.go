package weir

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"weir/internal/names"
	"weir/internal/span"
)

// NoSettings is the settings of a transform that has none.
type NoSettings struct{}

// A form is what a Go type is as a setting: its JSON Schema, and how to fill it.
// Unlike those of encoding/json, its errors name the setting and never quote its value, which may be a secret.
type form struct {
	// A JSON Schema type, or nothing for any value.
	kind string
	// More members of the schema, as labels and values.
	keywords [][2]string
	nullable bool
	fill     func(target reflect.Value, value Value, path string) error
}

type field struct {
	name     string
	index    int
	form     form
	fallback Value
	required bool
}

func (f form) schema() string {
	var out objectWriter
	if f.kind != "" && f.nullable {
		out.add(`"type"`, `["`+f.kind+`","null"]`)
	} else if f.kind != "" {
		out.add(`"type"`, `"`+f.kind+`"`)
	}
	for _, keyword := range f.keywords {
		out.add(span.Quote(keyword[0]), keyword[1])
	}
	return out.finish()
}

func (f form) with(keyword, json string) form {
	f.keywords = append(slices.Clip(f.keywords), [2]string{keyword, json})
	return f
}

// formOf is given the structs that it is inside of, to refuse one that holds itself.
func formOf(t reflect.Type, outer []reflect.Type) (form, error) {
	switch t {
	case reflect.TypeFor[Value]():
		return scalar("", "", func(value Value) (Value, error) { return value, nil }), nil
	case reflect.TypeFor[json.Number]():
		return scalar("number", "a number", Value.Number), nil
	case reflect.TypeFor[ColumnName]():
		return form{kind: "string", fill: fillColumnName}.with("format", `"column-name"`), nil
	}
	if slices.Contains(outer, t) {
		return form{}, fmt.Errorf("the type %s holds itself; use weir.Value for that part", t)
	}
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.String:
		return scalar("string", "text", Value.Text), nil
	case t.Kind() == reflect.Bool:
		return scalar("boolean", "true or false", Value.Bool), nil
	case zero.CanInt():
		return number("integer", "a whole number that fits", t, Value.Int, t.OverflowInt), nil
	case zero.CanUint():
		return number("integer", "a whole number that fits", t, Value.Uint, t.OverflowUint).with("minimum", "0"), nil
	case zero.CanFloat():
		return number("number", "a number that fits", t, Value.Float, t.OverflowFloat), nil
	case t.Kind() == reflect.Struct:
		return structForm(t, append(outer, t))
	case t.Kind() == reflect.Pointer:
		inner, err := formOf(t.Elem(), append(outer, t))
		return pointerForm(inner), err
	case t.Kind() == reflect.Slice:
		inner, err := formOf(t.Elem(), append(outer, t))
		return sliceForm(inner), err
	case t.Kind() == reflect.Map && t.Key().Kind() == reflect.String:
		inner, err := formOf(t.Elem(), append(outer, t))
		return mapForm(inner), err
	}
	return form{}, fmt.Errorf("a setting cannot have the type %s; use a string, bool, number, weir.ColumnName, "+
		"weir.Value, or a slice, map, pointer or struct of those", t)
}

func mustBe(path, expected string) error {
	return fmt.Errorf("the setting `%s` must be %s", path, expected)
}

func scalar[T any](kind, expected string, read func(Value) (T, error)) form {
	return form{kind: kind, fill: func(target reflect.Value, value Value, path string) error {
		content, err := read(value)
		if err != nil {
			return mustBe(path, expected)
		}
		target.Set(reflect.ValueOf(content).Convert(target.Type()))
		return nil
	}}
}

func number[T any](kind, expected string, t reflect.Type, read func(Value) (T, error), overflows func(T) bool) form {
	return scalar(kind, expected+" "+t.Kind().String(), func(value Value) (T, error) {
		content, err := read(value)
		if err == nil && overflows(content) {
			err = value.isNot("in range")
		}
		return content, err
	})
}

func fillColumnName(target reflect.Value, value Value, path string) error {
	name, err := value.Text()
	if err != nil {
		return mustBe(path, "a column name")
	}
	if _, err := names.Parse(name); err != nil {
		return fmt.Errorf("the setting `%s`: %w", path, err)
	}
	target.SetString(name)
	return nil
}

func pointerForm(inner form) form {
	pointer := inner
	pointer.nullable = true
	pointer.fill = func(target reflect.Value, value Value, path string) error {
		if value.IsNull() {
			return nil
		}
		target.Set(reflect.New(target.Type().Elem()))
		return inner.fill(target.Elem(), value, path)
	}
	return pointer
}

func sliceForm(inner form) form {
	return form{kind: "array", fill: func(target reflect.Value, value Value, path string) error {
		items, err := value.Items()
		if err != nil {
			return mustBe(path, "a list")
		}
		target.Set(reflect.MakeSlice(target.Type(), len(items), len(items)))
		for index, item := range items {
			if err := inner.fill(target.Index(index), item, fmt.Sprintf("%s[%d]", path, index)); err != nil {
				return err
			}
		}
		return nil
	}}.with("items", inner.schema())
}

func mapForm(inner form) form {
	return form{kind: "object", fill: func(target reflect.Value, value Value, path string) error {
		if value.Shape() != Object {
			return mustBe(path, "an object")
		}
		target.Set(reflect.MakeMap(target.Type()))
		for name, member := range value.Members() {
			item := reflect.New(target.Type().Elem()).Elem()
			if err := inner.fill(item, member, within(path, name)); err != nil {
				return err
			}
			target.SetMapIndex(reflect.ValueOf(name).Convert(target.Type().Key()), item)
		}
		return nil
	}}.with("additionalProperties", inner.schema())
}

func structForm(t reflect.Type, outer []reflect.Type) (form, error) {
	var fields []field
	var properties objectWriter
	var required []string
	for index := range t.NumField() {
		declared := t.Field(index)
		if declared.Tag.Get("json") == "-" {
			continue
		}
		field, err := fieldOf(declared, outer)
		if err != nil {
			return form{}, fmt.Errorf("%s.%s: %w", t, declared.Name, err)
		}
		fields = append(fields, field)
		properties.add(span.Quote(field.name), field.form.schema())
		if field.required {
			required = append(required, span.Quote(field.name))
		}
	}
	fill := func(target reflect.Value, value Value, path string) error {
		return fillStruct(fields, target, value, path)
	}
	object := form{kind: "object", fill: fill}.with("properties", properties.finish())
	return object.with("required", "["+strings.Join(required, ",")+"]").with("additionalProperties", "false"), nil
}

func fieldOf(declared reflect.StructField, outer []reflect.Type) (field, error) {
	if !declared.IsExported() {
		return field{}, fmt.Errorf("the field cannot be set; export it, or tag it `json:%q`", "-")
	}
	form, err := formOf(declared.Type, outer)
	if err != nil {
		return field{}, err
	}
	name, _, _ := strings.Cut(declared.Tag.Get("json"), ",")
	found := field{name: cmp.Or(name, declared.Name), index: declared.Index[0]}
	if doc := declared.Tag.Get("doc"); doc != "" {
		form = form.with("description", span.Quote(doc))
	}
	if fallback, isGiven := declared.Tag.Lookup("default"); isGiven {
		if form.kind == "string" {
			fallback = span.Quote(fallback)
		}
		if found.fallback, err = Parse(fallback); err == nil {
			err = form.fill(reflect.New(declared.Type).Elem(), found.fallback, found.name)
		}
		if err != nil {
			return field{}, fmt.Errorf("its default is wrong: %w", err)
		}
		form = form.with("default", found.fallback.json)
	}
	found.form, found.required = form, !form.nullable && !found.fallback.Exists()
	return found, nil
}

func fillStruct(fields []field, target reflect.Value, value Value, path string) error {
	if value.Shape() != Object {
		return mustBe(path, "an object")
	}
	var known []string
	for _, field := range fields {
		known = append(known, field.name)
	}
	for name := range value.Members() {
		if !slices.Contains(known, name) {
			listed := cmp.Or(strings.Join(known, ", "), "none")
			return fmt.Errorf("there is no setting `%s`; the settings are: %s", within(path, name), listed)
		}
	}
	for _, field := range fields {
		given, path := cmp.Or(value.Get(field.name), field.fallback), within(path, field.name)
		if given.Exists() {
			if err := field.form.fill(target.Field(field.index), given, path); err != nil {
				return err
			}
		} else if field.required {
			return fmt.Errorf("the setting `%s` is required", path)
		}
	}
	return nil
}

func within(path, name string) string {
	if path == "" {
		return name
	}
	return path + "." + name
}
