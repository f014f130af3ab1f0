// The conformance guest: every SDK has the same three transforms, and passes the same cases with them.
#include <weir.h>

#include <inttypes.h>
#include <stdlib.h>

static weir_value mark_seen(weir_value doc, const void *context) {
    (void)context;
    return weir_with(doc, "seen", weir_bool(true));
}

static weir_value make_null(weir_value value, const void *context) {
    (void)value, (void)context;
    return weir_null();
}

static weir_value increment(weir_value value, const void *context) {
    (void)context;
    int64_t n = weir_as_int(value);
    return n == INT64_MAX ? weir_fail("n is too large") : weir_parse(weir_format("%" PRId64, n + 1));
}

static weir_value same(weir_value value, const void *context) {
    (void)context;
    return value;
}

static void split(weir_event *event) {
    weir_value items = weir_get(event, "items");
    weir_event *const *piece = weir_split(event, weir_count(items));
    for (weir_cursor at = weir_enter(items); weir_next(&at); piece++) {
        weir_set(*piece, "item", at.value);
        weir_remove(*piece, "items");
    }
}

static void rows(weir_event *event, const void *state) {
    (void)state;
    weir_value action = weir_get(event, "do");
    if (weir_is_text(action, "nested")) {
        weir_change_column(event, "doc", mark_seen, NULL);
    } else if (weir_is_text(action, "add")) {
        weir_set(event, "added", weir_text(weir_cstr("\U0001f600\"\n")));
    } else if (weir_is_text(action, "copy")) {
        weir_value doc = weir_get(event, "doc");
        if (weir_shape_of(doc) != WEIR_ABSENT) weir_set(event, "copy", doc);
    } else if (weir_is_text(action, "remove")) {
        weir_remove(event, "note");
    } else if (weir_is_text(action, "null")) {
        weir_change_column(event, "note", make_null, NULL);
    } else if (weir_is_text(action, "count")) {
        weir_change_column(event, "n", increment, NULL);
    } else if (weir_is_text(action, "time")) {
        weir_set(event, "micros", weir_text(weir_format("%" PRId64, weir_timestamp_micros(event))));
    } else if (weir_is_text(action, "discard")) {
        weir_discard(event);
    } else if (weir_is_text(action, "split")) {
        split(event);
    } else if (weir_is_text(action, "fail")) {
        weir_set(event, "added", weir_int(1));
        weir_fail("told to fail");
    } else if (weir_is_text(action, "crash")) {
        abort();
    } else if (weir_shape_of(weir_row(event)) != WEIR_ABSENT) {
        for (weir_cursor at = weir_enter(weir_row(event)); weir_next(&at);) {
            weir_change(event, &(weir_columns){&at.name, 1}, same, NULL);
        }
    }
}

static const weir_setting parts_settings[] = {{.name = "suffix", .type = WEIR_SETTING_TEXT}, {0}};

static const void *bind_parts(weir_plan *plan, weir_value settings) {
    weir_str *suffix = weir_alloc(sizeof *suffix);
    *suffix = weir_as_text(weir_member(settings, "suffix"));
    if (!suffix->length) weir_fail("suffix is empty");
    weir_plan_read_parts(plan, WEIR_TOPIC | WEIR_KEY | WEIR_HEADERS);
    weir_plan_write_parts(plan, WEIR_TOPIC | WEIR_PARTITION | WEIR_HEADERS);
    return suffix;
}

static void parts(weir_event *event, const void *state) {
    const weir_str *suffix = state;
    weir_str key = weir_key(event).bytes;
    weir_set_topic(event, weir_concat(weir_topic(event), *suffix));
    weir_set_partition(event, 0);
    weir_add_header(event, "operation", weir_cstr(weir_operation_name(weir_operation_of(event))));
    weir_add_header(event, "key", key.bytes ? key : weir_cstr("null"));
    weir_add_header(event, "none", WEIR_NO_BYTES);
}

static const void *bind_body(weir_plan *plan, weir_value settings) {
    (void)settings;
    weir_plan_read_column(plan, "doc");
    weir_plan_write_parts(plan, WEIR_BODY);
    return NULL;
}

static void body(weir_event *event, const void *state) {
    (void)state;
    weir_value doc = weir_get(event, "doc");
    weir_set_body(event, weir_shape_of(doc) == WEIR_ABSENT ? weir_null() : doc);
}

WEIR_TRANSFORMS(
    {
        .name = "rows",
        .description = "Does what the column `do` says",
        .apply = rows,
        .discards = true,
        .splits = true,
    },
    {
        .name = "parts",
        .description = "Sets the topic, the partition and headers",
        .settings = parts_settings,
        .bind = bind_parts,
        .apply = parts,
    },
    {
        .name = "body",
        .description = "Sends the column `doc` in place of the envelope",
        .bind = bind_body,
        .apply = body,
    });
