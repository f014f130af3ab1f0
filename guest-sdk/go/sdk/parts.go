package weir

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"

	"weir/internal/wit"
)

// Header is a header of a message. A nil Value is null, which differs from an empty one.
type Header struct {
	Name  string
	Value []byte
}

// Payload is a message's key or body: JSON, bytes or null. The zero Payload is absent.
type Payload struct{ payload wit.Payload }

// Exists reports whether the event has this part and the plan reads it.
func (p Payload) Exists() bool { return p.payload.Form != wit.Absent }

// IsNull reports whether this is a null key or a tombstone.
func (p Payload) IsNull() bool { return p.payload.Form == wit.Null }

// Value gives the content if it is JSON, and an absent value otherwise.
func (p Payload) Value() Value {
	if p.payload.Form != wit.JSON {
		return Value{}
	}
	return Value{p.payload.Content}
}

// Bytes gives the bytes or the JSON text, and nil if the payload is null or absent.
func (p Payload) Bytes() []byte {
	if !p.Exists() || p.IsNull() {
		return nil
	}
	return []byte(p.payload.Content)
}

// Key gives the message's key.
func (e *Event) Key() Payload { return Payload{e.input.Key} }

// Body gives the message's value, where it is not a row.
func (e *Event) Body() Payload { return Payload{e.input.Body} }

// Topic gives the topic as earlier steps left it. It fails the event if the plan does not read the topic.
func (e *Event) Topic() string {
	if e.input.Topic == nil {
		e.fail(errors.New("the plan does not read the topic; call Plan.ReadParts(weir.Topic)"))
		return ""
	}
	return *e.input.Topic
}

// Partition gives the partition, and whether one was chosen.
func (e *Event) Partition() (int, bool) {
	if e.input.Partition == nil {
		return 0, false
	}
	return int(*e.input.Partition), true
}

// Headers gives a copy of the headers that earlier steps set.
func (e *Event) Headers() []Header {
	headers := make([]Header, len(e.input.Headers))
	for index, header := range e.input.Headers {
		headers[index] = Header{header.Name, bytes.Clone(header.Value)}
	}
	return headers
}

// Metadata gives an object with the source position, the transaction and the like.
func (e *Event) Metadata() Value { return Value{e.input.Metadata} }

// SetKey replaces the message's key. It takes what SetBody does.
func (e *Event) SetKey(key any) { e.parts.Key = e.payload("key", key) }

// SetBody sends this in place of the envelope. A []byte or a [Payload] goes as it is, and anything else as [ValueOf]
// encodes it. Nil and a null [Value] make a tombstone.
func (e *Event) SetBody(body any) { e.parts.Body = e.payload("body", body) }

func (e *Event) payload(part string, content any) wit.Payload {
	e.checkUnsplit()
	switch content := content.(type) {
	case []byte:
		if content == nil {
			return wit.Payload{Form: wit.Null}
		}
		return wit.Payload{Form: wit.Bytes, Content: string(content)}
	case Payload:
		if !content.Exists() {
			e.fail(fmt.Errorf("the %s: an absent payload cannot be written; test it with Exists first", part))
		}
		return content.payload
	}
	value, err := ValueOf(content)
	if err != nil {
		e.fail(fmt.Errorf("the %s: %w", part, err))
	}
	if value.IsNull() {
		return wit.Payload{Form: wit.Null}
	}
	return wit.Payload{Form: wit.JSON, Content: value.json}
}

// SetTopic sends the event to this topic.
func (e *Event) SetTopic(topic string) {
	e.checkUnsplit()
	e.fail(checkText("the topic", topic))
	e.parts.Topic = &topic
}

// SetPartition sends the event to this partition.
func (e *Event) SetPartition(partition int) {
	e.checkUnsplit()
	if partition < 0 || partition > math.MaxInt32 {
		e.fail(fmt.Errorf("the partition must be from 0 to %d", math.MaxInt32))
	}
	number := uint32(partition)
	e.parts.Partition = &number
}

// AddHeader appends a header to those of earlier steps. A plan that does not read the headers replaces those.
func (e *Event) AddHeader(name string, value []byte) {
	e.checkUnsplit()
	e.fail(checkText("a header's name", name))
	if e.parts.Headers == nil {
		e.parts.Headers = e.input.Headers
	}
	// The pieces of a split event share the array.
	e.parts.Headers = append(slices.Clip(e.parts.Headers), wit.Header{Name: name, Value: bytes.Clone(value)})
}

// SetHeaders replaces all headers that steps have set.
func (e *Event) SetHeaders(headers ...Header) {
	e.checkUnsplit()
	e.parts.Headers = []wit.Header{}
	for _, header := range headers {
		e.AddHeader(header.Name, header.Value)
	}
}
