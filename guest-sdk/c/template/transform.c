#include <weir.h>

static const weir_setting settings[] = {
    {.name = "columns", .description = "The columns to shorten", .type = WEIR_SETTING_COLUMN, .list = true},
    {0},
};

// Runs once for each table: it declares what will happen, and returns what `apply` needs.
static const void *bind(weir_plan *plan, weir_value given) {
    return weir_plan_change(plan, weir_member(given, "columns"), (weir_effect){.kind = "text", .hides = true});
}

static weir_value initial(weir_value value, const void *context) {
    (void)context;
    // This fails the event if the value is not text.
    weir_str text = weir_as_text(value);
    return weir_text(weir_concat(weir_prefix(text, 1), weir_cstr("***")));
}

// weir_change covers the row and its before image, and skips null and absent values.
static void apply(weir_event *event, const void *columns) { weir_change(event, columns, initial, NULL); }

WEIR_TRANSFORMS({
    .name = "my-transform",
    .description = "Keeps the first character of each named column",
    .settings = settings,
    .bind = bind,
    .apply = apply,
});
