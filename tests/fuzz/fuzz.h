/* What every fuzz target defines, and what it may use. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* Returns 0, and aborts on a fault. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A file in memory that holds the bytes, positioned at its start. */
int fuzz_open_file(const void *data, size_t size);
