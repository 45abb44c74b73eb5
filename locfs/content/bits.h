/* Bit sets, lowest bit first. */
#pragma once
#include <stddef.h>
#include <stdint.h>

static inline size_t bits_size(uint64_t count)
{
    return (count + 7) / 8;
}

static inline bool bits_get(const uint8_t *bits, uint64_t n)
{
    return bits[n / 8] >> n % 8 & 1;
}

static inline void bits_fill(uint8_t *bits, uint64_t first, uint64_t end, bool value)
{
    for (uint64_t n = first; n < end; n++)
        bits[n / 8] = (uint8_t)(value ? bits[n / 8] | 1U << n % 8 : bits[n / 8] & ~(1U << n % 8));
}

/* The first bit from `first` that has this value, or `end`. */
static inline uint64_t bits_find(const uint8_t *bits, uint64_t first, uint64_t end, bool value)
{
    uint8_t other = value ? 0 : UINT8_MAX;

    while (first < end && bits_get(bits, first) != value)
        first += first % 8 == 0 && bits[first / 8] == other ? 8 : 1;
    return first < end ? first : end;
}
