package weir

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"unicode/utf8"

	"weir/internal/span"
)

// Value is a JSON value, kept as the text that it came in, so that no digit is lost. The zero Value is absent.
//
// The errors of its methods never quote it.
type Value struct{ json string }

// Shape is the JSON type of a value.
type Shape uint8

// Absent is the shape of a column or member that is not there, which differs from Null.
const (
	Absent Shape = iota
	Null
	Boolean
	Number
	String
	Array
	Object
)

// Parse makes a Value of JSON text.
func Parse(text string) (Value, error) {
	if !utf8.ValidString(text) || !json.Valid([]byte(text)) {
		return Value{}, errors.New("the text is not JSON")
	}
	return Value{strings.TrimSpace(text)}, nil
}

// JSON gives the value's JSON text, which is empty if it is absent.
func (v Value) JSON() string { return v.json }

// Shape gives the value's JSON type.
func (v Value) Shape() Shape {
	if v.json == "" {
		return Absent
	}
	switch v.json[0] {
	case 'n':
		return Null
	case 't', 'f':
		return Boolean
	case '"':
		return String
	case '[':
		return Array
	case '{':
		return Object
	}
	return Number
}

// Exists reports whether the value is there. Null is.
func (v Value) Exists() bool { return v.json != "" }

// IsNull reports whether the value is there and null.
func (v Value) IsNull() bool { return v.json == "null" }

func (v Value) isNot(what string) error {
	if !v.Exists() {
		return errors.New("the value is absent, not " + what)
	}
	return errors.New("the value is not " + what)
}

// Text gives the text of a string.
func (v Value) Text() (string, error) {
	if v.Shape() != String {
		return "", v.isNot("text")
	}
	return span.Unquote(v.json), nil
}

// Bool gives true or false.
func (v Value) Bool() (bool, error) {
	if v.Shape() != Boolean {
		return false, v.isNot("true or false")
	}
	return v.json == "true", nil
}

// digits gives a number's text. Wide numbers come as strings.
func (v Value) digits() string {
	if v.Shape() == String {
		return span.Unquote(v.json)
	}
	return v.json
}

// Int gives a whole number, whether it came as a number or as a string.
func (v Value) Int() (int64, error) {
	number, err := strconv.ParseInt(v.digits(), 10, 64)
	if err != nil {
		return 0, v.isNot("a whole number that fits int64")
	}
	return number, nil
}

// Uint is Int for the range of uint64.
func (v Value) Uint() (uint64, error) {
	number, err := strconv.ParseUint(v.digits(), 10, 64)
	if err != nil {
		return 0, v.isNot("a whole number that fits uint64")
	}
	return number, nil
}

// Float gives the nearest float64, and reads "NaN", "Infinity" and "-Infinity" too.
func (v Value) Float() (float64, error) {
	digits := v.digits()
	number, err := strconv.ParseFloat(digits, 64)
	if err != nil || !(isNumber(digits) || digits == "NaN" || strings.TrimPrefix(digits, "-") == "Infinity") {
		return 0, v.isNot("a number that fits float64")
	}
	return number, nil
}

// Number gives all the digits of a number, whether it came as a number or as a string.
func (v Value) Number() (json.Number, error) {
	digits := v.digits()
	if !isNumber(digits) {
		return "", v.isNot("a number")
	}
	return json.Number(digits), nil
}

func isNumber(text string) bool {
	value, err := Parse(text)
	return err == nil && value.json == text && value.Shape() == Number
}

// Bytes decodes a value of the kind "bytes", which is base64.
func (v Value) Bytes() ([]byte, error) {
	if text, err := v.Text(); err == nil {
		if content, err := base64.StdEncoding.DecodeString(text); err == nil {
			return content, nil
		}
	}
	return nil, v.isNot("base64 text")
}

// Decode fills target as [json.Unmarshal] does, except that a number in an `any` becomes a [json.Number].
func (v Value) Decode(target any) error {
	decoder := json.NewDecoder(strings.NewReader(v.json))
	decoder.UseNumber()
	if decoder.Decode(target) != nil {
		return v.isNot(fmt.Sprintf("one that fits %T", target))
	}
	return nil
}

// Get gives a member of an object. It is absent if there is none, or if this is no object.
func (v Value) Get(name string) Value {
	var found Value
	if v.Shape() == Object {
		// As in other readers of JSON, the last of two members with one name counts.
		for cursor := span.Enter(v.json); cursor.Next(); {
			if span.Unquote(cursor.Label) == name {
				found.json = cursor.Value
			}
		}
	}
	return found
}

// Members yields an object's members in order, and nothing for any other value.
func (v Value) Members() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		if v.Shape() != Object {
			return
		}
		for cursor := span.Enter(v.json); cursor.Next(); {
			if !yield(span.Unquote(cursor.Label), Value{cursor.Value}) {
				return
			}
		}
	}
}

// Items gives an array's items.
func (v Value) Items() ([]Value, error) {
	if v.Shape() != Array {
		return nil, v.isNot("an array")
	}
	items := []Value{}
	for cursor := span.Enter(v.json); cursor.Next(); {
		items = append(items, Value{cursor.Value})
	}
	return items, nil
}

// With gives an object with one member replaced, or added at its end. The others keep their text and order.
func (v Value) With(name string, member any) (Value, error) {
	value, err := ValueOf(member)
	if err != nil {
		return Value{}, err
	}
	return v.replace(name, value)
}

// Without gives an object without the named member.
func (v Value) Without(name string) (Value, error) { return v.replace(name, Value{}) }

func (v Value) replace(name string, member Value) (Value, error) {
	if v.Shape() != Object {
		return Value{}, v.isNot("an object")
	}
	if err := checkText("a member's name", name); err != nil {
		return Value{}, err
	}
	var out objectWriter
	for cursor := span.Enter(v.json); cursor.Next(); {
		if span.Unquote(cursor.Label) != name {
			out.add(cursor.Label, cursor.Value)
		} else if member.Exists() {
			out.add(cursor.Label, member.json)
			member = Value{}
		}
	}
	if member.Exists() {
		out.add(span.Quote(name), member.json)
	}
	return Value{out.finish()}, nil
}

// MarshalJSON lets a Value stand inside a struct, map or slice. An absent one is written as null.
func (v Value) MarshalJSON() ([]byte, error) {
	if !v.Exists() {
		return []byte("null"), nil
	}
	return []byte(v.json), nil
}

// UnmarshalJSON lets Decode keep a part of a value as it is.
func (v *Value) UnmarshalJSON(text []byte) (err error) {
	*v, err = Parse(string(text))
	return err
}
