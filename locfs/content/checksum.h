/* The CRC32C of each chunk of a blob, by which damage on the local disk is found. A short chunk counts as
 * padded with zeros. For any thread but the main one. */
#pragma once
#include "locfs/content/content.h"

/* Start with only `next` set, to where the first chunk's checksum goes. */
typedef struct {
    uint32_t *next;
    uint32_t crc;
    size_t filled;
} ChunkSummer;

void checksum_add(ChunkSummer *summer, const void *bytes, size_t size);
void checksum_finish(ChunkSummer *summer);

/* Reads back a blob that was written in one pass, unless it has its checksums. */
bool checksum_seal(Content *content, GError **error);

/* Checks all that is here against its checksums, and a zip's members against theirs. */
bool checksum_verify(Content *content, GError **error);
