/* Reading one block from whichever of its replicas will serve it. */
#pragma once
#include "proto/hdfs/datanode.h"
#include "proto/ipc/sink.h"

/* All borrowed. */
typedef struct {
    NameNode *namenode;
    const Caller *caller;
    Cancel *cancel;
} HdfsReader;

typedef struct {
    const Hdfs__DatanodeID *datanode;
    const Rpc__Token *token;
} Replica;

/* Tries each replica once, resuming where the one before failed; suspects go last. The error names each
 * cause. It is NODE_ERROR_CORRUPT if all were, and otherwise NODE_ERROR_UNAVAILABLE unless it is the sink's.
 */
bool replicas_read(const HdfsReader *reader, const Hdfs__ExtendedBlock *block, const GArray *replicas,
                   uint64_t offset, uint64_t length, Sink *sink, GError **error);

/* The MD5 of the block's CRCs, in checksum_response. */
Hdfs__BlockOpResponse *replicas_get_checksum(const HdfsReader *reader, const Hdfs__ExtendedBlock *block,
                                             const GArray *replicas, GError **error);

/* Whether every one is on a DataNode that lately stalled or could not be reached. */
bool replicas_are_suspect(const HdfsReader *reader, const GArray *replicas);
