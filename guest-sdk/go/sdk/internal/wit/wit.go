// Package wit holds the types of weir:transform@1.0.0 and, when built for WebAssembly, its exports.
//
// No JSON text is empty, so an empty string stands for an absent option<json>.
package wit

// Guest answers the host's calls. Package weir sets it.
var Guest Step

// Step is the interface "step".
type Step struct {
	Describe func() string
	Bind     func(name, config string, table Table) (*Transform, error)
}

// Transform is a transform bound to a table.
type Transform struct {
	Plan  Plan
	Apply func(*Event) Outcome
}

// Column is the record "column".
type Column struct {
	Name, Kind string
	Nullable   bool
}

// Table is the record "table". Its Topic is empty if absent.
type Table struct {
	Name     string
	Columns  []Column
	Key      []string
	Complete bool
	Topic    string
}

// Write is the record "write", always of a whole value.
type Write struct {
	Column               Column
	KeepsDistinct, Hides bool
}

// Plan is the record "plan". A nil Key or Keeps is absent.
type Plan struct {
	Reads                   []string
	Writes                  []Write
	ReadsAll, WritesAny     bool
	ReadsParts, WritesParts uint8
	Discards, Splits        bool
	PerEvent, AppendOnly    bool
	Unmatched               []string
	Key                     []string
	TableInKey              bool
	Topic                   *string
	Removes, Keeps          []string
	Renames                 [][2]string
}

// Header is the record "header". A nil Value is absent.
type Header struct {
	Name  string
	Value []byte
}

// Form tells the cases of an option<payload> apart.
type Form uint8

// After Absent, these are in the order of the variant's cases.
const (
	Absent Form = iota
	JSON
	Bytes
	Null
)

// Payload is an option<payload>.
type Payload struct {
	Form    Form
	Content string
}

// Parts is what an event and a patch share. A nil field is absent.
type Parts struct {
	Key, Body Payload
	Topic     *string
	Partition *uint32
	Headers   []Header
}

// Event is the record "event".
type Event struct {
	Operation               uint8
	TimestampMicros         int64
	Data, OldData, Metadata string
	Parts
}

// Patch is the record "patch".
type Patch struct {
	Data, OldData string
	Remove        []string
	Parts
}

// Verdict is a case of the variant "outcome".
type Verdict uint8

// These are in the order of the variant's cases.
const (
	Keep Verdict = iota
	Discard
	Edit
	Split
	Fail
)

// Outcome is the variant "outcome". An Edit has one patch.
type Outcome struct {
	Verdict Verdict
	Patches []Patch
	Failure string
}
