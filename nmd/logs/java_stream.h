/* As much of Java's object serialization as aggregated logs need. */
#pragma once
#include <glib.h>
#include <stdint.h>

/* DataOutput.writeUTF. Bytes that are not UTF-8 become U+FFFD, and text over the limit of 64 KB is cut. */
void nm_java_put_utf(GByteArray *out, const char *text);

typedef struct {
    const char *type; /* a JVM descriptor, such as "J" or "Ljava/lang/String;" */
    const char *name;
} NmJavaField;

typedef struct NmJavaClass {
    const char *name;
    uint64_t serial_version;
    uint8_t flags;             /* 0 for a plain Serializable */
    const NmJavaField *fields; /* primitives first, ended by a NULL type */
    const struct NmJavaClass *parent;
} NmJavaClass;

/* Write primitive fields straight to `bytes`. */
typedef struct {
    GByteArray *bytes;
    GHashTable *class_handles;
    uint32_t next_handle;
} NmJavaStream;

NmJavaStream *nm_java_stream_new(void);
void nm_java_stream_free(NmJavaStream *stream);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(NmJavaStream, nm_java_stream_free)

/* The values of its fields follow, in the class's order. */
void nm_java_begin_object(NmJavaStream *stream, const NmJavaClass *type);
void nm_java_put_string(NmJavaStream *stream, const char *text);
void nm_java_put_enum(NmJavaStream *stream, const char *class_name, const char *constant);

/* An ArrayList's elements, or a HashMap's keys and values in turn, follow; then nm_java_end_collection. */
void nm_java_begin_list(NmJavaStream *stream, uint32_t size);
void nm_java_begin_map(NmJavaStream *stream, uint32_t size);
void nm_java_end_collection(NmJavaStream *stream);
