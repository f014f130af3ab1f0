package weir

import (
	"cmp"
	"errors"
	"slices"

	"weir/internal/names"
	"weir/internal/wit"
)

// ColumnName is [TABLE:]COLUMN, with * in either part and a backslash to escape.
type ColumnName string

// Column is a column of a table. Its Kind is a name such as "text", "int64" or "decimal(12,2)".
type Column struct {
	Name     string
	Kind     string
	Nullable bool
}

// Table is a table as earlier steps left it.
type Table struct {
	Name string
	// The columns that this step was granted.
	Columns []Column
	// Those of them that are part of the key, in key order.
	Key []string
	// False if other events of this table may have other columns. Those are bound anew.
	Complete bool
	// The topic, if all events have the same one and the step may see it.
	Topic string
}

// Effect says what a write does to a column, beyond giving it new values.
type Effect struct {
	// The kind of the new values. If empty, a column keeps its kind, and a new one has "any".
	Kind string
	// The new values may be null.
	Nullable bool
	// The source value cannot be read from the result.
	Hides bool
	// Different values give different results. Only such a write may touch a key column.
	KeepsDistinct bool
}

// Parts is a set of an event's parts besides its columns.
type Parts uint8

// Join these with |.
const (
	Key Parts = 1 << iota
	Topic
	Partition
	Headers
	Metadata
	Body
)

// Plan is what a transform will do to the events of one table. It starts out doing nothing, and the host holds the
// transform to it. A mistake in a call to it, such as a malformed name, fails the bind.
type Plan struct {
	table    wit.Table
	declared wit.Plan
	// The table's columns by name, and the places in declared.Writes.
	columns map[string]wit.Column
	written map[string]int
	read    map[string]bool
	err     error
}

func newPlan(table wit.Table) *Plan {
	plan := &Plan{
		table:    table,
		declared: wit.Plan{PerEvent: true},
		columns:  make(map[string]wit.Column, len(table.Columns)),
		written:  map[string]int{},
		read:     map[string]bool{},
	}
	for _, column := range table.Columns {
		plan.columns[column.Name] = column
	}
	return plan
}

// Table gives a copy of the table that is being bound.
func (p *Plan) Table() Table {
	columns := make([]Column, len(p.table.Columns))
	for index, column := range p.table.Columns {
		columns[index] = Column(column)
	}
	return Table{p.table.Name, columns, slices.Clone(p.table.Key), p.table.Complete, p.table.Topic}
}

// Find gives the exact names of the columns that match, in the table's order, without asking for their values.
// The host hears of a name that matches nothing.
func (p *Plan) Find(wanted ...ColumnName) []string {
	matched := make([]bool, len(p.table.Columns))
	for _, name := range wanted {
		p.checkNames(string(name))
		pattern, err := names.Parse(string(name))
		if err != nil {
			p.fail(err)
			continue
		}
		missed := true
		for index, column := range p.table.Columns {
			if pattern.Matches(p.table.Name, column.Name) {
				matched[index], missed = true, false
			}
		}
		if missed {
			p.declared.Unmatched = including(p.declared.Unmatched, string(name))
		}
	}
	var found []string
	for index, column := range p.table.Columns {
		if matched[index] {
			found = append(found, column.Name)
		}
	}
	return found
}

// Read asks for the values of the columns that match, and gives their exact names.
func (p *Plan) Read(wanted ...ColumnName) []string {
	found := p.Find(wanted...)
	p.ReadColumns(found...)
	return found
}

// ReadColumns asks for the values of the columns with exactly these names.
func (p *Plan) ReadColumns(columns ...string) {
	p.checkNames(columns...)
	for _, column := range columns {
		if _, exists := p.columns[column]; !exists {
			p.declared.Unmatched = including(p.declared.Unmatched, column)
		} else if !p.read[column] {
			p.read[column] = true
			p.declared.Reads = append(p.declared.Reads, column)
		}
	}
}

// ReadAll asks for the values of all granted columns.
func (p *Plan) ReadAll() { p.declared.ReadsAll = true }

// Change declares that the columns that match are read and written, and gives their exact names for [Event.Change].
func (p *Plan) Change(effect Effect, wanted ...ColumnName) []string {
	found := p.Read(wanted...)
	for _, column := range found {
		p.Write(column, effect)
	}
	return found
}

// Write declares that the column with exactly this name is added, overwritten, or removed from some events.
func (p *Plan) Write(name string, effect Effect) {
	p.checkNames(name, effect.Kind)
	index, isRepeated := p.written[name]
	if !isRepeated {
		column, exists := p.columns[name]
		if !exists {
			column = wit.Column{Name: name, Kind: "any"}
		}
		index = len(p.declared.Writes)
		p.written[name] = index
		p.declared.Writes = append(p.declared.Writes, wit.Write{Column: column, KeepsDistinct: true, Hides: true})
	}
	// Two writes to one column promise only what both do.
	write := &p.declared.Writes[index]
	write.Column.Kind = cmp.Or(effect.Kind, write.Column.Kind)
	write.Column.Nullable = write.Column.Nullable || effect.Nullable
	write.Hides = write.Hides && effect.Hides
	write.KeepsDistinct = write.KeepsDistinct && effect.KeepsDistinct
}

// WriteAny allows any granted or new column to be set or removed. Later steps then know no full schema.
func (p *Plan) WriteAny() { p.declared.WritesAny = true }

// ReadParts asks for parts of the event besides its columns.
func (p *Plan) ReadParts(parts Parts) { p.declared.ReadsParts |= uint8(parts) }

// WriteParts declares that parts of the event besides its columns are set.
func (p *Plan) WriteParts(parts Parts) { p.declared.WritesParts |= uint8(parts) }

// MayDiscard allows [Event.Discard].
func (p *Plan) MayDiscard() { p.declared.Discards = true }

// MaySplit allows [Event.Split].
func (p *Plan) MaySplit() { p.declared.Splits = true }

// AppendOnly promises that only inserts and snapshot rows get past this step.
func (p *Plan) AppendOnly() { p.declared.AppendOnly = true }

// SkipApply says that the plan is all there is to do for this table. The bind function may then return a nil [Apply].
func (p *Plan) SkipApply() { p.declared.PerEvent = false }

// Remove has the host remove the columns that match, after the transform has seen the event.
func (p *Plan) Remove(wanted ...ColumnName) {
	for _, column := range p.Find(wanted...) {
		p.declared.Removes = including(p.declared.Removes, column)
	}
}

// KeepOnly has the host remove all granted columns but those with exactly these names.
func (p *Plan) KeepOnly(columns ...string) {
	p.checkNames(columns...)
	p.declared.Keeps = append([]string{}, columns...)
}

// Rename has the host rename a column.
func (p *Plan) Rename(from, to string) {
	p.checkNames(from, to)
	p.declared.Renames = append(p.declared.Renames, [2]string{from, to})
}

// SetKey has the host make the key from the columns with exactly these names.
func (p *Plan) SetKey(columns ...string) {
	p.checkNames(columns...)
	p.declared.Key = append([]string{}, columns...)
}

// TableInKey has the host put __table first in the key, so that tables can share a topic.
func (p *Plan) TableInKey() { p.declared.TableInKey = true }

// SetTopic has the host send all events of the table to this topic.
func (p *Plan) SetTopic(topic string) {
	p.checkNames(topic)
	p.declared.Topic = &topic
}

func (p *Plan) checkNames(texts ...string) {
	for _, text := range texts {
		p.fail(checkText("a name in the plan", text))
	}
}

func (p *Plan) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

func (p *Plan) finish() (wit.Plan, error) {
	promises := func(write wit.Write) bool { return write.Hides || write.KeepsDistinct }
	if p.declared.WritesAny && slices.ContainsFunc(p.declared.Writes, promises) {
		p.fail(errors.New("a plan with WriteAny cannot promise Hides or KeepsDistinct; declare each column instead"))
	}
	return p.declared, p.err
}

// isUnread reports whether the table has this column, but the host does not hand it over.
func (p *Plan) isUnread(column string) bool {
	if p.declared.ReadsAll || p.read[column] {
		return false
	}
	_, exists := p.columns[column]
	return exists
}

// including never writes to the array behind names, which the pieces of a split event share.
func including(names []string, name string) []string {
	if slices.Contains(names, name) {
		return names
	}
	return append(slices.Clip(names), name)
}
