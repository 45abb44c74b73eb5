#include "tools/record.h"
#include "tools/text.h"
#include <string.h>

enum {
    NAME_WIDTH = 16
};

/* The values of one field: none, one or, if it is repeated, any number. */
typedef struct {
    const char *first;
    size_t count, stride;
} Values;

static size_t get_stride(ProtobufCType type)
{
    switch (type) {
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_MESSAGE:
        return sizeof(void *);
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_UINT64:
        return sizeof(uint64_t);
    default:
        return sizeof(uint32_t);
    }
}

static Values get_values(const void *message, const ProtobufCFieldDescriptor *field)
{
    const void *member = (const char *)message + field->offset;
    const void *quantifier = (const char *)message + field->quantifier_offset;
    Values values = {member, 1, get_stride(field->type)};

    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        values.first = *(const char *const *)member;
        values.count = *(const size_t *)quantifier;
    } else if (field->type == PROTOBUF_C_TYPE_STRING || field->type == PROTOBUF_C_TYPE_MESSAGE) {
        values.count = *(const void *const *)member != NULL;
    } else if (field->label == PROTOBUF_C_LABEL_OPTIONAL && field->type != PROTOBUF_C_TYPE_BOOL) {
        values.count = *(const protobuf_c_boolean *)quantifier != 0;
    }
    return values;
}

static int64_t get_integer(ProtobufCType type, const void *value)
{
    if (get_stride(type) == sizeof(int64_t))
        return *(const int64_t *)value;
    return type == PROTOBUF_C_TYPE_UINT32 ? (int64_t)(*(const uint32_t *)value) : *(const int32_t *)value;
}

static void append_integer(GString *out, ProtobufCType type, const void *value)
{
    int64_t number = get_integer(type, value);
    bool negative = number < 0 && type != PROTOBUF_C_TYPE_UINT64;

    if (negative)
        g_string_append_c(out, '-');
    number_append(out, negative ? -(uint64_t)number : (uint64_t)number);
}

const char *record_get_enum_name(const ProtobufCEnumDescriptor *type, int value)
{
    const ProtobufCEnumValue *known = protobuf_c_enum_descriptor_get_value(type, value);

    return known != NULL ? known->name : "UNKNOWN";
}

void record_append_json_string(GString *out, const char *text)
{
    g_string_append_c(out, '"');
    while (*text != '\0') {
        const char *end = text;

        while (*end >= ' ' && *end <= '~' && *end != '"' && *end != '\\')
            end++;
        g_string_append_len(out, text, end - text);
        if (*end == '\0')
            break;
        gunichar c = g_utf8_get_char_validated(end, -1);
        bool valid = g_unichar_validate(c);

        if (valid && c > 0xffff)
            g_string_append_unichar(out, c);
        else
            g_string_append_printf(out, "\\u%04x", valid ? c : 0xfffd);
        text = valid ? g_utf8_next_char(end) : end + 1;
    }
    g_string_append_c(out, '"');
}

static void append_json_value(GString *out, const ProtobufCFieldDescriptor *field, const void *value)
{
    if (field->type == PROTOBUF_C_TYPE_STRING)
        record_append_json_string(out, *(const char *const *)value);
    else if (field->type == PROTOBUF_C_TYPE_MESSAGE)
        record_append_json(out, *(const void *const *)value);
    else if (field->type == PROTOBUF_C_TYPE_ENUM)
        record_append_json_string(out, record_get_enum_name(field->descriptor, *(const int *)value));
    else if (field->type == PROTOBUF_C_TYPE_BOOL)
        g_string_append(out, *(const protobuf_c_boolean *)value ? "true" : "false");
    else
        append_integer(out, field->type, value);
}

void record_append_json(GString *out, const void *message)
{
    if (message == NULL) {
        g_string_append(out, "null");
        return;
    }
    const ProtobufCMessageDescriptor *type = ((const ProtobufCMessage *)message)->descriptor;
    size_t start = g_string_append_c(out, '{')->len;

    for (const ProtobufCFieldDescriptor *field = type->fields; field < type->fields + type->n_fields;
         field++) {
        Values values = get_values(message, field);
        bool repeated = field->label == PROTOBUF_C_LABEL_REPEATED;

        if (values.count == 0 && !repeated)
            continue;
        if (out->len > start)
            g_string_append_c(out, ',');
        g_string_append_c(out, '"');
        g_string_append(out, field->name);
        g_string_append_c(out, '"');
        g_string_append_c(out, ':');
        if (repeated)
            g_string_append_c(out, '[');
        for (size_t i = 0; i < values.count; i++) {
            if (i > 0)
                g_string_append_c(out, ',');
            append_json_value(out, field, values.first + i * values.stride);
        }
        if (repeated)
            g_string_append_c(out, ']');
    }
    g_string_append_c(out, '}');
}

void record_print_json_list(const GPtrArray *messages)
{
    g_autoptr(GString) out = g_string_new("[");

    for (unsigned i = 0; i < messages->len; i++) {
        record_append_json(g_string_append(out, i > 0 ? ",\n" : ""), messages->pdata[i]);
        text_flush_if_large(out);
    }
    text_flush(g_string_append(out, "]\n"));
}

static void append_time(GString *out, int64_t ms)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_local(ms / 1000);
    g_autofree char *text = time != NULL && ms > 0 ? g_date_time_format(time, "%F %T") : NULL;

    text_append(out, text);
    if (text != NULL)
        g_string_append_printf(out, ".%03d", (int)(ms % 1000));
}

/* By the .proto files' custom, "_ms" ends a point in time and "_us" a duration. */
static void append_text_value(GString *out, const ProtobufCFieldDescriptor *field, const void *value)
{
    if (field->type == PROTOBUF_C_TYPE_STRING)
        text_append(out, *(const char *const *)value);
    else if (field->type == PROTOBUF_C_TYPE_ENUM)
        text_append(out, record_get_enum_name(field->descriptor, *(const int *)value));
    else if (field->type == PROTOBUF_C_TYPE_BOOL)
        text_append(out, *(const protobuf_c_boolean *)value ? "yes" : "no");
    else if (g_str_has_suffix(field->name, "_bytes"))
        text_append_size(out, (uint64_t)get_integer(field->type, value));
    else if (g_str_has_suffix(field->name, "_ms"))
        append_time(out, get_integer(field->type, value));
    else if (g_str_has_suffix(field->name, "_us"))
        text_append_duration(out, get_integer(field->type, value) / 1000);
    else
        append_integer(out, field->type, value);
}

static char *get_label(const char *name)
{
    const char *unit = strrchr(name, '_');
    bool has_unit = unit != NULL && g_strv_contains((const char *[]){"_bytes", "_ms", "_us", NULL}, unit);
    int length = (int)(has_unit ? (size_t)(unit - name) : strlen(name));

    return g_strdelimit(g_strdup_printf("%.*s:", length, name), "_", ' ');
}

void record_append_text(GString *out, const void *message, unsigned indent)
{
    const ProtobufCMessageDescriptor *type = ((const ProtobufCMessage *)message)->descriptor;

    for (const ProtobufCFieldDescriptor *field = type->fields; field < type->fields + type->n_fields;
         field++) {
        Values values = get_values(message, field);
        g_autofree char *label = get_label(field->name);

        for (size_t i = 0; i < values.count; i++) {
            const void *value = values.first + i * values.stride;

            if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
                g_string_append_printf(out, "%*s%s\n", (int)indent, "", i == 0 ? label : "");
                record_append_text(out, *(const void *const *)value, indent + 2);
                continue;
            }
            g_string_append_printf(out, "%*s%-*s", (int)indent, "", NAME_WIDTH, i == 0 ? label : "");
            append_text_value(out, field, value);
            g_string_append_c(out, '\n');
        }
    }
}
