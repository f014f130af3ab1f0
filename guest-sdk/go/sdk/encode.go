package weir

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"weir/internal/span"
)

// Beyond this a JavaScript consumer would round a number, so messages hold a string.
const maxSafeInteger = 1<<53 - 1

// ValueOf encodes a Go value as encoding/json does, but for these, which take the form that Weir's sources give them:
// an integer beyond ±(2^53 - 1) becomes a string, and so do NaN and the infinities. That holds for the value itself,
// not for those inside a struct, map or slice. A [json.Number] stays a number of any size.
func ValueOf(value any) (Value, error) {
	switch value := value.(type) {
	case nil:
		return Value{"null"}, nil
	case Value:
		if !value.Exists() {
			return Value{}, errors.New("an absent value cannot be written; test it with Exists first")
		}
		return value, nil
	case string:
		if err := checkText("the new value", value); err != nil {
			return Value{}, err
		}
		return Value{span.Quote(value)}, nil
	case bool:
		return Value{strconv.FormatBool(value)}, nil
	case int:
		return signed(int64(value)), nil
	case int64:
		return signed(value), nil
	case uint:
		return unsigned(uint64(value)), nil
	case uint64:
		return unsigned(value), nil
	case float32:
		return float(float64(value), value)
	case float64:
		return float(value, value)
	}
	return marshal(value)
}

func signed(number int64) Value {
	return integer(strconv.FormatInt(number, 10), -maxSafeInteger <= number && number <= maxSafeInteger)
}

func unsigned(number uint64) Value {
	return integer(strconv.FormatUint(number, 10), number <= maxSafeInteger)
}

func integer(digits string, isSafe bool) Value {
	if isSafe {
		return Value{digits}
	}
	return Value{span.Quote(digits)}
}

// float takes the original too, so that a float32 is written with no more digits than it has.
func float(number float64, original any) (Value, error) {
	switch {
	case math.IsNaN(number):
		return Value{`"NaN"`}, nil
	case math.IsInf(number, 1):
		return Value{`"Infinity"`}, nil
	case math.IsInf(number, -1):
		return Value{`"-Infinity"`}, nil
	}
	return marshal(original)
}

func marshal(value any) (Value, error) {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	// The encoder's own errors can quote the value, and it lets through what a json.RawMessage holds.
	if encoder.Encode(value) != nil || !utf8.ValidString(out.String()) {
		return Value{}, fmt.Errorf("this %T cannot be written as JSON", value)
	}
	return Value{strings.TrimSuffix(out.String(), "\n")}, nil
}

// checkText guards all text on its way to the host, which would trap the whole batch on bytes that are not UTF-8.
func checkText(what, text string) error {
	if utf8.ValidString(text) {
		return nil
	}
	return errors.New(what + " is not UTF-8; cut a string between runes, not between bytes")
}

type objectWriter struct{ text []byte }

func (w *objectWriter) add(label, value string) {
	if w.text == nil {
		w.text = append(make([]byte, 0, 2*(len(label)+len(value))+4), '{')
	} else {
		w.text = append(w.text, ',')
	}
	w.text = append(append(append(w.text, label...), ':'), value...)
}

func (w *objectWriter) finish() string {
	if w.text == nil {
		return "{}"
	}
	return string(append(w.text, '}'))
}
