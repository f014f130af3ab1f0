// Finds the parts of JSON text without decoding them, so that all of it keeps its digits and order.
//
// A weir_value is valid JSON with no space around it: it comes from the host, from the SDK or through weir_parse.
// So a scan inside a string or a container always meets its end.
#include "weir_private.h"

#include <string.h>

static const char escape_letters[] = "\"\\bfnrt", escaped_bytes[] = "\"\\\b\f\n\r\t";

weir_shape weir_shape_of(weir_value value) {
    if (!value.private_json.length) return WEIR_ABSENT;
    switch (value.private_json.bytes[0]) {
    case 'n': return WEIR_NULL;
    case 't':
    case 'f': return WEIR_BOOLEAN;
    case '"': return WEIR_STRING;
    case '[': return WEIR_ARRAY;
    case '{': return WEIR_OBJECT;
    default: return WEIR_NUMBER;
    }
}

bool weir_check_present(weir_value value) {
    if (!value.private_json.length) weir_fail("an absent value cannot be written; test it with weir_shape_of first");
    return value.private_json.length != 0;
}

static const char *end_of_string(const char *at) {
    for (at++; *at != '"'; at++) {
        if (*at == '\\') at++;
    }
    return at + 1;
}

static bool is_separator(char byte) { return (unsigned char)byte <= ' ' || byte == ',' || byte == ':'; }

static bool is_closer(char byte) { return byte == '}' || byte == ']'; }

static const char *end_of_value(const char *at) {
    if (*at == '"') return end_of_string(at);
    if (*at != '{' && *at != '[') {
        while (!is_separator(*at) && !is_closer(*at)) at++;
        return at;
    }
    at++;
    for (size_t depth = 1; depth > 0;) {
        if (*at == '{' || *at == '[') depth++;
        if (is_closer(*at)) depth--;
        at = *at == '"' ? end_of_string(at) : at + 1;
    }
    return at;
}

static weir_str take(const char **rest) {
    while (is_separator(**rest)) ++*rest;
    const char *start = *rest;
    if (!is_closer(*start)) *rest = end_of_value(start);
    return (weir_str){start, (size_t)(*rest - start)};
}

weir_cursor weir_enter(weir_value container) {
    weir_shape shape = weir_shape_of(container);
    weir_cursor cursor = {.name = LITERAL(""), .private_rest = "]", .private_is_object = shape == WEIR_OBJECT};
    if (shape == WEIR_OBJECT || shape == WEIR_ARRAY) {
        cursor.private_rest = container.private_json.bytes + 1;
    } else {
        weir_fail("the value is %snot an object or an array", shape == WEIR_ABSENT ? "absent, " : "");
    }
    return cursor;
}

bool weir_next_raw(weir_cursor *cursor) {
    if (cursor->private_is_object) cursor->name = take(&cursor->private_rest);
    cursor->value.private_json = take(&cursor->private_rest);
    return cursor->value.private_json.length != 0;
}

bool weir_next(weir_cursor *cursor) {
    bool found = weir_next_raw(cursor);
    cursor->name = found && cursor->private_is_object ? weir_copy(weir_unquote(cursor->name)) : LITERAL("");
    return found;
}

size_t weir_count(weir_value container) {
    size_t count = 0;
    for (weir_cursor at = weir_enter(container); weir_next_raw(&at);) count++;
    return count;
}

static uint32_t read_hex(const char *digits) {
    uint32_t unit = 0;
    for (int index = 0; index < 4; index++) {
        uint32_t digit = (unsigned char)digits[index];
        unit = unit * 16 + (digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10);
    }
    return unit;
}

// Reads the digits after \u, and a second escape if the two are a pair. Half of a pair becomes U+FFFD.
static uint32_t read_code_point(const char **at) {
    uint32_t high = read_hex(*at);
    *at += 4;
    if (high < 0xD800 || high > 0xDFFF) return high;
    uint32_t low = high < 0xDC00 && (*at)[0] == '\\' && (*at)[1] == 'u' ? read_hex(*at + 2) : 0;
    if (low < 0xDC00 || low > 0xDFFF) return 0xFFFD;
    *at += 6;
    return 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00);
}

static char *write_code_point(char *out, uint32_t point) {
    static const unsigned char marks[] = {0, 0xC0, 0xE0, 0xF0};
    int following = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *out++ = (char)(marks[following] | point >> (6 * following));
    while (following--) *out++ = (char)(0x80 | (point >> (6 * following) & 0x3F));
    return out;
}

weir_str weir_unquote(weir_str quoted) {
    weir_str inside = {quoted.bytes + 1, quoted.length - 2};
    if (!memchr(inside.bytes, '\\', inside.length)) return inside;
    // No escape is shorter than what it stands for.
    char *text = weir_alloc(inside.length), *out = text;
    for (const char *at = inside.bytes; *at != '"';) {
        if (*at != '\\') {
            *out++ = *at++;
            continue;
        }
        char letter = at[1];
        at += 2;
        if (letter == 'u') {
            out = write_code_point(out, read_code_point(&at));
        } else {
            const char *known = strchr(escape_letters, letter);
            *out++ = *(known ? &escaped_bytes[known - escape_letters] : &letter);
        }
    }
    return (weir_str){text, (size_t)(out - text)};
}

static void append_escape(weir_buffer *buffer, unsigned char byte) {
    const char *known = byte ? strchr(escaped_bytes, byte) : NULL;
    char escape[] = {'\\', 'u', '0', '0', (char)('0' + (byte >> 4)), "0123456789abcdef"[byte & 15]};
    if (known) escape[1] = escape_letters[known - escaped_bytes];
    weir_append(buffer, (weir_str){escape, known ? 2 : sizeof escape});
}

void weir_append_quoted(weir_buffer *buffer, weir_str text) {
    if (!text.bytes) text = LITERAL("");
    weir_append(buffer, LITERAL("\""));
    size_t start = 0;
    for (size_t at = 0; at < text.length; at++) {
        unsigned char byte = (unsigned char)text.bytes[at];
        if (byte >= ' ' && byte != '"' && byte != '\\') continue;
        weir_append(buffer, (weir_str){text.bytes + start, at - start});
        append_escape(buffer, byte);
        start = at + 1;
    }
    weir_append(buffer, (weir_str){text.bytes + start, text.length - start});
    weir_append(buffer, LITERAL("\""));
}

void weir_append_separator(weir_buffer *buffer) {
    char last = buffer->bytes[buffer->length - 1];
    if (last != '{' && last != '[') weir_append(buffer, LITERAL(","));
}

weir_value weir_member(weir_value object, const char *name) {
    weir_value found = WEIR_NO_VALUE;
    if (weir_shape_of(object) != WEIR_OBJECT) return found;
    // As in other readers of JSON, the last of two members with one name counts.
    for (weir_cursor at = weir_enter(object); weir_next_raw(&at);) {
        if (weir_equals(weir_unquote(at.name), name)) found = at.value;
    }
    return found;
}

static void append_member(weir_buffer *out, weir_str label, weir_value value) {
    weir_append_separator(out);
    weir_append(out, label);
    weir_append(out, LITERAL(":"));
    weir_append(out, value.private_json);
}

static weir_value replace(weir_value object, const char *name, weir_value member) {
    if (weir_shape_of(object) != WEIR_OBJECT) return weir_fail("the value is not an object");
    weir_buffer out = {0};
    weir_append(&out, LITERAL("{"));
    for (weir_cursor at = weir_enter(object); weir_next_raw(&at);) {
        if (!weir_equals(weir_unquote(at.name), name)) {
            append_member(&out, at.name, at.value);
        } else if (member.private_json.length) {
            append_member(&out, at.name, member);
            member = WEIR_NO_VALUE;
        }
    }
    if (member.private_json.length) append_member(&out, weir_text(weir_cstr(name)).private_json, member);
    weir_append(&out, LITERAL("}"));
    return (weir_value){weir_finish(&out)};
}

weir_value weir_with(weir_value object, const char *name, weir_value member) {
    if (!weir_check_text("a member's name", weir_cstr(name)) || !weir_check_present(member)) return WEIR_NO_VALUE;
    return replace(object, name, member);
}

weir_value weir_without(weir_value object, const char *name) { return replace(object, name, WEIR_NO_VALUE); }

weir_value weir_object(void) { return (weir_value){LITERAL("{}")}; }

weir_value weir_array(const weir_value *items, size_t count) {
    weir_buffer out = {0};
    weir_append(&out, LITERAL("["));
    for (size_t index = 0; index < count; index++) {
        if (!weir_check_present(items[index])) return WEIR_NO_VALUE;
        weir_append_separator(&out);
        weir_append(&out, items[index].private_json);
    }
    weir_append(&out, LITERAL("]"));
    return (weir_value){weir_finish(&out)};
}
