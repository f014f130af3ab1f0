// An event's columns, as a transform reads and changes them.
#include "weir_private.h"

weir_operation weir_operation_of(const weir_event *event) { return (weir_operation)event->input->operation; }

const char *weir_operation_name(weir_operation operation) {
    static const char *const names[] = {"insert", "update", "delete", "read", "truncate"};
    return (size_t)operation <= WEIR_TRUNCATE ? names[operation] : "unknown";
}

int64_t weir_timestamp_micros(const weir_event *event) { return event->input->timestamp_micros; }

weir_value weir_value_in(wit_maybe_text json) { return json.some ? (weir_value){json.value} : WEIR_NO_VALUE; }

weir_value weir_data(const weir_event *event) { return event->data.json; }

weir_value weir_old_data(const weir_event *event) { return event->old.json; }

static bool is_about_old(const weir_event *event) {
    return event->input->operation == WEIR_DELETE && event->input->old_data.some;
}

weir_value weir_row(const weir_event *event) { return is_about_old(event) ? event->old.json : event->data.json; }

static weir_cell *add_cell(weir_image *image, weir_str name, weir_str original) {
    image->cells = weir_grow(image->cells, image->count, sizeof *image->cells);
    image->cells[image->count] = (weir_cell){.name = name, .original = original};
    return &image->cells[image->count++];
}

// NULL if the image has no such column.
static weir_cell *find_cell(weir_image *image, weir_str name) {
    if (!image->is_open && image->json.private_json.length) {
        for (weir_cursor at = weir_enter(image->json); weir_next_raw(&at);) {
            add_cell(image, weir_unquote(at.name), at.value.private_json);
        }
    }
    image->is_open = true;
    for (size_t tried = 0; tried < image->count; tried++) {
        if (image->next >= image->count) image->next = 0;
        weir_cell *cell = &image->cells[image->next++];
        if (weir_same(cell->name, name)) return cell;
    }
    return NULL;
}

static void edit_cell(weir_cell *cell, weir_value value) {
    cell->edit = weir_same(value.private_json, cell->original) ? WEIR_NO_BYTES : value.private_json;
}

weir_value weir_get(weir_event *event, const char *column) {
    const weir_cell *cell = find_cell(is_about_old(event) ? &event->old : &event->data, weir_cstr(column));
    return cell ? (weir_value){cell->original} : WEIR_NO_VALUE;
}

void weir_check_unsplit(const weir_event *event) {
    // Going on would lose the change, which could be a mask.
    if (event->pieces) weir_fail("the transform changed an event after splitting it");
}

typedef struct {
    weir_changer *function;
    const void *context;
    bool with_nulls;
} change;

// Returns whether the image has the column.
static bool change_in(const weir_plan *plan, weir_image *image, weir_str column, change how) {
    const weir_cell *cell = find_cell(image, column);
    if (!cell || weir_failed()) return cell != NULL;
    weir_value value = {cell->edit.length ? cell->edit : cell->original};
    if (!how.with_nulls && weir_shape_of(value) == WEIR_NULL) return true;
    // The function may set other columns, which moves the cells.
    size_t index = (size_t)(cell - image->cells);
    value = how.function(value, how.context);
    if (weir_check_present(value)) edit_cell(&image->cells[index], value);
    if (weir_failed() && weir_is_known(plan, column)) weir_blame(column);
    return true;
}

static void change_all(weir_event *event, const weir_columns *columns, change how) {
    weir_check_unsplit(event);
    for (size_t index = 0; index < columns->count; index++) {
        weir_str column = columns->names[index];
        bool in_data = change_in(event->plan, &event->data, column, how);
        bool in_old = change_in(event->plan, &event->old, column, how);
        if (!in_data && !in_old && weir_is_unread(event->plan, column)) {
            weir_fail("the plan does not read column %s; name it in weir_plan_change", weir_copy(column).bytes);
        }
    }
}

void weir_change(weir_event *event, const weir_columns *columns, weir_changer *function, const void *context) {
    change_all(event, columns, (change){function, context, false});
}

void weir_change_column(weir_event *event, const char *column, weir_changer *function, const void *context) {
    weir_str name = weir_cstr(column);
    weir_change(event, &(weir_columns){&name, 1}, function, context);
}

void weir_change_with_nulls(weir_event *event, const weir_columns *columns, weir_changer *function,
                            const void *context) {
    change_all(event, columns, (change){function, context, true});
}

static void set_in(weir_image *image, weir_str column, weir_value value) {
    weir_cell *cell = find_cell(image, column);
    edit_cell(cell ? cell : add_cell(image, weir_copy(column), WEIR_NO_BYTES), value);
}

void weir_set(weir_event *event, const char *column, weir_value value) {
    weir_check_unsplit(event);
    weir_str name = weir_cstr(column);
    weir_operation operation = weir_operation_of(event);
    if (!weir_check_text("a column's name", name) || !weir_check_present(value) || operation == WEIR_TRUNCATE) return;
    set_in(&event->data, name, value);
    // A before image may exist although it has no column that the plan reads.
    if (operation == WEIR_UPDATE || operation == WEIR_DELETE || event->input->old_data.some) {
        set_in(&event->old, name, value);
    }
}

void weir_remove(weir_event *event, const char *column) {
    weir_check_unsplit(event);
    event->patch.remove.some = true;
    weir_add_name(&event->patch.remove.value, weir_cstr(column));
}

void weir_discard(weir_event *event) { event->discarded = true; }

static weir_event *new_piece(const weir_event *event) {
    weir_event *piece = weir_alloc(sizeof *piece);
    *piece = *event;
    piece->data.cells = weir_clone(event->data.cells, event->data.count, sizeof(weir_cell));
    piece->old.cells = weir_clone(event->old.cells, event->old.count, sizeof(weir_cell));
    weir_columns *removed = &piece->patch.remove.value;
    removed->names = weir_clone(removed->names, removed->count, sizeof(weir_str));
    wit_headers *headers = &piece->patch.headers.value;
    headers->items = weir_clone(headers->items, headers->count, sizeof(wit_header));
    return piece;
}

weir_event *const *weir_split(weir_event *event, size_t count) {
    weir_check_unsplit(event);
    weir_event **pieces = weir_take(weir_current_arena, count, sizeof(weir_event *));
    for (size_t index = 0; index < count; index++) pieces[index] = new_piece(event);
    event->pieces = pieces;
    event->piece_count = count;
    return pieces;
}
