/* Where a reader puts its bytes, each once and in order. */
#pragma once
#include <glib.h>
#include <stdint.h>

/* Readers gather about this much for one write: few calls, and it still fits the processor's cache. */
enum {
    SINK_PIECE_SIZE = 256 << 10
};

typedef struct {
    bool (*write)(void *data, const void *bytes, size_t size, GError **error);
    void *data;
    uint64_t count; /* taken so far, which is where another attempt resumes */
    bool failed;    /* the error is the sink's, so no other attempt can help */
} Sink;

static inline bool sink_write(Sink *sink, const void *bytes, size_t size, GError **error)
{
    sink->failed = size > 0 && !sink->write(sink->data, bytes, size, error);
    if (!sink->failed)
        sink->count += size;
    return !sink->failed;
}

/* A sink's `write` whose data is a GByteArray. */
static inline bool sink_append_to_array(void *array, const void *bytes, size_t size, GError **)
{
    g_byte_array_append(array, bytes, (guint)size);
    return true;
}
