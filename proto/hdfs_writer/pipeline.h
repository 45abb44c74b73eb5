/* The writing of one block to a chain of DataNodes. After a failure it can only be freed, and the DataNode to
 * blame has joined the session's suspects. */
#pragma once
#include "proto/hdfs_writer/session.h"

enum {
    PIPELINE_CHUNK_SIZE = 512, /* the bytes under one checksum */
    PIPELINE_PACKET_SIZE = 256 * 1024,
    PIPELINE_HEADROOM = 64 + PIPELINE_PACKET_SIZE / PIPELINE_CHUNK_SIZE * 4,
};

typedef struct Pipeline Pipeline;

/* Borrows the session and the block. */
Pipeline *pipeline_open(const HdfsSession *session, const Hdfs__LocatedBlock *block, const char *client_name,
                        GError **error);
void pipeline_free(Pipeline *pipeline);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pipeline, pipeline_free)

/* Sends up to PIPELINE_PACKET_SIZE bytes: whole chunks, unless they end the block. The packet's header is
 * built in the PIPELINE_HEADROOM bytes before `data`, which saves a copy. */
bool pipeline_send(Pipeline *pipeline, uint8_t *data, size_t size, GError **error);

/* Succeeds once every DataNode has the whole block. */
bool pipeline_finish(Pipeline *pipeline, GError **error);
