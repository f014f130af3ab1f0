// Arenas, and the arrays and text that grow in them.
#include "weir_private.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_BLOCK_SIZE = 4096, ALIGNMENT = _Alignof(max_align_t), FIRST_CAPACITY = 4 };

// No request this large can be met, and sums of smaller ones do not overflow.
#define TOO_LARGE (SIZE_MAX / 4)

struct weir_block {
    struct weir_block *older;
    size_t size;
    _Alignas(max_align_t) char bytes[];
};

weir_arena weir_call_arena;
// Only a constructor allocates before the first call.
static weir_arena start_arena;
weir_arena *weir_current_arena = &start_arena;

static void add_block(weir_arena *arena, size_t at_least) {
    size_t size = arena->newest ? arena->newest->size + arena->newest->size / 2 : FIRST_BLOCK_SIZE;
    if (size < at_least) size = at_least;
    struct weir_block *block = malloc(sizeof *block + size);
    if (!block) abort();
    block->older = arena->newest;
    block->size = size;
    *arena = (weir_arena){block, 0};
}

void *weir_take(weir_arena *arena, size_t count, size_t size) {
    if (count > TOO_LARGE / size) abort();
    size_t total = (count * size + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
    if (!arena->newest || total > arena->newest->size - arena->used) add_block(arena, total);
    arena->used += total;
    return arena->newest->bytes + (arena->used - total);
}

void weir_reset(weir_arena *arena) {
    arena->used = 0;
    while (arena->newest && arena->newest->older) {
        struct weir_block *older = arena->newest->older;
        arena->newest->older = older->older;
        free(older);
    }
}

void weir_free(weir_arena *arena) {
    weir_reset(arena);
    free(arena->newest);
    arena->newest = NULL;
}

void *weir_alloc(size_t size) { return memset(weir_take(weir_current_arena, size, 1), 0, size); }

weir_str weir_copy_to(weir_arena *arena, weir_str text) {
    if (text.length > TOO_LARGE) abort();
    char *bytes = weir_take(arena, text.length + 1, 1);
    if (text.length) memcpy(bytes, text.bytes, text.length);
    bytes[text.length] = '\0';
    return (weir_str){bytes, text.length};
}

weir_str weir_copy(weir_str text) { return weir_copy_to(weir_current_arena, text); }

// An array's capacity is not stored: it is the least power of two that holds its items.
static void *with_capacity_for(size_t wanted, const void *items, size_t count, size_t size) {
    size_t capacity = FIRST_CAPACITY;
    while (capacity < wanted) capacity *= 2;
    void *copy = weir_take(weir_current_arena, capacity, size);
    return count ? memcpy(copy, items, count * size) : copy;
}

void *weir_grow(const void *items, size_t count, size_t size) {
    bool is_full = count == 0 || (count >= FIRST_CAPACITY && (count & (count - 1)) == 0);
    return is_full ? with_capacity_for(count + 1, items, count, size) : (void *)items;
}

void *weir_clone(const void *items, size_t count, size_t size) { return with_capacity_for(count, items, count, size); }

void weir_append(weir_buffer *buffer, weir_str text) {
    if (text.length > TOO_LARGE) abort();
    if (!buffer->bytes || buffer->length + text.length >= buffer->capacity) {
        buffer->capacity = buffer->capacity * 2 + text.length + 64;
        char *bytes = weir_take(weir_current_arena, buffer->capacity, 1);
        buffer->bytes = buffer->bytes ? memcpy(bytes, buffer->bytes, buffer->length) : bytes;
    }
    if (text.length) memcpy(buffer->bytes + buffer->length, text.bytes, text.length);
    buffer->length += text.length;
}

weir_str weir_finish(weir_buffer *buffer) {
    if (!buffer->bytes) return LITERAL("");
    buffer->bytes[buffer->length] = '\0';
    return (weir_str){buffer->bytes, buffer->length};
}
