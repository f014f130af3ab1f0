// Package names reads column names: [TABLE:]COLUMN, with * in either part and a backslash to escape.
package names

import (
	"errors"
	"fmt"
	"strings"
)

const maxBytes = 1024

// A glob is the literal text around its stars.
type glob []string

// Pattern is a column name that has been read.
type Pattern struct{ table, column glob }

var errForm = errors.New("a column name is [TABLE:]COLUMN, with a backslash before a literal `:`, `/` or `*`")

// Parse reads a name. Its errors do not quote it.
func Parse(text string) (Pattern, error) {
	if len(text) > maxBytes {
		return Pattern{}, fmt.Errorf("a column name is longer than %d bytes", maxBytes)
	}
	parts := []glob{{""}}
	for at := 0; at < len(text); at++ {
		part := parts[len(parts)-1]
		switch text[at] {
		case '/':
			return Pattern{}, errors.New("this transform takes whole columns, not a path into one; " +
				"name the column alone, or put a backslash before a literal `/`")
		case ':':
			parts = append(parts, glob{""})
		case '*':
			parts[len(parts)-1] = append(part, "")
		case '\\':
			at = min(at+1, len(text)-1)
			fallthrough
		default:
			part[len(part)-1] += text[at : at+1]
		}
	}
	if len(parts) == 1 {
		parts = []glob{{"", ""}, parts[0]}
	}
	if len(parts) > 2 || parts[0].isEmpty() || parts[1].isEmpty() {
		return Pattern{}, errForm
	}
	return Pattern{parts[0], parts[1]}, nil
}

// Matches reports whether the name means this column of this table.
func (p Pattern) Matches(table, column string) bool {
	return p.table.matches(table) && p.column.matches(column)
}

func (g glob) isEmpty() bool { return len(g) == 1 && g[0] == "" }

func (g glob) matches(name string) bool {
	if len(g) == 1 {
		return name == g[0]
	}
	rest, found := strings.CutPrefix(name, g[0])
	if !found {
		return false
	}
	for _, piece := range g[1 : len(g)-1] {
		if _, rest, found = strings.Cut(rest, piece); !found {
			return false
		}
	}
	return strings.HasSuffix(rest, g[len(g)-1])
}
