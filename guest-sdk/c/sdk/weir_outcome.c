// Turns what a transform did to an event into its outcome, and moves that out of the event's arena.
#include "weir_private.h"

static void keep(weir_str *text) { *text = weir_copy_to(&weir_call_arena, *text); }

// The object of the columns that were set.
static wit_maybe_text edits_of(const weir_image *image, weir_columns removed) {
    weir_buffer out = {0};
    for (size_t index = 0; index < image->count; index++) {
        const weir_cell *cell = &image->cells[index];
        if (!cell->edit.length || weir_has_name(removed, cell->name)) continue;
        weir_append(&out, out.length ? LITERAL(",") : LITERAL("{"));
        weir_append_quoted(&out, cell->name);
        weir_append(&out, LITERAL(":"));
        weir_append(&out, cell->edit);
    }
    if (!out.length) return (wit_maybe_text){0};
    weir_append(&out, LITERAL("}"));
    return (wit_maybe_text){true, weir_copy_to(&weir_call_arena, weir_finish(&out))};
}

static void keep_names(weir_columns *columns) {
    weir_str *names = weir_take(&weir_call_arena, columns->count, sizeof *names);
    for (size_t index = 0; index < columns->count; index++) {
        names[index] = weir_copy_to(&weir_call_arena, columns->names[index]);
    }
    columns->names = names;
}

static void keep_headers(wit_headers *headers) {
    wit_header *items = weir_take(&weir_call_arena, headers->count, sizeof *items);
    for (size_t index = 0; index < headers->count; index++) {
        items[index] = headers->items[index];
        keep(&items[index].name);
        if (items[index].value.some) keep(&items[index].value.value);
    }
    headers->items = items;
}

static void write_patch(const weir_event *event, wit_patch *patch) {
    *patch = event->patch;
    patch->data = edits_of(&event->data, patch->remove.value);
    patch->old_data = edits_of(&event->old, patch->remove.value);
    if (patch->remove.some) keep_names(&patch->remove.value);
    if (patch->key.some) keep(&patch->key.value.content);
    if (patch->topic.some) keep(&patch->topic.value);
    if (patch->headers.some) keep_headers(&patch->headers.value);
    if (patch->body.some) keep(&patch->body.value.content);
}

// Writes a patch for each event that is left, unless `patches` is NULL, and returns the new count.
static size_t collect(const weir_event *event, wit_patch *patches, size_t count) {
    if (event->discarded) return count;
    if (!event->pieces) {
        if (patches) write_patch(event, &patches[count]);
        return count + 1;
    }
    for (size_t index = 0; index < event->piece_count; index++) count = collect(event->pieces[index], patches, count);
    return count;
}

static bool changes_something(const wit_patch *patch) {
    return patch->data.some || patch->old_data.some || patch->remove.some || patch->key.some || patch->topic.some ||
           patch->partition.some || patch->headers.some || patch->body.some;
}

void weir_write_outcome(const weir_event *event, wit_outcome *outcome) {
    size_t count = collect(event, NULL, 0);
    if (weir_failed()) {
        outcome->verdict = WIT_FAIL;
        outcome->failure = weir_take_failure();
    } else if (!count) {
        outcome->verdict = WIT_DISCARD;
    } else if (event->pieces) {
        wit_patch *patches = weir_take(&weir_call_arena, count, sizeof *patches);
        outcome->verdict = WIT_SPLIT;
        outcome->split.items = patches;
        outcome->split.count = collect(event, patches, 0);
    } else {
        write_patch(event, &outcome->edit);
        outcome->verdict = changes_something(&outcome->edit) ? WIT_EDIT : WIT_KEEP;
    }
}
