package weir

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"weir/internal/wit"
)

// Operation is what happened to a row.
type Operation uint8

// Read is a row of a snapshot. Truncate has no row.
const (
	Insert Operation = iota
	Update
	Delete
	Read
	Truncate
)

// String gives the name in lower case, such as "insert".
func (o Operation) String() string {
	return [...]string{"insert", "update", "delete", "read", "truncate"}[o]
}

// Event is a change to a row.
//
// The methods that read give the event as it came in, and only the columns and parts that the [Plan] reads. Those that
// write need the plan to declare it. A write that goes wrong fails the event, whatever the transform then returns.
type Event struct {
	plan      *Plan
	input     *wit.Event
	data, old image
	removed   []string
	parts     wit.Parts
	discarded bool
	// Not nil once the event is split.
	pieces []*Event
	err    error
}

// Operation gives what happened to the row.
func (e *Event) Operation() Operation { return Operation(e.input.Operation) }

// Time gives the commit time in UTC, to the microsecond.
func (e *Event) Time() time.Time { return time.UnixMicro(e.input.TimestampMicros).UTC() }

// Data gives the row after the change. It is absent if it has none of the columns that the plan reads.
func (e *Event) Data() Value { return Value{e.input.Data} }

// OldData is Data for the before image.
func (e *Event) OldData() Value { return Value{e.input.OldData} }

// Row gives the row that the event is about: for a delete the before image if there is one, otherwise Data.
func (e *Event) Row() Value { return Value{e.mainImage().json} }

// Get gives a column of Row. One that the source did not capture is absent, which differs from null.
func (e *Event) Get(column string) Value {
	if found := e.opened(e.mainImage()).find(column); found != nil {
		return Value{found.original}
	}
	return Value{}
}

func (e *Event) mainImage() *image {
	if e.Operation() == Delete && e.old.json != "" {
		return &e.old
	}
	return &e.data
}

func (e *Event) opened(i *image) *image {
	if e.plan.declared.ReadsAll {
		i.open(len(e.plan.columns))
	} else {
		i.open(len(e.plan.read))
	}
	return i
}

// Change replaces each column's value, in both images, with what change returns, as [ValueOf] encodes it.
// Null stays null, and absent stays absent. A value that has been set or changed is handed over as it was left.
//
// An error fails the event, and is returned so that the transform can stop.
func (e *Event) Change(columns []string, change func(Value) (any, error)) error {
	return e.change(columns, false, change)
}

// ChangeWithNulls is Change, but nulls are handed over too.
func (e *Event) ChangeWithNulls(columns []string, change func(Value) (any, error)) error {
	return e.change(columns, true, change)
}

func (e *Event) change(columns []string, withNulls bool, change func(Value) (any, error)) error {
	e.checkUnsplit()
	images := [...]*image{e.opened(&e.data), e.opened(&e.old)}
	for _, column := range columns {
		if e.plan.isUnread(column) {
			e.fail(fmt.Errorf("the plan does not read column %s; name it in Plan.Change", column))
		}
		for _, image := range images {
			found := image.find(column)
			if e.err != nil || found == nil || (!withNulls && found.current().IsNull()) {
				continue
			}
			// The function may set other columns, which moves the cells.
			index := image.next - 1
			value, err := encoded(change(found.current()))
			if err != nil {
				e.failIn(column, err)
			} else {
				image.cells[index].set(value)
			}
		}
	}
	return e.err
}

func encoded(value any, err error) (Value, error) {
	if err != nil {
		return Value{}, err
	}
	return ValueOf(value)
}

// Set sets a column in both images, as [ValueOf] encodes the value. An event without a before image does not gain one,
// nor a truncate a row.
func (e *Event) Set(column string, value any) {
	e.checkUnsplit()
	e.fail(checkText("a column's name", column))
	json, err := ValueOf(value)
	if err != nil {
		e.failIn(column, err)
		return
	}
	if e.Operation() == Truncate {
		return
	}
	e.opened(&e.data).set(column, json)
	// A before image may exist although it has no column that the plan reads.
	if e.Operation() == Update || e.Operation() == Delete || e.old.json != "" {
		e.opened(&e.old).set(column, json)
	}
}

// Remove takes a column out of both images, even if it is also set.
func (e *Event) Remove(column string) {
	e.checkUnsplit()
	e.fail(checkText("a column's name", column))
	e.removed = including(e.removed, column)
}

// Discard sends nothing for this event.
func (e *Event) Discard() { e.discarded = true }

// Split gives count events that are sent in place of this one. Each starts with the changes made so far, and may be
// changed, split or discarded. This event must not be changed again. If no event is left, that counts as a discard.
func (e *Event) Split(count int) []*Event {
	e.checkUnsplit()
	pieces := make([]*Event, count)
	for index := range pieces {
		piece := *e
		piece.data.cells, piece.old.cells = slices.Clone(e.data.cells), slices.Clone(e.old.cells)
		pieces[index] = &piece
	}
	e.pieces = append([]*Event{}, pieces...)
	return pieces
}

func (e *Event) checkUnsplit() {
	if e.pieces != nil {
		// Going on would lose the change, which could be a mask.
		e.fail(errors.New("the transform changed an event after splitting it"))
	}
}

func (e *Event) fail(err error) {
	if e.err == nil {
		e.err = err
	}
}

// failIn names the column only if the table has it. Another name may have been made from a row's values.
func (e *Event) failIn(column string, err error) {
	_, exists := e.plan.columns[column]
	if _, declared := e.plan.written[column]; exists || declared {
		err = fmt.Errorf("column %s: %w", column, err)
	}
	e.fail(err)
}

func (e *Event) outcome() (wit.Outcome, error) {
	patches, err := e.appendPatches(nil)
	switch {
	case err != nil:
		return wit.Outcome{}, err
	case len(patches) == 0:
		return wit.Outcome{Verdict: wit.Discard}, nil
	case e.pieces != nil:
		return wit.Outcome{Verdict: wit.Split, Patches: patches}, nil
	case changesNothing(&patches[0]):
		return wit.Outcome{Verdict: wit.Keep}, nil
	}
	return wit.Outcome{Verdict: wit.Edit, Patches: patches}, nil
}

func (e *Event) appendPatches(patches []wit.Patch) (_ []wit.Patch, err error) {
	if e.err != nil || e.discarded {
		return patches, e.err
	}
	if e.pieces == nil {
		data, old := e.data.patch(e.removed), e.old.patch(e.removed)
		return append(patches, wit.Patch{Data: data, OldData: old, Remove: e.removed, Parts: e.parts}), nil
	}
	for _, piece := range e.pieces {
		if patches, err = piece.appendPatches(patches); err != nil {
			break
		}
	}
	return patches, err
}

func changesNothing(p *wit.Patch) bool {
	return p.Data == "" && p.OldData == "" && p.Remove == nil && p.Key.Form == wit.Absent &&
		p.Body.Form == wit.Absent && p.Topic == nil && p.Partition == nil && p.Headers == nil
}
