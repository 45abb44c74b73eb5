/* Any control message as JSON or as text, by its descriptor, so that a new field needs no code here. */
#pragma once
#include <glib.h>
#include <protobuf-c/protobuf-c.h>

/* An object with the .proto file's field names. An absent field is left out, except that an absent flag is
 * false. NULL gives null. This streams, as a tree of 100,000 objects would take a second to build. */
void record_append_json(GString *out, const void *message);
void record_append_json_string(GString *out, const char *text);

/* A JSON array on stdout, one message to a line. */
void record_print_json_list(const GPtrArray *messages);

/* One "name: value" line for each field that is present. */
void record_append_text(GString *out, const void *message, unsigned indent);

const char *record_get_enum_name(const ProtobufCEnumDescriptor *type, int value);
