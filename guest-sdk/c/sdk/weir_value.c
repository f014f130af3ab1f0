// Turns values into C's types, and back. No message quotes a value.
#include "weir_private.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

// Beyond this a JavaScript consumer would round a number, so messages hold a string.
#define MAX_SAFE_INTEGER ((UINT64_C(1) << 53) - 1)

static void refuse(weir_value value, const char *expected) {
    weir_fail("the value is %snot %s", weir_shape_of(value) == WEIR_ABSENT ? "absent, " : "", expected);
}

bool weir_is_text(weir_value value, const char *text) {
    return weir_shape_of(value) == WEIR_STRING && weir_equals(weir_unquote(value.private_json), text);
}

weir_str weir_as_json(weir_value value) { return weir_copy(value.private_json); }

weir_str weir_as_text(weir_value value) {
    if (weir_shape_of(value) == WEIR_STRING) return weir_copy(weir_unquote(value.private_json));
    refuse(value, "text");
    return LITERAL("");
}

bool weir_as_bool(weir_value value) {
    if (weir_shape_of(value) != WEIR_BOOLEAN) refuse(value, "true or false");
    return weir_same(value.private_json, LITERAL("true"));
}

static weir_str digits_of(weir_value value) {
    return weir_shape_of(value) == WEIR_STRING ? weir_unquote(value.private_json) : value.private_json;
}

static bool read_magnitude(weir_str digits, uint64_t most, uint64_t *magnitude) {
    *magnitude = 0;
    for (size_t at = 0; at < digits.length; at++) {
        uint64_t digit = (uint64_t)(unsigned char)digits.bytes[at] - '0';
        if (digit > 9 || *magnitude > (most - digit) / 10) return false;
        *magnitude = *magnitude * 10 + digit;
    }
    return digits.length > 0;
}

bool weir_read_int(weir_value value, int64_t *number) {
    weir_str digits = digits_of(value);
    bool is_negative = digits.length && digits.bytes[0] == '-';
    if (is_negative) digits = (weir_str){digits.bytes + 1, digits.length - 1};
    uint64_t magnitude = 0;
    if (!read_magnitude(digits, (uint64_t)INT64_MAX + is_negative, &magnitude)) return false;
    *number = is_negative && magnitude ? -(int64_t)(magnitude - 1) - 1 : (int64_t)magnitude;
    return true;
}

int64_t weir_as_int(weir_value value) {
    int64_t number = 0;
    if (!weir_read_int(value, &number)) refuse(value, "a whole number that fits int64_t");
    return number;
}

uint64_t weir_as_uint(weir_value value) {
    uint64_t number = 0;
    if (read_magnitude(digits_of(value), UINT64_MAX, &number)) return number;
    refuse(value, "a whole number that fits uint64_t");
    return 0;
}

double weir_as_double(weir_value value) {
    weir_str digits = digits_of(value);
    if (weir_equals(digits, "NaN")) return NAN;
    if (weir_equals(digits, "Infinity")) return INFINITY;
    if (weir_equals(digits, "-Infinity")) return -INFINITY;
    double number = weir_is_number(digits) ? strtod(weir_copy(digits).bytes, NULL) : NAN;
    if (isfinite(number)) return number;
    refuse(value, "a number that fits double");
    return 0;
}

weir_value weir_null(void) { return (weir_value){LITERAL("null")}; }

weir_value weir_bool(bool value) { return (weir_value){value ? LITERAL("true") : LITERAL("false")}; }

weir_value weir_text(weir_str text) {
    if (!weir_check_text("the new value", text)) return WEIR_NO_VALUE;
    weir_buffer out = {0};
    weir_append_quoted(&out, text);
    return (weir_value){weir_finish(&out)};
}

static weir_value integer(const char *sign, uint64_t magnitude) {
    weir_str digits = weir_format("%s%" PRIu64, sign, magnitude);
    return magnitude > MAX_SAFE_INTEGER ? weir_text(digits) : (weir_value){digits};
}

weir_value weir_int(int64_t value) { return value < 0 ? integer("-", -(uint64_t)value) : weir_uint((uint64_t)value); }

weir_value weir_uint(uint64_t value) { return integer("", value); }

weir_value weir_double(double value) {
    if (isnan(value)) return weir_text(LITERAL("NaN"));
    if (isinf(value)) return weir_text(value > 0 ? LITERAL("Infinity") : LITERAL("-Infinity"));
    // Takes more digits only if they are needed to read the same number back, so that 0.1 stays 0.1.
    for (int precision = DBL_DIG;; precision++) {
        weir_str digits = weir_format("%.*g", precision, value);
        if (precision == DBL_DECIMAL_DIG || strtod(digits.bytes, NULL) == value) return (weir_value){digits};
    }
}
