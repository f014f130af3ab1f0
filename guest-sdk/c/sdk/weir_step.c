// Serves the interface `step` from the transforms that WEIR_TRANSFORMS lists.
#include "weir_private.h"

#include <stdlib.h>

// Holds what lasts for one event, or for one description.
static weir_arena scratch;

static void start_scratch(void) {
    weir_reset(&scratch);
    weir_current_arena = &scratch;
}

static weir_value describe(const weir_transform *transform) {
    weir_value schema = weir_schema(transform->settings);
    if (weir_failed()) {
        // Only `bind` can report a mistake, and it finds this one again.
        weir_take_failure();
        schema = weir_with(weir_object(), "type", weir_text(LITERAL("object")));
    }
    weir_value described = weir_with(weir_object(), "name", weir_text(weir_cstr(transform->name)));
    described = weir_with(described, "description", weir_text(weir_cstr(transform->description)));
    return weir_with(described, "settings", schema);
}

weir_str weir_step_describe(void) {
    start_scratch();
    weir_value *described = NULL;
    size_t count = 0;
    for (; weir_transforms[count].name; count++) {
        described = weir_grow(described, count, sizeof *described);
        described[count] = describe(&weir_transforms[count]);
    }
    weir_value all = weir_with(weir_object(), "transforms", weir_array(described, count));
    // What is left to fail is a name or description that is not UTF-8. The host refuses the message as a description.
    return weir_failed() ? weir_take_failure() : weir_copy_to(&weir_call_arena, all.private_json);
}

static const weir_transform *find_transform(weir_str name) {
    const weir_transform *found = NULL;
    for (const weir_transform *transform = weir_transforms; transform->name; transform++) {
        if (!weir_equals(name, transform->name)) continue;
        if (found) weir_fail("two transforms are named `%s`; give one another name", transform->name);
        found = transform;
    }
    if (!found) weir_fail("WEIR_TRANSFORMS lists no transform named `%s`", weir_copy(name).bytes);
    return found;
}

static void run_bind(weir_binding *binding, const wit_bind *parameters) {
    const weir_transform *transform = binding->transform = find_transform(parameters->name);
    if (!transform) return;
    weir_schema(transform->settings);
    weir_value *settings = weir_alloc(sizeof *settings);
    *settings = weir_read_settings(transform->settings, parameters->config);
    if (weir_failed()) return;

    weir_plan *plan = &binding->plan;
    weir_start_plan(plan, &parameters->table);
    plan->declared.discards = transform->discards;
    plan->declared.splits = transform->splits;
    if (transform->bind) {
        binding->state = transform->bind(plan, *settings);
    } else {
        weir_plan_read_all(plan);
        weir_plan_write_any(plan);
        binding->state = settings;
    }
    weir_check_plan(plan);
    if (!transform->apply && plan->declared.per_event) {
        weir_fail("`%s` has no `apply`; give it one, or call weir_plan_skip_apply", transform->name);
    }
}

weir_binding *weir_step_bind(const wit_bind *parameters, weir_str *failure) {
    weir_binding *binding = calloc(1, sizeof *binding);
    if (!binding) abort();
    weir_current_arena = &binding->arena;
    run_bind(binding, parameters);
    bool has_failed = weir_failed();
    if (has_failed) *failure = weir_take_failure();
    weir_current_arena = &scratch;
    if (!has_failed) return binding;
    weir_step_release(binding);
    return NULL;
}

const wit_outcome *weir_step_apply(const weir_binding *binding, const wit_event *events, size_t count) {
    wit_outcome *outcomes = weir_take(&weir_call_arena, count, sizeof *outcomes);
    for (size_t index = 0; index < count; index++) {
        start_scratch();
        weir_event event = {
            .plan = &binding->plan,
            .input = &events[index],
            .data.json = weir_value_in(events[index].data),
            .old.json = weir_value_in(events[index].old_data),
        };
        binding->transform->apply(&event, binding->state);
        weir_write_outcome(&event, &outcomes[index]);
    }
    return outcomes;
}

void weir_step_release(weir_binding *binding) {
    weir_free(&binding->arena);
    free(binding);
}
