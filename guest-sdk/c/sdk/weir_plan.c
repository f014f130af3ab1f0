// What a transform declares when it is bound. All of it is kept in the binding's arena.
#include "weir_private.h"

static weir_str checked_copy(weir_str text) {
    weir_check_text("a name in the plan", text);
    return weir_copy(text);
}

static weir_columns copy_names(const weir_columns *columns) {
    weir_str *names = weir_take(weir_current_arena, columns->count, sizeof *names);
    for (size_t index = 0; index < columns->count; index++) names[index] = checked_copy(columns->names[index]);
    return (weir_columns){names, columns->count};
}

void weir_start_plan(weir_plan *plan, const wit_table *table) {
    size_t count = table->columns.count;
    weir_column *columns = weir_take(weir_current_arena, count, sizeof *columns);
    for (size_t index = 0; index < count; index++) {
        const weir_column *column = &table->columns.items[index];
        columns[index] = (weir_column){weir_copy(column->name), weir_copy(column->kind), column->nullable};
    }
    weir_str topic = table->topic.some ? weir_copy(table->topic.value) : LITERAL("");
    *plan = (weir_plan){
        .table = {weir_copy(table->name), columns, count, copy_names(&table->key), table->complete, topic},
        .is_read = weir_alloc(count * sizeof(bool)),
        .declared = {.reads.some = true, .writes.some = true, .per_event = true},
    };
}

const weir_table *weir_plan_table(const weir_plan *plan) { return &plan->table; }

// The column's place in the table, or the number of columns.
static size_t place_of(const weir_plan *plan, weir_str name) {
    size_t place = 0;
    while (place < plan->table.column_count && !weir_same(plan->table.columns[place].name, name)) place++;
    return place;
}

// The same among the writes.
static size_t place_of_write(const weir_plan *plan, weir_str name) {
    wit_writes writes = plan->declared.writes.value;
    size_t place = 0;
    while (place < writes.count && !weir_same(writes.items[place].column.name, name)) place++;
    return place;
}

bool weir_is_unread(const weir_plan *plan, weir_str column) {
    if (!plan->declared.reads.some) return false;
    size_t place = place_of(plan, column);
    return place < plan->table.column_count && !plan->is_read[place];
}

bool weir_is_known(const weir_plan *plan, weir_str column) {
    return place_of(plan, column) < plan->table.column_count ||
           place_of_write(plan, column) < plan->declared.writes.value.count;
}

static void match(weir_plan *plan, weir_value value, bool *matched) {
    if (weir_shape_of(value) != WEIR_STRING) {
        weir_fail("the plan takes a column name or a list of them, and was given another value or an absent setting");
        return;
    }
    weir_str name = weir_as_text(value);
    const char *fault = weir_name_fault(name);
    if (fault) {
        weir_fail("%s", fault);
        return;
    }
    bool is_found = false;
    for (size_t place = 0; place < plan->table.column_count; place++) {
        if (weir_name_matches(name, plan->table.name, plan->table.columns[place].name))
            matched[place] = is_found = true;
    }
    if (!is_found) weir_add_name(&plan->declared.unmatched, name);
}

const weir_columns *weir_plan_find(weir_plan *plan, weir_value names) {
    bool *matched = weir_alloc(plan->table.column_count * sizeof *matched);
    if (weir_shape_of(names) == WEIR_ARRAY) {
        for (weir_cursor at = weir_enter(names); weir_next(&at);) match(plan, at.value, matched);
    } else {
        match(plan, names, matched);
    }
    weir_columns *found = weir_alloc(sizeof *found);
    for (size_t place = 0; place < plan->table.column_count; place++) {
        if (matched[place]) weir_add_name(found, plan->table.columns[place].name);
    }
    return found;
}

static void read_column(weir_plan *plan, weir_str name) {
    size_t place = place_of(plan, name);
    bool exists = place < plan->table.column_count;
    if (exists) plan->is_read[place] = true;
    weir_add_name(exists ? &plan->declared.reads.value : &plan->declared.unmatched, name);
}

static void write_column(weir_plan *plan, weir_str name, weir_effect effect) {
    wit_writes *writes = &plan->declared.writes.value;
    size_t index = place_of_write(plan, name);
    wit_write *items = (wit_write *)writes->items;
    if (index == writes->count) {
        size_t place = place_of(plan, name);
        weir_column column = place < plan->table.column_count
                                 ? plan->table.columns[place]
                                 : (weir_column){checked_copy(name), LITERAL("any"), false};
        writes->items = items = weir_grow(items, writes->count++, sizeof *items);
        items[index] = (wit_write){.column = column, .keeps_distinct = true, .hides = true};
    }
    // Two writes to one column promise only what both do.
    wit_write *write = &items[index];
    if (effect.kind) write->column.kind = checked_copy(weir_cstr(effect.kind));
    write->column.nullable |= effect.nullable;
    write->hides &= effect.hides;
    write->keeps_distinct &= effect.keeps_distinct;
}

const weir_columns *weir_plan_read(weir_plan *plan, weir_value names) {
    const weir_columns *found = weir_plan_find(plan, names);
    for (size_t index = 0; index < found->count; index++) read_column(plan, found->names[index]);
    return found;
}

const weir_columns *weir_plan_change(weir_plan *plan, weir_value names, weir_effect effect) {
    const weir_columns *found = weir_plan_read(plan, names);
    for (size_t index = 0; index < found->count; index++) write_column(plan, found->names[index], effect);
    return found;
}

void weir_plan_remove(weir_plan *plan, weir_value names) {
    const weir_columns *found = weir_plan_find(plan, names);
    for (size_t index = 0; index < found->count; index++) weir_add_name(&plan->declared.removes, found->names[index]);
}

void weir_plan_read_column(weir_plan *plan, const char *column) { read_column(plan, weir_cstr(column)); }

void weir_plan_read_all(weir_plan *plan) { plan->declared.reads.some = false; }

void weir_plan_write(weir_plan *plan, const char *column, weir_effect effect) {
    write_column(plan, weir_cstr(column), effect);
}

void weir_plan_write_any(weir_plan *plan) { plan->declared.writes.some = false; }

static uint8_t checked_parts(unsigned parts) {
    if (parts >= 2 * WEIR_BODY) weir_fail("the parts must be WEIR_KEY, WEIR_TOPIC and the like, joined with |");
    return (uint8_t)parts;
}

void weir_plan_read_parts(weir_plan *plan, unsigned parts) { plan->declared.reads_parts |= checked_parts(parts); }

void weir_plan_write_parts(weir_plan *plan, unsigned parts) { plan->declared.writes_parts |= checked_parts(parts); }

void weir_plan_append_only(weir_plan *plan) { plan->declared.append_only = true; }

void weir_plan_skip_apply(weir_plan *plan) { plan->declared.per_event = false; }

void weir_plan_keep_only(weir_plan *plan, const weir_columns *columns) {
    plan->declared.keeps = (wit_maybe_names){true, copy_names(columns)};
}

void weir_plan_rename(weir_plan *plan, const char *from, const char *to) {
    wit_rename *renames = weir_grow(plan->declared.renames.items, plan->declared.renames.count, sizeof *renames);
    renames[plan->declared.renames.count++] = (wit_rename){checked_copy(weir_cstr(from)), checked_copy(weir_cstr(to))};
    plan->declared.renames.items = renames;
}

void weir_plan_set_key(weir_plan *plan, const weir_columns *columns) {
    plan->declared.key = (wit_maybe_names){true, copy_names(columns)};
}

void weir_plan_table_in_key(weir_plan *plan) { plan->declared.table_in_key = true; }

void weir_plan_set_topic(weir_plan *plan, weir_str topic) {
    plan->declared.topic = (wit_maybe_text){true, checked_copy(topic)};
}

void weir_check_plan(const weir_plan *plan) {
    wit_writes writes = plan->declared.writes.value;
    for (size_t index = 0; !plan->declared.writes.some && index < writes.count; index++) {
        if (!writes.items[index].hides && !writes.items[index].keeps_distinct) continue;
        weir_fail("a plan with weir_plan_write_any cannot promise `hides` or `keeps_distinct`; "
                  "declare each column instead");
    }
}
