#include "nmd/logs/java_stream.h"
#include "proto/ipc/writable.h"

enum {
    STREAM_MAGIC = 0xaced,
    STREAM_VERSION = 5,
    FIRST_HANDLE = 0x7e0000,
    TAG_NULL = 0x70,
    TAG_REFERENCE = 0x71,
    TAG_CLASS = 0x72,
    TAG_OBJECT = 0x73,
    TAG_STRING = 0x74,
    TAG_BLOCK = 0x77,
    TAG_END_BLOCK = 0x78,
    TAG_ENUM = 0x7e,
    FLAG_WRITE_METHOD = 0x01,
    FLAG_SERIALIZABLE = 0x02,
    FLAG_ENUM = 0x10,
    LOAD_FACTOR_BITS = 0x3f400000, /* 0.75f */
};

static void put_byte(GByteArray *out, uint8_t value)
{
    g_byte_array_append(out, &value, 1);
}

void nm_java_put_utf(GByteArray *out, const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    g_autofree gunichar2 *units = g_utf8_to_utf16(valid, -1, NULL, NULL, NULL);
    g_autoptr(GString) encoded = g_string_new(NULL);

    /* Java encodes each half of a surrogate pair as if it were a character. */
    for (const gunichar2 *unit = units; *unit != 0 && encoded->len + 3 <= G_MAXUINT16; unit++)
        g_string_append_unichar(encoded, *unit);
    writable_put_u16(out, encoded->len);
    g_byte_array_append(out, (const guint8 *)encoded->str, encoded->len);
}

NmJavaStream *nm_java_stream_new(void)
{
    NmJavaStream *stream = g_new(NmJavaStream, 1);

    *stream = (NmJavaStream){g_byte_array_new(), g_hash_table_new(g_str_hash, g_str_equal), FIRST_HANDLE};
    writable_put_u16(stream->bytes, STREAM_MAGIC);
    writable_put_u16(stream->bytes, STREAM_VERSION);
    return stream;
}

void nm_java_stream_free(NmJavaStream *stream)
{
    g_byte_array_unref(stream->bytes);
    g_hash_table_unref(stream->class_handles);
    g_free(stream);
}

void nm_java_put_string(NmJavaStream *stream, const char *text)
{
    put_byte(stream->bytes, TAG_STRING);
    nm_java_put_utf(stream->bytes, text);
    stream->next_handle++;
}

static void put_fields(NmJavaStream *stream, const NmJavaField *fields)
{
    uint16_t count = 0;

    while (fields != NULL && fields[count].type != NULL)
        count++;
    writable_put_u16(stream->bytes, count);
    for (uint16_t i = 0; i < count; i++) {
        put_byte(stream->bytes, fields[i].type[0]);
        nm_java_put_utf(stream->bytes, fields[i].name);
        if (fields[i].type[0] == 'L')
            nm_java_put_string(stream, fields[i].type);
    }
}

/* A class is described once, with its ancestors. After that its handle stands for it. */
static void put_class(NmJavaStream *stream, const NmJavaClass *type)
{
    for (; type != NULL; type = type->parent) {
        uint32_t handle = GPOINTER_TO_UINT(g_hash_table_lookup(stream->class_handles, type->name));

        if (handle != 0) {
            put_byte(stream->bytes, TAG_REFERENCE);
            writable_put_u32(stream->bytes, handle);
            return;
        }
        g_hash_table_insert(stream->class_handles, (char *)type->name,
                            GUINT_TO_POINTER(stream->next_handle++));
        put_byte(stream->bytes, TAG_CLASS);
        nm_java_put_utf(stream->bytes, type->name);
        writable_put_u64(stream->bytes, type->serial_version);
        put_byte(stream->bytes, FLAG_SERIALIZABLE | type->flags);
        put_fields(stream, type->fields);
        put_byte(stream->bytes, TAG_END_BLOCK);
    }
    put_byte(stream->bytes, TAG_NULL);
}

static void begin_instance(NmJavaStream *stream, uint8_t tag, const NmJavaClass *type)
{
    put_byte(stream->bytes, tag);
    put_class(stream, type);
    stream->next_handle++;
}

void nm_java_begin_object(NmJavaStream *stream, const NmJavaClass *type)
{
    begin_instance(stream, TAG_OBJECT, type);
}

void nm_java_put_enum(NmJavaStream *stream, const char *class_name, const char *constant)
{
    static const NmJavaClass base = {.name = "java.lang.Enum", .flags = FLAG_ENUM};

    begin_instance(stream, TAG_ENUM, &(NmJavaClass){.name = class_name, .flags = FLAG_ENUM, .parent = &base});
    nm_java_put_string(stream, constant);
}

static void put_block_of_ints(NmJavaStream *stream, uint8_t count, uint32_t value)
{
    put_byte(stream->bytes, TAG_BLOCK);
    put_byte(stream->bytes, count * sizeof value);
    for (uint8_t i = 0; i < count; i++)
        writable_put_u32(stream->bytes, value);
}

void nm_java_begin_list(NmJavaStream *stream, uint32_t size)
{
    static const NmJavaField fields[] = {{"I", "size"}, {NULL}};
    static const NmJavaClass list = {"java.util.ArrayList", 8683452581122892189, FLAG_WRITE_METHOD, fields};

    nm_java_begin_object(stream, &list);
    writable_put_u32(stream->bytes, size);
    put_block_of_ints(stream, 1, size);
}

/* A reader takes the size from the second int of the block, and works out its own threshold and buckets. */
void nm_java_begin_map(NmJavaStream *stream, uint32_t size)
{
    static const NmJavaField fields[] = {{"F", "loadFactor"}, {"I", "threshold"}, {NULL}};
    static const NmJavaClass map = {"java.util.HashMap", 362498820763181265, FLAG_WRITE_METHOD, fields};

    nm_java_begin_object(stream, &map);
    writable_put_u32(stream->bytes, LOAD_FACTOR_BITS);
    writable_put_u32(stream->bytes, 0);
    put_block_of_ints(stream, 2, size);
}

void nm_java_end_collection(NmJavaStream *stream)
{
    put_byte(stream->bytes, TAG_END_BLOCK);
}
