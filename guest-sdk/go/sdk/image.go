package weir

import (
	"slices"

	"weir/internal/span"
)

// A cell is a column of one image. Its edit is empty unless it differs from the original.
type cell struct{ name, original, edit string }

// An image is one of an event's two rows, which is taken apart when it is first needed.
type image struct {
	json  string
	cells []cell
	// Columns are mostly asked for in the row's order, so a search starts after the last one found.
	next int
}

func (i *image) open(width int) {
	if i.cells != nil || i.json == "" {
		return
	}
	i.cells = make([]cell, 0, width)
	for cursor := span.Enter(i.json); cursor.Next(); {
		i.cells = append(i.cells, cell{name: span.Unquote(cursor.Label), original: cursor.Value})
	}
}

// find gives nil if the image has no such column.
func (i *image) find(name string) *cell {
	for range i.cells {
		if i.next >= len(i.cells) {
			i.next = 0
		}
		i.next++
		if found := &i.cells[i.next-1]; found.name == name {
			return found
		}
	}
	return nil
}

func (i *image) set(name string, value Value) {
	if found := i.find(name); found != nil {
		found.set(value)
	} else {
		i.cells = append(i.cells, cell{name: name, edit: value.json})
	}
}

func (c *cell) set(value Value) {
	c.edit = value.json
	if c.edit == c.original {
		c.edit = ""
	}
}

func (c *cell) current() Value {
	if c.edit != "" {
		return Value{c.edit}
	}
	return Value{c.original}
}

// patch gives the object of the columns that were set, or nothing.
func (i *image) patch(removed []string) string {
	var out objectWriter
	for _, cell := range i.cells {
		if cell.edit != "" && !slices.Contains(removed, cell.name) {
			out.add(span.Quote(cell.name), cell.edit)
		}
	}
	if out.text == nil {
		return ""
	}
	return out.finish()
}
