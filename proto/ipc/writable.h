/* Java's DataOutput and Hadoop's Writable encodings: big-endian integers, VInt and Text. */
#pragma once
#include <glib.h>
#include <stdint.h>

/* The unread part of a buffer. Readers advance it, and return false if it is malformed or too short. */
typedef struct {
    const uint8_t *data;
    size_t size;
} Slice;

Slice slice_of_bytes(GBytes *bytes);
/* Moves the first `size` bytes to *front, without copying. */
bool slice_take(Slice *slice, size_t size, Slice *front);

void writable_put_u16(GByteArray *out, uint16_t value);
void writable_put_u32(GByteArray *out, uint32_t value);
void writable_put_u64(GByteArray *out, uint64_t value);
void writable_put_vint(GByteArray *out, int64_t value);
/* A VInt length, then the bytes. */
void writable_put_bytes(GByteArray *out, const void *bytes, size_t size);
void writable_put_text(GByteArray *out, const char *text);

bool writable_get_u16(Slice *in, uint16_t *value);
bool writable_get_u32(Slice *in, uint32_t *value);
bool writable_get_u64(Slice *in, uint64_t *value);
bool writable_get_vint(Slice *in, int64_t *value);
bool writable_get_bytes(Slice *in, Slice *bytes);
/* The caller frees the result. NULL also if the text holds a NUL. */
char *writable_get_text(Slice *in);
