/* What the archive tests share. */
#pragma once
#include "common/error.h"
#include "common/fd.h"
#include "locfs/archive/indexer.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

/* A group's set-up and tear-down: the state of each test is then an Indexer. */
int start_indexer(void **state);
int stop_indexer(void **state);

/* A file in memory that holds the bytes, or nothing if they are NULL. */
int open_bytes(const GByteArray *bytes);
void append_text(GByteArray *bytes, const char *text);
/* window_bits is zlib's: -15 for raw deflate, 31 for gzip. */
void append_deflated(GByteArray *out, const void *bytes, size_t size, int level, int window_bits);

/* Feeds the archive to a stream in pieces of piece_size. */
Index *index_stream(Indexer *indexer, const IndexerOptions *options, const GByteArray *archive,
                    size_t piece_size, int out_fd, GError **error);

/* The entry at a path, which must exist. */
const IndexEntry *find_path(const Index *index, const char *path);

/* Compares with a listing such as "a=bytes d/ d/b=bytes s->target". With blob_fd -1, sizes stand for bytes.
 */
void assert_tree(const Index *index, int blob_fd, const char *expected);
void assert_error(const GError *error, NodeError code, const char *text);
