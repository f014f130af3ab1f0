package wit

import (
	"strings"
	"unsafe"
)

var (
	bound     = map[uint32]*Transform{}
	lastBound uint32
)

//go:wasmimport [export]weir:transform/step@1.0.0 [resource-new]transform
func newHandle(id uint32) uint32

//go:wasmexport weir:transform/step@1.0.0#describe
func describe() unsafe.Pointer { return result(lowerText(Guest.Describe())) }

//go:wasmexport weir:transform/step@1.0.0#[static]transform.bind
func bind(parameters unsafe.Pointer) unsafe.Pointer {
	flat := (*flatBind)(parameters)
	transform, err := Guest.Bind(liftText(flat.name), liftText(flat.config), Table{
		Name:     liftText(flat.table),
		Columns:  liftList(flat.columns, liftColumn),
		Key:      liftList(flat.key, liftText),
		Complete: flat.complete,
		Topic:    liftOrEmpty(flat.topic),
	})
	if err != nil {
		return result(flatBound{true, lowerMessage(err.Error())})
	}
	lastBound++
	bound[lastBound] = transform
	return result(flatBound{false, text{address: newHandle(lastBound)}})
}

//go:wasmexport weir:transform/step@1.0.0#[dtor]transform
func release(id uint32) { delete(bound, id) }

//go:wasmexport weir:transform/step@1.0.0#[method]transform.plan
func plan(id uint32) unsafe.Pointer {
	p := &bound[id].Plan
	return result(flatPlan{
		reads:       option[list[text]]{!p.ReadsAll, lowerList(p.Reads, lowerText)},
		writes:      option[list[flatWrite]]{!p.WritesAny, lowerList(p.Writes, lowerWrite)},
		readsParts:  p.ReadsParts,
		writesParts: p.WritesParts,
		discards:    p.Discards,
		splits:      p.Splits,
		perEvent:    p.PerEvent,
		appendOnly:  p.AppendOnly,
		unmatched:   lowerList(p.Unmatched, lowerText),
		key:         lowerNames(p.Key),
		tableInKey:  p.TableInKey,
		topic:       lowerTopic(p.Topic),
		removes:     lowerList(p.Removes, lowerText),
		keeps:       lowerNames(p.Keeps),
		renames:     lowerList(p.Renames, lowerRename),
		extra:       option[text]{},
	})
}

//go:wasmexport weir:transform/step@1.0.0#[method]transform.apply
func apply(id, address, length uint32) unsafe.Pointer {
	transform, events := bound[id], list[flatEvent]{address, length}.view()
	outcomes := newList[flatOutcome](len(events))
	view := outcomes.view()
	for index := range events {
		lowerOutcome(transform.Apply(liftEvent(&events[index])), &view[index])
	}
	return result(outcomes)
}

func liftColumn(flat flatColumn) Column {
	return Column{liftText(flat.name), liftText(flat.kind), flat.nullable}
}

func liftEvent(flat *flatEvent) *Event {
	event := &Event{
		Operation:       flat.operation,
		TimestampMicros: flat.timestampMicros,
		Data:            liftOrEmpty(flat.data),
		OldData:         liftOrEmpty(flat.oldData),
		Metadata:        liftOrEmpty(flat.metadata),
		Parts:           Parts{Key: liftPayload(flat.key), Body: liftPayload(flat.body)},
	}
	if flat.topic.some {
		topic := liftText(flat.topic.value)
		event.Topic = &topic
	}
	if flat.partition.some {
		partition := flat.partition.value
		event.Partition = &partition
	}
	if flat.headers.some {
		event.Headers = liftList(flat.headers.value, liftHeader)
	}
	return event
}

func liftOrEmpty(flat option[text]) string {
	if !flat.some {
		return ""
	}
	return liftText(flat.value)
}

func liftPayload(flat option[flatPayload]) Payload {
	if !flat.some {
		return Payload{}
	}
	form := flat.value.form + JSON
	if form == Null {
		return Payload{Form: Null}
	}
	return Payload{form, liftText(flat.value.content)}
}

func liftHeader(flat flatHeader) Header {
	header := Header{Name: liftText(flat.name)}
	if flat.value.some {
		header.Value = append([]byte{}, flat.value.value.view()...)
	}
	return header
}

func lowerOutcome(outcome Outcome, flat *flatOutcome) {
	flat.verdict = outcome.Verdict
	switch outcome.Verdict {
	case Edit:
		flat.patch = lowerPatch(outcome.Patches[0])
	case Split:
		*(*list[flatPatch])(unsafe.Pointer(&flat.patch)) = lowerList(outcome.Patches, lowerPatch)
	case Fail:
		*(*text)(unsafe.Pointer(&flat.patch)) = lowerMessage(outcome.Failure)
	}
}

func lowerPatch(patch Patch) flatPatch {
	flat := flatPatch{
		data:    lowerJSON(patch.Data),
		oldData: lowerJSON(patch.OldData),
		remove:  lowerNames(patch.Remove),
		key:     lowerPayload(patch.Key),
		topic:   lowerTopic(patch.Topic),
		body:    lowerPayload(patch.Body),
		extra:   option[text]{},
	}
	if patch.Partition != nil {
		flat.partition = some(*patch.Partition)
	}
	if patch.Headers != nil {
		flat.headers = some(lowerList(patch.Headers, lowerHeader))
	}
	return flat
}

func lowerJSON(json string) option[text] {
	if json == "" {
		return option[text]{}
	}
	return some(lowerText(json))
}

func lowerNames(names []string) option[list[text]] {
	if names == nil {
		return option[list[text]]{}
	}
	return some(lowerList(names, lowerText))
}

func lowerTopic(topic *string) option[text] {
	if topic == nil {
		return option[text]{}
	}
	return some(lowerText(*topic))
}

func lowerPayload(payload Payload) option[flatPayload] {
	if payload.Form == Absent {
		return option[flatPayload]{}
	}
	return some(flatPayload{payload.Form - JSON, lowerText(payload.Content)})
}

func lowerHeader(header Header) flatHeader {
	return flatHeader{lowerText(header.Name), option[text]{header.Value != nil, lowerText(string(header.Value))}}
}

func lowerWrite(write Write) flatWrite {
	column := flatColumn{lowerText(write.Column.Name), lowerText(write.Column.Kind), write.Column.Nullable}
	return flatWrite{column: column, keepsDistinct: write.KeepsDistinct, hides: write.Hides, paths: newList[text](0)}
}

func lowerRename(pair [2]string) [2]text { return [2]text{lowerText(pair[0]), lowerText(pair[1])} }

// lowerMessage repairs the text, since the host traps on a string that is not UTF-8.
func lowerMessage(message string) text { return lowerText(strings.ToValidUTF8(message, "\uFFFD")) }
