// The types of weir:transform@1.0.0. On wasm32, C lays these out as the canonical ABI does.
#ifndef WEIR_WIT_H
#define WEIR_WIT_H

#include "weir.h"

#define WIT_OPTION(type)                                                                                               \
    struct {                                                                                                           \
        bool some;                                                                                                     \
        type value;                                                                                                    \
    }
#define WIT_LIST(type)                                                                                                 \
    struct {                                                                                                           \
        const type *items;                                                                                             \
        size_t count;                                                                                                  \
    }

typedef WIT_OPTION(weir_str) wit_maybe_text;
typedef WIT_OPTION(weir_columns) wit_maybe_names;

typedef struct {
    weir_str name;
    WIT_LIST(weir_column) columns;
    weir_columns key;
    bool complete;
    wit_maybe_text topic, extra;
} wit_table;

// The parameters of `bind`, which are too many to be passed directly.
typedef struct {
    weir_str name, config;
    wit_table table;
} wit_bind;

typedef struct {
    weir_column column;
    bool keeps_distinct, hides;
    weir_columns paths;
} wit_write;

typedef struct {
    weir_str from, to;
} wit_rename;

typedef WIT_LIST(wit_write) wit_writes;

typedef struct {
    wit_maybe_names reads;
    WIT_OPTION(wit_writes) writes;
    uint8_t reads_parts, writes_parts;
    bool discards, splits, per_event, append_only;
    weir_columns unmatched;
    wit_maybe_names key;
    bool table_in_key;
    wit_maybe_text topic;
    weir_columns removes;
    wit_maybe_names keeps;
    WIT_LIST(wit_rename) renames;
    wit_maybe_text extra;
} wit_plan;

typedef struct {
    weir_str name;
    wit_maybe_text value;
} wit_header;

enum { WIT_JSON, WIT_BYTES, WIT_NULL };

typedef struct {
    uint8_t form;
    weir_str content;
} wit_payload;

typedef WIT_LIST(wit_header) wit_headers;
typedef WIT_OPTION(wit_headers) wit_maybe_headers;
typedef WIT_OPTION(wit_payload) wit_maybe_payload;
typedef WIT_OPTION(uint32_t) wit_maybe_partition;

typedef struct {
    uint8_t operation;
    int64_t timestamp_micros;
    wit_maybe_text data, old_data;
    wit_maybe_payload key;
    wit_maybe_text topic;
    wit_maybe_partition partition;
    wit_maybe_headers headers;
    wit_maybe_text metadata;
    wit_maybe_payload body;
    wit_maybe_text extra;
} wit_event;

typedef struct {
    wit_maybe_text data, old_data;
    wit_maybe_names remove;
    wit_maybe_payload key;
    wit_maybe_text topic;
    wit_maybe_partition partition;
    wit_maybe_headers headers;
    wit_maybe_payload body;
    wit_maybe_text extra;
} wit_patch;

enum { WIT_KEEP, WIT_DISCARD, WIT_EDIT, WIT_SPLIT, WIT_FAIL };

typedef struct {
    uint8_t verdict;
    union {
        wit_patch edit;
        WIT_LIST(wit_patch) split;
        weir_str failure;
    };
} wit_outcome;

#endif
