// Column names: [TABLE:]COLUMN, with * in either part and a backslash to escape.
#include "weir_private.h"

enum { MAX_NAME_BYTES = 1024 };

// The place of the first such byte that no backslash protects, or the text's length.
static size_t find_bare(weir_str text, char wanted) {
    for (size_t at = 0; at < text.length; at++) {
        if (text.bytes[at] == wanted) return at;
        if (text.bytes[at] == '\\') at++;
    }
    return text.length;
}

static void split(weir_str name, weir_str *table, weir_str *column) {
    size_t colon = find_bare(name, ':');
    bool has_table = colon < name.length;
    *table = has_table ? (weir_str){name.bytes, colon} : LITERAL("*");
    *column = has_table ? (weir_str){name.bytes + colon + 1, name.length - colon - 1} : name;
}

const char *weir_name_fault(weir_str name) {
    if (name.length > MAX_NAME_BYTES) return "a column name is longer than 1024 bytes";
    if (find_bare(name, '/') < name.length) {
        return "this transform takes whole columns, not a path into one; "
               "name the column alone, or put a backslash before a literal `/`";
    }
    weir_str table, column;
    split(name, &table, &column);
    if (table.length && column.length && find_bare(column, ':') == column.length) return NULL;
    return "a column name is [TABLE:]COLUMN, with a backslash before a literal `:`, `/` or `*`";
}

// On a mismatch only the latest star takes one more byte, which is enough, and bounds the work by the lengths' product.
static bool glob_matches(weir_str glob, weir_str text) {
    size_t in_glob = 0, in_text = 0, after_star = 0, star_end = 0;
    while (in_text < text.length) {
        if (in_glob < glob.length && glob.bytes[in_glob] == '*') {
            after_star = ++in_glob;
            star_end = in_text;
            continue;
        }
        size_t literal = in_glob + (in_glob + 1 < glob.length && glob.bytes[in_glob] == '\\');
        if (literal < glob.length && glob.bytes[literal] == text.bytes[in_text]) {
            in_glob = literal + 1;
            in_text++;
        } else if (after_star) {
            in_glob = after_star;
            in_text = ++star_end;
        } else {
            return false;
        }
    }
    while (in_glob < glob.length && glob.bytes[in_glob] == '*') in_glob++;
    return in_glob == glob.length;
}

bool weir_name_matches(weir_str name, weir_str table, weir_str column) {
    weir_str table_glob, column_glob;
    split(name, &table_glob, &column_glob);
    return glob_matches(column_glob, column) && glob_matches(table_glob, table);
}
