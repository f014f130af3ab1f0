// The module's exports, by the canonical ABI. Only this file needs WebAssembly.
#include "weir_private.h"

#include <stdlib.h>
#include <string.h>

#define STEP "weir:transform/step@1.0.0"
#define EXPORT(name) __attribute__((export_name(name)))

_Static_assert(sizeof(wit_bind) == 68 && sizeof(wit_write) == 32 && sizeof(wit_plan) == 108 &&
                   sizeof(wit_event) == 128 && sizeof(wit_outcome) == 116,
               "build for wasm32, with clang --target=wasm32-wasi");

__attribute__((import_module("[export]" STEP), import_name("[resource-new]transform"))) uint32_t
weir_new_handle(weir_binding *binding);

static enum {
    // The transform's code may be running, as a constructor does before the first call.
    RUNNING,
    // A call has returned. The next sign of the host means that it has read the result.
    RETURNED,
    // The host is handing over the next call's arguments.
    RECEIVING,
} phase = RUNNING;

static void forget_last_call(void) {
    if (phase == RETURNED) weir_reset(&weir_call_arena);
}

static void enter(void) {
    forget_last_call();
    phase = RUNNING;
}

static void *leave(const void *result, size_t size) {
    phase = RETURNED;
    return memcpy(weir_take(&weir_call_arena, 1, size), result, size);
}

EXPORT("cabi_realloc") void *weir_export_realloc(const void *old, size_t old_size, size_t alignment, size_t size) {
    (void)alignment; // Both sources align for any type.
    void *fresh = NULL;
    if (phase == RUNNING) {
        // At the first WASI call, such as a printf, the adapter asks for its stack and state, and keeps them for good.
        // The arguments of the very first call cannot be told from those, and so stay too.
        fresh = malloc(size ? size : 1);
        if (!fresh) abort();
    } else {
        forget_last_call();
        phase = RECEIVING;
        fresh = weir_take(&weir_call_arena, size, 1);
    }
    return old_size ? memcpy(fresh, old, old_size < size ? old_size : size) : fresh;
}

EXPORT(STEP "#describe") void *weir_export_describe(void) {
    enter();
    weir_str description = weir_step_describe();
    return leave(&description, sizeof description);
}

EXPORT(STEP "#[static]transform.bind") void *weir_export_bind(const wit_bind *parameters) {
    enter();
    struct {
        bool failed;
        union {
            uint32_t handle;
            weir_str failure;
        };
    } result = {0};
    weir_binding *binding = weir_step_bind(parameters, &result.failure);
    result.failed = !binding;
    if (binding) result.handle = weir_new_handle(binding);
    return leave(&result, sizeof result);
}

EXPORT(STEP "#[method]transform.plan") void *weir_export_plan(const weir_binding *binding) {
    enter();
    return leave(&binding->plan.declared, sizeof binding->plan.declared);
}

EXPORT(STEP "#[method]transform.apply")
void *weir_export_apply(const weir_binding *binding, const wit_event *events, size_t count) {
    enter();
    WIT_LIST(wit_outcome) outcomes = {weir_step_apply(binding, events, count), count};
    return leave(&outcomes, sizeof outcomes);
}

EXPORT(STEP "#[dtor]transform") void weir_export_release(weir_binding *binding) { weir_step_release(binding); }
