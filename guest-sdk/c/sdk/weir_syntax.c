// Checks that text is JSON (RFC 8259). All other code relies on that.
#include "weir_private.h"

#include <string.h>

enum { MAX_DEPTH = 128 };

typedef struct {
    const char *at, *end;
} reader;

static bool accept(reader *in, const char *choices) {
    bool found = in->at < in->end && *in->at && strchr(choices, *in->at);
    in->at += found;
    return found;
}

static bool accept_all(reader *in, const char *choices) {
    const char *start = in->at;
    while (accept(in, choices)) continue;
    return in->at > start;
}

static bool accept_word(reader *in, weir_str word) {
    bool found = word.length <= (size_t)(in->end - in->at) && memcmp(in->at, word.bytes, word.length) == 0;
    if (found) in->at += word.length;
    return found;
}

static void skip_space(reader *in) { accept_all(in, " \t\n\r"); }

static bool read_number(reader *in) {
    const char *digits = "0123456789";
    accept(in, "-");
    if (!accept(in, "0") && !accept_all(in, digits)) return false;
    if (accept(in, ".") && !accept_all(in, digits)) return false;
    if (!accept(in, "eE")) return true;
    accept(in, "+-");
    return accept_all(in, digits);
}

static bool read_escape(reader *in) {
    if (!accept(in, "u")) return accept(in, "\"\\/bfnrt");
    int count = 0;
    while (count < 4 && accept(in, "0123456789abcdefABCDEF")) count++;
    return count == 4;
}

// Reads what follows the opening quote.
static bool read_string(reader *in) {
    while (in->at < in->end) {
        unsigned char byte = (unsigned char)*in->at++;
        if (byte == '"') return true;
        if (byte < ' ' || (byte == '\\' && !read_escape(in))) return false;
    }
    return false;
}

static bool read_label(reader *in) {
    skip_space(in);
    if (!accept(in, "\"") || !read_string(in)) return false;
    skip_space(in);
    return accept(in, ":");
}

static bool read_value(reader *in, int depth) {
    skip_space(in);
    if (accept(in, "\"")) return read_string(in);
    bool is_object = accept(in, "{");
    if (!is_object && !accept(in, "[")) {
        return accept_word(in, LITERAL("null")) || accept_word(in, LITERAL("true")) ||
               accept_word(in, LITERAL("false")) || read_number(in);
    }
    if (depth == MAX_DEPTH) return false;
    const char *closer = is_object ? "}" : "]";
    skip_space(in);
    if (accept(in, closer)) return true;
    do {
        if ((is_object && !read_label(in)) || !read_value(in, depth + 1)) return false;
        skip_space(in);
    } while (accept(in, ","));
    return accept(in, closer);
}

bool weir_is_number(weir_str text) {
    if (!text.length) return false;
    reader in = {text.bytes, text.bytes + text.length};
    return read_number(&in) && in.at == in.end;
}

weir_value weir_parse(weir_str json) {
    if (!weir_check_text("the JSON", json)) return WEIR_NO_VALUE;
    json = weir_copy(json);
    reader in = {json.bytes, json.bytes + json.length};
    skip_space(&in);
    const char *start = in.at;
    bool is_valid = read_value(&in, 0);
    weir_value value = {{start, (size_t)(in.at - start)}};
    skip_space(&in);
    if (is_valid && in.at == in.end) return value;
    return weir_fail("the text is not JSON, or nests more than %d levels deep", MAX_DEPTH);
}
