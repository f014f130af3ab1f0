package main

import (
	"unicode/utf8"

	"weir"
)

type settings struct {
	Columns []weir.ColumnName `json:"columns" doc:"The columns to shorten"`
}

func init() {
	weir.Bind("my-transform", "Keeps the first character of each named column", bind)
}

// bind runs once for each table: it declares what will happen, and returns the function for each event.
func bind(settings settings, plan *weir.Plan) (weir.Apply, error) {
	columns := plan.Change(weir.Effect{Kind: "text", Hides: true}, settings.Columns...)
	// Change covers the row and its before image, and skips null and absent values.
	return func(event *weir.Event) error { return event.Change(columns, initial) }, nil
}

func initial(value weir.Value) (any, error) {
	text, err := value.Text()
	if err != nil {
		return nil, err
	}
	_, size := utf8.DecodeRuneInString(text)
	return text[:size] + "***", nil
}

// Go needs a main function, but Weir never calls it.
func main() {}
