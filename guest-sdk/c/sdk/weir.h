// The SDK for transforms in C. List yours with WEIR_TRANSFORMS, at the end of this file.
//
// Memory: nothing is freed by hand. What the SDK returns during `bind` lasts as long as the table is bound, and what it
// returns during `apply` lasts until that call returns. It copies all text that it is given.
//
// Failure: there are no error codes to forget. A call that goes wrong fails the current event or bind, and returns an
// empty or zero result that is safe to go on with. The first failure is the one reported.
//
// Weir runs several instances, splits batches freely and replays events, so a result must depend on its event alone.
#ifndef WEIR_H
#define WEIR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// ---- Text and memory

// Bytes with a length. Those that the SDK returns are followed by a NUL, but may hold one too.
typedef struct {
    const char *bytes;
    size_t length;
} weir_str;

// A view of a C string.
weir_str weir_cstr(const char *text);
bool weir_equals(weir_str text, const char *other);
weir_str weir_concat(weir_str first, weir_str second);
// The first `count` code points of UTF-8 text.
weir_str weir_prefix(weir_str text, size_t count);
weir_str weir_format(const char *format, ...) __attribute__((format(printf, 1, 2)));
// Zeroed memory. Never NULL: running out traps.
void *weir_alloc(size_t size) __attribute__((returns_nonnull));

// ---- Values

// A JSON value, kept as the text that it came in, so that no digit is lost. Only the SDK may fill one in.
typedef struct {
    weir_str private_json;
} weir_value;

// The value of a column or member that is not there, which differs from null.
#define WEIR_NO_VALUE ((weir_value){{NULL, 0}})

// Fails the current event or bind, and returns WEIR_NO_VALUE. Keep a row's values out of the message.
weir_value weir_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
bool weir_failed(void);

typedef enum { WEIR_ABSENT, WEIR_NULL, WEIR_BOOLEAN, WEIR_NUMBER, WEIR_STRING, WEIR_ARRAY, WEIR_OBJECT } weir_shape;

weir_shape weir_shape_of(weir_value value);
// Whether the value is a string with this text.
bool weir_is_text(weir_value value, const char *text);

// Each of these fails on a value of another type. A number is also read from a string, which is how wide ones come.
weir_str weir_as_text(weir_value value);
bool weir_as_bool(weir_value value);
int64_t weir_as_int(weir_value value);
uint64_t weir_as_uint(weir_value value);
double weir_as_double(weir_value value);
// The JSON text, which is empty for an absent value.
weir_str weir_as_json(weir_value value);

weir_value weir_null(void);
weir_value weir_bool(bool value);
// Fails on text that is not UTF-8.
weir_value weir_text(weir_str text);
// Beyond ±(2^53 - 1) these give a string, as Weir's sources do. For a number of any size, use weir_parse.
weir_value weir_int(int64_t value);
weir_value weir_uint(uint64_t value);
// NaN and the infinities give a string.
weir_value weir_double(double value);
// Fails on text that is not JSON, or that nests more than 128 levels deep.
weir_value weir_parse(weir_str json);
weir_value weir_array(const weir_value *items, size_t count);
// An empty object.
weir_value weir_object(void);

// Absent if there is no such member, or if this is no object.
weir_value weir_member(weir_value object, const char *name);
// The object with one member replaced, or added at its end. The others keep their text and order.
weir_value weir_with(weir_value object, const char *name, weir_value member);
weir_value weir_without(weir_value object, const char *name);
// The number of an object's members or an array's items. Fails on another value.
size_t weir_count(weir_value container);

// for (weir_cursor at = weir_enter(value); weir_next(&at);) { ... }
typedef struct {
    // Empty for an array's item.
    weir_str name;
    weir_value value;
    const char *private_rest;
    bool private_is_object;
} weir_cursor;

// Fails on a value that is neither object nor array.
weir_cursor weir_enter(weir_value container);
bool weir_next(weir_cursor *cursor);

// ---- The plan: what a transform will do to the events of one table. The host holds it to this.

typedef struct weir_plan weir_plan;

typedef struct {
    // The kind is a name such as "text", "int64" or "decimal(12,2)".
    weir_str name, kind;
    bool nullable;
} weir_column;

// The exact names of columns.
typedef struct {
    const weir_str *names;
    size_t count;
} weir_columns;

// A table as earlier steps left it, with the columns that this step was granted.
typedef struct {
    weir_str name;
    const weir_column *columns;
    size_t column_count;
    weir_columns key;
    // False if other events of this table may have other columns. Those are bound anew.
    bool complete;
    // Empty unless all events have the same topic and the step may see it.
    weir_str topic;
} weir_table;

// What a write does to a column, beyond giving it new values.
typedef struct {
    // The kind of the new values. If NULL, a column keeps its kind, and a new one has "any".
    const char *kind;
    // The new values may be null.
    bool nullable;
    // The source value cannot be read from the result.
    bool hides;
    // Different values give different results. Only such a write may touch a key column.
    bool keeps_distinct;
} weir_effect;

// An event's parts besides its columns. Join them with |.
enum { WEIR_KEY = 1, WEIR_TOPIC = 2, WEIR_PARTITION = 4, WEIR_HEADERS = 8, WEIR_METADATA = 16, WEIR_BODY = 32 };

const weir_table *weir_plan_table(const weir_plan *plan);

// `names` is a string or an array of them, as a setting gives it: [TABLE:]COLUMN, with * in either part and a backslash
// to escape. The result is the columns that match, in the table's order. The host hears of a name that matches none.
const weir_columns *weir_plan_find(weir_plan *plan, weir_value names);
// Also asks for their values.
const weir_columns *weir_plan_read(weir_plan *plan, weir_value names);
// Also declares that they are written, for weir_change.
const weir_columns *weir_plan_change(weir_plan *plan, weir_value names, weir_effect effect);
// Has the host remove them, after the transform has seen the event.
void weir_plan_remove(weir_plan *plan, weir_value names);

// Asks for the values of the column with exactly this name.
void weir_plan_read_column(weir_plan *plan, const char *column);
void weir_plan_read_all(weir_plan *plan);
// Declares that the column with exactly this name is added, overwritten, or removed from some events.
void weir_plan_write(weir_plan *plan, const char *column, weir_effect effect);
// Allows any granted or new column to be set or removed. Later steps then know no full schema.
void weir_plan_write_any(weir_plan *plan);
void weir_plan_read_parts(weir_plan *plan, unsigned parts);
void weir_plan_write_parts(weir_plan *plan, unsigned parts);
// Promises that only inserts and snapshot rows get past this step.
void weir_plan_append_only(weir_plan *plan);
// Says that the plan is all there is to do for this table, so that `apply` is never called.
void weir_plan_skip_apply(weir_plan *plan);

// The host does these itself, for the whole table.
void weir_plan_keep_only(weir_plan *plan, const weir_columns *columns);
void weir_plan_rename(weir_plan *plan, const char *from, const char *to);
void weir_plan_set_key(weir_plan *plan, const weir_columns *columns);
// Puts __table first in the key, so that tables can share a topic.
void weir_plan_table_in_key(weir_plan *plan);
void weir_plan_set_topic(weir_plan *plan, weir_str topic);

// ---- Events
//
// Reading gives the event as it came in, and only the columns and parts that the plan reads.

typedef struct weir_event weir_event;

// WEIR_READ is a row of a snapshot. WEIR_TRUNCATE has no row.
typedef enum { WEIR_INSERT, WEIR_UPDATE, WEIR_DELETE, WEIR_READ, WEIR_TRUNCATE } weir_operation;

weir_operation weir_operation_of(const weir_event *event);
// In lower case, such as "insert".
const char *weir_operation_name(weir_operation operation);
// The commit time, in microseconds since 1970 in UTC.
int64_t weir_timestamp_micros(const weir_event *event);

// The row after the change, and the before image. Each is absent if it has none of the columns that the plan reads.
weir_value weir_data(const weir_event *event);
weir_value weir_old_data(const weir_event *event);
// For a delete the before image if there is one, otherwise weir_data.
weir_value weir_row(const weir_event *event);
// A column of weir_row. One that the source did not capture is absent.
weir_value weir_get(weir_event *event, const char *column);

typedef weir_value weir_changer(weir_value value, const void *context);

// Replaces each column's value, in both images, with what `function` returns. Null stays null, and absent stays absent.
// A value that has been set or changed is handed over as it was left.
void weir_change(weir_event *event, const weir_columns *columns, weir_changer *function, const void *context);
void weir_change_column(weir_event *event, const char *column, weir_changer *function, const void *context);
// As weir_change, but nulls are handed over too.
void weir_change_with_nulls(weir_event *event, const weir_columns *columns, weir_changer *function,
                            const void *context);
// Sets a column in both images. An event without a before image does not gain one, nor a truncate a row.
void weir_set(weir_event *event, const char *column, weir_value value);
// Takes a column out of both images, even if it is also set.
void weir_remove(weir_event *event, const char *column);

// Sends nothing for this event.
void weir_discard(weir_event *event);
// Gives `count` events that are sent in place of this one. Each starts with the changes made so far, and may be
// changed, split or discarded. This event must not be changed again. If no event is left, that counts as a discard.
weir_event *const *weir_split(weir_event *event, size_t count);

// A message's key or body. `value` is absent for bytes, and null for a null key or a tombstone.
// `bytes` is the bytes or the JSON text. A part that the event does not have is all zero.
typedef struct {
    weir_value value;
    weir_str bytes;
} weir_payload;

// A value whose `bytes` is NULL is null, which differs from an empty one.
typedef struct {
    weir_str name, value;
} weir_header;

#define WEIR_NO_BYTES ((weir_str){NULL, 0})

weir_payload weir_key(const weir_event *event);
// The message's value, where it is not a row.
weir_payload weir_body(const weir_event *event);
// Fails if the plan does not read the topic.
weir_str weir_topic(const weir_event *event);
// -1 unless one was chosen.
int32_t weir_partition(const weir_event *event);
// The headers that earlier steps set.
const weir_header *weir_headers(const weir_event *event, size_t *count);
// An object with the source position, the transaction and the like.
weir_value weir_metadata(const weir_event *event);

void weir_set_key(weir_event *event, weir_value key);
void weir_set_key_bytes(weir_event *event, weir_str key);
// Sends this in place of the envelope. Null makes a tombstone.
void weir_set_body(weir_event *event, weir_value body);
void weir_set_body_bytes(weir_event *event, weir_str body);
void weir_set_topic(weir_event *event, weir_str topic);
void weir_set_partition(weir_event *event, int64_t partition);
// Appends to the headers of earlier steps. A plan that does not read the headers replaces those.
void weir_add_header(weir_event *event, const char *name, weir_str value);
// Drops all headers that steps have set.
void weir_clear_headers(weir_event *event);

// ---- Transforms

typedef enum {
    WEIR_SETTING_TEXT,
    WEIR_SETTING_COLUMN,
    WEIR_SETTING_INTEGER,
    WEIR_SETTING_NUMBER,
    WEIR_SETTING_BOOLEAN,
    // Any JSON, which the transform checks itself.
    WEIR_SETTING_ANY,
} weir_setting_type;

typedef struct {
    const char *name, *description;
    weir_setting_type type;
    // A list of that type.
    bool list;
    // A setting is required unless it is optional, and then absent if not given, or has a default in JSON.
    bool optional;
    const char *default_json;
} weir_setting;

typedef struct {
    const char *name, *description;
    // Ends with {0}. NULL if there are none.
    const weir_setting *settings;
    // Runs once for each table, with an object of checked settings. It fills in the plan, and returns what `apply` gets
    // as `state`. If NULL, `apply` is handed all granted columns and may write any, and `state` points to the settings'
    // weir_value.
    const void *(*bind)(weir_plan *plan, weir_value settings);
    void (*apply)(weir_event *event, const void *state);
    // These allow weir_discard and weir_split.
    bool discards, splits;
} weir_transform;

// Ends with {0}.
extern const weir_transform weir_transforms[];

// Lists the component's transforms. Use it once: WEIR_TRANSFORMS({.name = "a", .apply = a}, {.name = "b", ...});
#define WEIR_TRANSFORMS(...) const weir_transform weir_transforms[] = {__VA_ARGS__, {0}}

#endif
