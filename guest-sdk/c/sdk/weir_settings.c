// Describes a transform's settings as a JSON Schema, and checks them. No message quotes a value, which may be a secret.
#include "weir_private.h"

static const struct {
    const char *schema, *expected;
    weir_shape shape;
} types[] = {
    [WEIR_SETTING_TEXT] = {"{\"type\":\"string\"}", "text", WEIR_STRING},
    [WEIR_SETTING_COLUMN] = {"{\"type\":\"string\",\"format\":\"column-name\"}", "a column name", WEIR_STRING},
    [WEIR_SETTING_INTEGER] = {"{\"type\":\"integer\"}", "a whole number that fits int64_t", WEIR_NUMBER},
    [WEIR_SETTING_NUMBER] = {"{\"type\":\"number\"}", "a number", WEIR_NUMBER},
    [WEIR_SETTING_BOOLEAN] = {"{\"type\":\"boolean\"}", "true or false", WEIR_BOOLEAN},
    [WEIR_SETTING_ANY] = {"{}", NULL, WEIR_ABSENT},
};

static bool is_required(const weir_setting *setting) { return !setting->optional && !setting->default_json; }

static bool has_known_type(const weir_setting *setting) {
    bool is_known = (size_t)setting->type < sizeof types / sizeof *types;
    if (!is_known) weir_fail("the type of the setting `%s` is not one of WEIR_SETTING_*", setting->name);
    return is_known;
}

static weir_value default_of(const weir_setting *setting) {
    if (!setting->default_json || weir_failed()) return WEIR_NO_VALUE;
    weir_value value = weir_parse(weir_cstr(setting->default_json));
    if (!weir_failed()) return value;
    weir_take_failure();
    return weir_fail("the default of the setting `%s` is not JSON; text needs quotes of its own", setting->name);
}

static weir_value schema_of(const weir_setting *setting) {
    if (!has_known_type(setting)) return WEIR_NO_VALUE;
    weir_value schema = {weir_cstr(types[setting->type].schema)};
    if (setting->list) schema = weir_with((weir_value){LITERAL("{\"type\":\"array\"}")}, "items", schema);
    if (setting->description) schema = weir_with(schema, "description", weir_text(weir_cstr(setting->description)));
    return setting->default_json ? weir_with(schema, "default", default_of(setting)) : schema;
}

weir_value weir_schema(const weir_setting *settings) {
    weir_value properties = weir_object(), *required = NULL;
    size_t count = 0;
    for (const weir_setting *setting = settings; setting && setting->name; setting++) {
        properties = weir_with(properties, setting->name, schema_of(setting));
        if (!is_required(setting)) continue;
        required = weir_grow(required, count, sizeof *required);
        required[count++] = weir_text(weir_cstr(setting->name));
    }
    weir_value schema = weir_with((weir_value){LITERAL("{\"type\":\"object\"}")}, "properties", properties);
    schema = weir_with(schema, "required", weir_array(required, count));
    return weir_with(schema, "additionalProperties", weir_bool(false));
}

static void check_item(weir_setting_type type, const char *path, weir_value value) {
    if (type == WEIR_SETTING_ANY) return;
    int64_t number = 0;
    if (weir_shape_of(value) != types[type].shape || (type == WEIR_SETTING_INTEGER && !weir_read_int(value, &number))) {
        weir_fail("the setting `%s` must be %s", path, types[type].expected);
    } else if (type == WEIR_SETTING_COLUMN) {
        const char *fault = weir_name_fault(weir_as_text(value));
        if (fault) weir_fail("the setting `%s`: %s", path, fault);
    }
}

static void check(const weir_setting *setting, weir_value value) {
    if (!has_known_type(setting)) return;
    if (!setting->list) {
        check_item(setting->type, setting->name, value);
    } else if (weir_shape_of(value) != WEIR_ARRAY) {
        weir_fail("the setting `%s` must be a list", setting->name);
    } else {
        size_t index = 0;
        for (weir_cursor at = weir_enter(value); weir_next(&at); index++) {
            check_item(setting->type, weir_format("%s[%zu]", setting->name, index).bytes, at.value);
        }
    }
}

static void check_known(const weir_setting *settings, weir_str name) {
    weir_buffer known = {0};
    for (const weir_setting *setting = settings; setting && setting->name; setting++) {
        if (weir_equals(name, setting->name)) return;
        if (known.length) weir_append(&known, LITERAL(", "));
        weir_append(&known, weir_cstr(setting->name));
    }
    const char *listed = known.length ? weir_finish(&known).bytes : "none";
    weir_fail("there is no setting `%s`; the settings are: %s", name.bytes, listed);
}

weir_value weir_read_settings(const weir_setting *settings, weir_str config) {
    weir_value given = config.length ? weir_parse(config) : weir_null();
    if (weir_shape_of(given) == WEIR_NULL) given = weir_object();
    if (weir_shape_of(given) != WEIR_OBJECT) return weir_fail("the settings are not an object");
    for (weir_cursor at = weir_enter(given); weir_next(&at);) check_known(settings, at.name);

    weir_value checked = weir_object();
    for (const weir_setting *setting = settings; setting && setting->name; setting++) {
        weir_value value = weir_member(given, setting->name);
        if (weir_shape_of(value) == WEIR_ABSENT) value = default_of(setting);
        if (weir_shape_of(value) != WEIR_ABSENT) {
            check(setting, value);
            checked = weir_with(checked, setting->name, value);
        } else if (is_required(setting)) {
            weir_fail("the setting `%s` is required", setting->name);
        }
    }
    return checked;
}
