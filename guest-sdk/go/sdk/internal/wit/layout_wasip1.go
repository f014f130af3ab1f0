package wit

// The canonical ABI's form of each type. Go lays these structs out by the same rules, since none holds a pointer.

import "unsafe"

type list[T any] struct{ address, length uint32 }

type text = list[byte]

type option[T any] struct {
	some  bool
	value T
}

type flatColumn struct {
	name, kind text
	nullable   bool
}

// flatBind is the parameters of bind, which are too many to be passed directly.
type flatBind struct {
	name, config, table text
	columns             list[flatColumn]
	key                 list[text]
	complete            bool
	topic               option[text]
	_                   option[text]
}

// flatBound is a result<transform, string>. A handle lies where the text's address would.
type flatBound struct {
	failed bool
	value  text
}

type flatWrite struct {
	column               flatColumn
	keepsDistinct, hides bool
	paths                list[text]
}

type flatPlan struct {
	reads                   option[list[text]]
	writes                  option[list[flatWrite]]
	readsParts, writesParts uint8
	discards, splits        bool
	perEvent, appendOnly    bool
	unmatched               list[text]
	key                     option[list[text]]
	tableInKey              bool
	topic                   option[text]
	removes                 list[text]
	keeps                   option[list[text]]
	renames                 list[[2]text]
	extra                   option[text]
}

type flatHeader struct {
	name  text
	value option[text]
}

type flatPayload struct {
	form    Form
	content text
}

type flatEvent struct {
	operation       uint8
	timestampMicros int64
	data, oldData   option[text]
	key             option[flatPayload]
	topic           option[text]
	partition       option[uint32]
	headers         option[list[flatHeader]]
	metadata        option[text]
	body            option[flatPayload]
	_               option[text]
}

type flatPatch struct {
	data, oldData option[text]
	remove        option[list[text]]
	key           option[flatPayload]
	topic         option[text]
	partition     option[uint32]
	headers       option[list[flatHeader]]
	body          option[flatPayload]
	extra         option[text]
}

// flatOutcome has room for its largest case. The list of a split and the text of a failure start where patch does.
type flatOutcome struct {
	verdict Verdict
	patch   flatPatch
}

// view is valid only during the call.
func (l list[T]) view() []T {
	return unsafe.Slice((*T)(unsafe.Add(nil, uintptr(l.address))), l.length)
}

func newList[T any](length int) list[T] {
	var item T
	return list[T]{uint32(uintptr(allocate(uintptr(length) * unsafe.Sizeof(item)))), uint32(length)}
}

func lowerList[T, Flat any](items []T, lower func(T) Flat) list[Flat] {
	flat := newList[Flat](len(items))
	view := flat.view()
	for index, item := range items {
		view[index] = lower(item)
	}
	return flat
}

func liftList[T, Flat any](flat list[Flat], lift func(Flat) T) []T {
	items := make([]T, flat.length)
	for index, item := range flat.view() {
		items[index] = lift(item)
	}
	return items
}

func lowerText(content string) text {
	flat := newList[byte](len(content))
	copy(flat.view(), content)
	return flat
}

// liftText copies, because a transform may keep a string beyond the call.
func liftText(flat text) string { return string(flat.view()) }

func some[T any](value T) option[T] { return option[T]{true, value} }
