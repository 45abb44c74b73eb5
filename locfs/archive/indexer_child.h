/* The other side of indexer.h: the process that forks, its children, and what they exchange with locfs. */
#pragma once
#include "locfs/archive/indexer.h"

/* A job is one packet with these descriptors. Its data is the GVariant JOB_TYPE: whether it is a stream,
 * then the fields of IndexerOptions. */
enum {
    JOB_SOCKET, /* carries a stream's input one way, and the JobReply the other */
    JOB_BLOB,
    JOB_LIFELINE,
    JOB_N_FDS,
    JOB_MAX_BYTES = 64 << 10,
};
#define JOB_TYPE "(bumaymayttx)"

/* `size` bytes follow: the index, or an error's message. */
typedef struct {
    uint32_t failed, code;
    uint64_t size;
} JobReply;

/* Forks a child for each job that arrives on the socket, until it closes. Call it just after a fork. */
[[noreturn]] void indexer_child_serve(int socket);
