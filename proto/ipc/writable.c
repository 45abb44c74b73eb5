#include "proto/ipc/writable.h"
#include <string.h>

/* A VInt's first byte is the value itself, or says how many bytes follow and whether they are inverted. */
enum {
    VINT_POSITIVE = -112,
    VINT_NEGATIVE = -120,
};

Slice slice_of_bytes(GBytes *bytes)
{
    Slice slice = {};

    if (bytes != NULL)
        slice.data = g_bytes_get_data(bytes, &slice.size);
    return slice;
}

bool slice_take(Slice *slice, size_t size, Slice *front)
{
    if (size > slice->size)
        return false;
    *front = (Slice){slice->data, size};
    if (size > 0)
        *slice = (Slice){slice->data + size, slice->size - size};
    return true;
}

static void put_number(GByteArray *out, uint64_t value, unsigned width)
{
    uint64_t big_endian = GUINT64_TO_BE(value);

    g_byte_array_append(out, (const uint8_t *)&big_endian + sizeof big_endian - width, width);
}

static bool get_number(Slice *in, size_t width, uint64_t *value)
{
    Slice bytes;

    *value = 0;
    if (!slice_take(in, width, &bytes))
        return false;
    for (size_t i = 0; i < width; i++)
        *value = *value << 8 | bytes.data[i];
    return true;
}

void writable_put_u16(GByteArray *out, uint16_t value)
{
    put_number(out, value, sizeof value);
}

void writable_put_u32(GByteArray *out, uint32_t value)
{
    put_number(out, value, sizeof value);
}

void writable_put_u64(GByteArray *out, uint64_t value)
{
    put_number(out, value, sizeof value);
}

void writable_put_vint(GByteArray *out, int64_t value)
{
    if (value >= VINT_POSITIVE && value <= INT8_MAX) {
        put_number(out, (uint64_t)value, 1);
        return;
    }
    uint64_t magnitude = value < 0 ? ~(uint64_t)value : (uint64_t)value;
    int width = 8 - __builtin_clzll(magnitude) / 8;

    put_number(out, (uint8_t)((value < 0 ? VINT_NEGATIVE : VINT_POSITIVE) - width), 1);
    put_number(out, magnitude, (unsigned)width);
}

void writable_put_bytes(GByteArray *out, const void *bytes, size_t size)
{
    writable_put_vint(out, (int64_t)size);
    g_byte_array_append(out, bytes, (guint)size);
}

void writable_put_text(GByteArray *out, const char *text)
{
    writable_put_bytes(out, text, strlen(text));
}

bool writable_get_u16(Slice *in, uint16_t *value)
{
    uint64_t number;
    bool found = get_number(in, sizeof *value, &number);

    *value = (uint16_t)number;
    return found;
}

bool writable_get_u32(Slice *in, uint32_t *value)
{
    uint64_t number;
    bool found = get_number(in, sizeof *value, &number);

    *value = (uint32_t)number;
    return found;
}

bool writable_get_u64(Slice *in, uint64_t *value)
{
    return get_number(in, sizeof *value, value);
}

bool writable_get_vint(Slice *in, int64_t *value)
{
    uint64_t number;

    if (!get_number(in, 1, &number))
        return false;
    int first = number > INT8_MAX ? (int)number - 256 : (int)number;
    if (first >= VINT_POSITIVE) {
        *value = first;
        return true;
    }
    bool negative = first < VINT_NEGATIVE;
    if (!get_number(in, (size_t)((negative ? VINT_NEGATIVE : VINT_POSITIVE) - first), &number))
        return false;
    *value = (int64_t)(negative ? ~number : number);
    return true;
}

bool writable_get_bytes(Slice *in, Slice *bytes)
{
    int64_t size;

    return writable_get_vint(in, &size) && size >= 0 && slice_take(in, (size_t)size, bytes);
}

char *writable_get_text(Slice *in)
{
    Slice text;

    if (!writable_get_bytes(in, &text) || memchr(text.data, '\0', text.size) != NULL)
        return NULL;
    return g_strndup((const char *)text.data, text.size);
}
