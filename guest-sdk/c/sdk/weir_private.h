// What the SDK's files share. A transform includes only weir.h.
#ifndef WEIR_PRIVATE_H
#define WEIR_PRIVATE_H

#include "weir.h"
#include "weir_wit.h"

#define LITERAL(text) ((weir_str){"" text, sizeof(text) - 1})

// ---- weir_memory.c

// Memory that is given back all at once.
typedef struct {
    struct weir_block *newest;
    size_t used;
} weir_arena;

// Holds what crosses to or from the host in one call.
extern weir_arena weir_call_arena;
// Serves weir_alloc: the binding's arena during `bind`, and the event's during `apply`.
extern weir_arena *weir_current_arena;

void *weir_take(weir_arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
// Keeps the largest block for the next use.
void weir_reset(weir_arena *arena);
void weir_free(weir_arena *arena);
weir_str weir_copy_to(weir_arena *arena, weir_str text);
weir_str weir_copy(weir_str text);
// Gives the array room for one more item, in the current arena. It must have been grown only by this function.
void *weir_grow(const void *items, size_t count, size_t size) __attribute__((returns_nonnull));
// A copy that weir_grow can go on with.
void *weir_clone(const void *items, size_t count, size_t size) __attribute__((returns_nonnull));

// Text that grows in the current arena.
typedef struct {
    char *bytes;
    size_t length, capacity;
} weir_buffer;

void weir_append(weir_buffer *buffer, weir_str text);
weir_str weir_finish(weir_buffer *buffer);

// ---- weir_text.c

bool weir_same(weir_str first, weir_str second);
// Fails unless the text is UTF-8. The host would trap on it, and take the whole batch.
bool weir_check_text(const char *what, weir_str text);
bool weir_has_name(weir_columns names, weir_str name);
void weir_add_name(weir_columns *names, weir_str name);
// Puts the column before the message of the failure.
void weir_blame(weir_str column);
// Gives the failure's message as UTF-8 in the call's arena, and forgets the failure.
weir_str weir_take_failure(void);

// ---- weir_json.c

// As weir_next, but `name` is as it was written, with its quotes.
bool weir_next_raw(weir_cursor *cursor);
// The text of a JSON string. It is a view of the string if it has no escape, and so not followed by a NUL.
weir_str weir_unquote(weir_str quoted);
void weir_append_quoted(weir_buffer *buffer, weir_str text);
// Starts a member or item, with a comma unless it is the first.
void weir_append_separator(weir_buffer *buffer);
// Fails if the value is absent.
bool weir_check_present(weir_value value);

// ---- weir_syntax.c

bool weir_is_number(weir_str text);

// ---- weir_value.c

// As weir_as_int, but does not fail the event.
bool weir_read_int(weir_value value, int64_t *number);

// ---- weir_names.c

// Says what is wrong with a [TABLE:]COLUMN name, without quoting it, or gives NULL.
const char *weir_name_fault(weir_str name);
// The name must have no fault.
bool weir_name_matches(weir_str name, weir_str table, weir_str column);

// ---- weir_settings.c

weir_value weir_schema(const weir_setting *settings);
// Checks the settings, and fills in the defaults.
weir_value weir_read_settings(const weir_setting *settings, weir_str config);

// ---- weir_plan.c

struct weir_plan {
    weir_table table;
    // For each of the table's columns, whether it is in `declared.reads`.
    bool *is_read;
    wit_plan declared;
};

// Copies the table to the current arena.
void weir_start_plan(weir_plan *plan, const wit_table *table);
void weir_check_plan(const weir_plan *plan);
// Whether the table has this column, but the host does not hand it over.
bool weir_is_unread(const weir_plan *plan, weir_str column);
// Whether the table or the plan has this column. Another name may have been made from a row's values.
bool weir_is_known(const weir_plan *plan, weir_str column);

// ---- weir_event.c

// A column of one image. Its edit is empty unless it differs from the original.
typedef struct {
    weir_str name, original, edit;
} weir_cell;

// One of an event's two rows, which is taken apart when it is first needed.
typedef struct {
    weir_value json;
    bool is_open;
    weir_cell *cells;
    size_t count;
    // Columns are mostly asked for in the row's order, so a search starts after the last one found.
    size_t next;
} weir_image;

struct weir_event {
    const weir_plan *plan;
    const wit_event *input;
    weir_image data, old;
    // All changes but those to the images' values.
    wit_patch patch;
    bool discarded;
    // Not NULL once the event is split.
    weir_event **pieces;
    size_t piece_count;
};

weir_value weir_value_in(wit_maybe_text json);
void weir_check_unsplit(const weir_event *event);

// ---- weir_outcome.c

// All that the outcome points to is in the call's arena.
void weir_write_outcome(const weir_event *event, wit_outcome *outcome);

// ---- weir_step.c: the interface `step`. Results are in the call's arena.

typedef struct {
    weir_arena arena;
    const weir_transform *transform;
    weir_plan plan;
    const void *state;
} weir_binding;

weir_str weir_step_describe(void);
// NULL if the bind fails.
weir_binding *weir_step_bind(const wit_bind *parameters, weir_str *failure);
const wit_outcome *weir_step_apply(const weir_binding *binding, const wit_event *events, size_t count);
void weir_step_release(weir_binding *binding);

#endif
