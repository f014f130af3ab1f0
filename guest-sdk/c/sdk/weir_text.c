// Text, and the message of the current failure.
#include "weir_private.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static weir_str failure;

weir_str weir_cstr(const char *text) { return (weir_str){text, text ? strlen(text) : 0}; }

bool weir_same(weir_str first, weir_str second) {
    return first.length == second.length && (!first.length || memcmp(first.bytes, second.bytes, first.length) == 0);
}

bool weir_equals(weir_str text, const char *other) { return weir_same(text, weir_cstr(other)); }

weir_str weir_concat(weir_str first, weir_str second) {
    weir_buffer out = {0};
    weir_append(&out, first);
    weir_append(&out, second);
    return weir_finish(&out);
}

static bool is_continuation(char byte) { return ((unsigned char)byte & 0xC0) == 0x80; }

weir_str weir_prefix(weir_str text, size_t count) {
    size_t end = 0;
    for (; end < text.length; end++) {
        if (!is_continuation(text.bytes[end]) && count-- == 0) break;
    }
    return weir_copy((weir_str){text.bytes, end});
}

// The length of the UTF-8 sequence that starts at `at`, or 0 if none does.
static size_t sequence_length(weir_str text, size_t at) {
    unsigned char first = (unsigned char)text.bytes[at];
    if (first < 0x80) return 1;
    size_t length = first < 0xE0 ? 2 : first < 0xF0 ? 3 : 4;
    if (first < 0xC2 || first > 0xF4 || length > text.length - at) return 0;
    uint32_t point = first & (0x7FU >> length);
    for (size_t next = 1; next < length; next++) {
        if (!is_continuation(text.bytes[at + next])) return 0;
        point = point << 6 | ((unsigned char)text.bytes[at + next] & 0x3FU);
    }
    bool is_overlong = (length == 3 && point < 0x800) || (length == 4 && point < 0x10000);
    return is_overlong || point > 0x10FFFF || (point >= 0xD800 && point <= 0xDFFF) ? 0 : length;
}

bool weir_check_text(const char *what, weir_str text) {
    for (size_t at = 0, length = 0; at < text.length; at += length) {
        length = sequence_length(text, at);
        if (!length) {
            weir_fail("%s is not UTF-8; cut text between code points, as weir_prefix does", what);
            return false;
        }
    }
    return true;
}

bool weir_has_name(weir_columns names, weir_str name) {
    for (size_t index = 0; index < names.count; index++) {
        if (weir_same(names.names[index], name)) return true;
    }
    return false;
}

void weir_add_name(weir_columns *names, weir_str name) {
    if (!weir_check_text("a column's name", name) || weir_has_name(*names, name)) return;
    weir_str *grown = weir_grow(names->names, names->count, sizeof *grown);
    grown[names->count++] = weir_copy(name);
    names->names = grown;
}

__attribute__((format(printf, 1, 0))) static weir_str format_list(const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    if (length < 0) {
        if (!failure.bytes) failure = LITERAL("text could not be formatted; check the format and its arguments");
        return LITERAL("");
    }
    char *bytes = weir_alloc((size_t)length + 1);
    (void)vsnprintf(bytes, (size_t)length + 1, format, arguments);
    return (weir_str){bytes, (size_t)length};
}

weir_str weir_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    weir_str text = format_list(format, arguments);
    va_end(arguments);
    return text;
}

weir_value weir_fail(const char *format, ...) {
    if (failure.bytes) return WEIR_NO_VALUE;
    va_list arguments;
    va_start(arguments, format);
    weir_str message = format_list(format, arguments);
    va_end(arguments);
    if (!failure.bytes) failure = message;
    return WEIR_NO_VALUE;
}

bool weir_failed(void) { return failure.bytes != NULL; }

void weir_blame(weir_str column) {
    failure = weir_concat(weir_concat(LITERAL("column "), column), weir_concat(LITERAL(": "), failure));
}

weir_str weir_take_failure(void) {
    weir_buffer repaired = {0};
    for (size_t at = 0; at < failure.length;) {
        size_t length = sequence_length(failure, at);
        weir_append(&repaired, length ? (weir_str){failure.bytes + at, length} : LITERAL("\xEF\xBF\xBD"));
        at += length ? length : 1;
    }
    failure = WEIR_NO_BYTES;
    return weir_copy_to(&weir_call_arena, weir_finish(&repaired));
}
