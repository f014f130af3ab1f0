// An event's parts besides its columns.
#include "weir_private.h"

static weir_payload payload_in(wit_maybe_payload given) {
    if (!given.some) return (weir_payload){WEIR_NO_VALUE, WEIR_NO_BYTES};
    if (given.value.form == WIT_NULL) return (weir_payload){weir_null(), WEIR_NO_BYTES};
    weir_str content = weir_copy(given.value.content);
    return (weir_payload){given.value.form == WIT_JSON ? (weir_value){content} : WEIR_NO_VALUE, content};
}

weir_payload weir_key(const weir_event *event) { return payload_in(event->input->key); }

weir_payload weir_body(const weir_event *event) { return payload_in(event->input->body); }

weir_str weir_topic(const weir_event *event) {
    if (event->input->topic.some) return weir_copy(event->input->topic.value);
    weir_fail("the plan does not read the topic; call weir_plan_read_parts(plan, WEIR_TOPIC)");
    return LITERAL("");
}

int32_t weir_partition(const weir_event *event) {
    return event->input->partition.some ? (int32_t)event->input->partition.value : -1;
}

static wit_headers earlier_headers(const weir_event *event) {
    return event->input->headers.some ? event->input->headers.value : (wit_headers){NULL, 0};
}

const weir_header *weir_headers(const weir_event *event, size_t *count) {
    wit_headers given = earlier_headers(event);
    weir_header *headers = weir_take(weir_current_arena, given.count, sizeof *headers);
    for (size_t index = 0; index < given.count; index++) {
        const wit_header *header = &given.items[index];
        headers[index].name = weir_copy(header->name);
        headers[index].value = header->value.some ? weir_copy(header->value.value) : WEIR_NO_BYTES;
    }
    *count = given.count;
    return headers;
}

weir_value weir_metadata(const weir_event *event) { return weir_value_in(event->input->metadata); }

static wit_maybe_payload from_value(const weir_event *event, weir_value value) {
    weir_check_unsplit(event);
    weir_check_present(value);
    return (wit_maybe_payload){true, {weir_shape_of(value) == WEIR_NULL ? WIT_NULL : WIT_JSON, value.private_json}};
}

static wit_maybe_payload from_bytes(const weir_event *event, weir_str bytes) {
    weir_check_unsplit(event);
    return (wit_maybe_payload){true, {bytes.bytes ? WIT_BYTES : WIT_NULL, weir_copy(bytes)}};
}

void weir_set_key(weir_event *event, weir_value key) { event->patch.key = from_value(event, key); }

void weir_set_key_bytes(weir_event *event, weir_str key) { event->patch.key = from_bytes(event, key); }

void weir_set_body(weir_event *event, weir_value body) { event->patch.body = from_value(event, body); }

void weir_set_body_bytes(weir_event *event, weir_str body) { event->patch.body = from_bytes(event, body); }

void weir_set_topic(weir_event *event, weir_str topic) {
    weir_check_unsplit(event);
    weir_check_text("the topic", topic);
    event->patch.topic = (wit_maybe_text){true, weir_copy(topic)};
}

void weir_set_partition(weir_event *event, int64_t partition) {
    weir_check_unsplit(event);
    if (partition < 0 || partition > INT32_MAX) weir_fail("the partition must be from 0 to %d", INT32_MAX);
    event->patch.partition = (wit_maybe_partition){true, (uint32_t)partition};
}

void weir_add_header(weir_event *event, const char *name, weir_str value) {
    weir_check_unsplit(event);
    weir_check_text("a header's name", weir_cstr(name));
    wit_headers headers = event->patch.headers.value;
    if (!event->patch.headers.some) {
        headers = earlier_headers(event);
        headers.items = weir_clone(headers.items, headers.count, sizeof(wit_header));
    }
    wit_header *items = weir_grow(headers.items, headers.count, sizeof *items);
    items[headers.count] = (wit_header){weir_copy(weir_cstr(name)), {value.bytes != NULL, weir_copy(value)}};
    event->patch.headers = (wit_maybe_headers){true, {items, headers.count + 1}};
}

void weir_clear_headers(weir_event *event) {
    weir_check_unsplit(event);
    event->patch.headers = (wit_maybe_headers){true, {NULL, 0}};
}
