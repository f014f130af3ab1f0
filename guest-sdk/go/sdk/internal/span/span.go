// Package span finds the parts of JSON text without decoding them, so that all of it keeps its digits and order.
//
// The text must be valid JSON with no space around it: it comes from the host, or has been checked.
package span

import (
	"encoding/json"
	"strings"
)

// Cursor steps through the members of an object or the items of an array.
type Cursor struct {
	// Label is a member's name as written, with its quotes. It is empty for an item.
	Label string
	Value string

	rest     string
	isObject bool
}

// Enter gives a cursor that stands before the first entry of an object or array.
func Enter(container string) Cursor {
	return Cursor{rest: container[1:], isObject: container[0] == '{'}
}

// Next moves to the next entry, and reports whether there is one.
func (c *Cursor) Next() bool {
	c.skipSeparators()
	if c.rest[0] == '}' || c.rest[0] == ']' {
		return false
	}
	if c.isObject {
		c.Label = c.take()
		c.skipSeparators()
	}
	c.Value = c.take()
	return true
}

func (c *Cursor) skipSeparators() {
	for c.rest[0] <= ' ' || c.rest[0] == ',' || c.rest[0] == ':' {
		c.rest = c.rest[1:]
	}
}

func (c *Cursor) take() string {
	text, at := c.rest, 0
	switch text[0] {
	case '"':
		at = endOfString(text, 0)
	case '{', '[':
		at = endOfContainer(text)
	default:
		for text[at] > ' ' && text[at] != ',' && text[at] != '}' && text[at] != ']' {
			at++
		}
	}
	c.rest = text[at:]
	return text[:at]
}

func endOfString(text string, at int) int {
	for at++; text[at] != '"'; at++ {
		if text[at] == '\\' {
			at++
		}
	}
	return at + 1
}

func endOfContainer(text string) int {
	at := 1
	for depth := 1; depth > 0; at++ {
		switch text[at] {
		case '"':
			at = endOfString(text, at) - 1
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
	}
	return at
}

// Unquote gives the text of a JSON string. Half of a surrogate pair becomes U+FFFD.
func Unquote(quoted string) string {
	if strings.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	var text string
	_ = json.Unmarshal([]byte(quoted), &text) // A valid string always decodes.
	return text
}

// Quote writes UTF-8 text as a JSON string, and escapes only what JSON demands.
func Quote(text string) string {
	for at := range len(text) {
		if c := text[at]; c < ' ' || c == '"' || c == '\\' {
			return escape(text)
		}
	}
	return `"` + text + `"`
}

func escape(text string) string {
	const digits = "0123456789abcdef"
	out := append(make([]byte, 0, len(text)+16), '"')
	for _, c := range []byte(text) {
		if short := strings.IndexByte("\"\\\b\f\n\r\t", c); short >= 0 {
			out = append(out, '\\', `"\bfnrt`[short])
		} else if c < ' ' {
			out = append(out, '\\', 'u', '0', '0', digits[c>>4], digits[c&15])
		} else {
			out = append(out, c)
		}
	}
	return string(append(out, '"'))
}
