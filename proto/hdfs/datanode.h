/* Connections to DataNodes, for readers and writers. */
#pragma once
#include "proto/hdfs/namenode.h"
#include "proto/ipc/stream.h"

enum {
    DATANODE_OP_WRITE_BLOCK = 80,
    DATANODE_OP_READ_BLOCK = 81,
    DATANODE_OP_BLOCK_CHECKSUM = 85,
};

PROTO_AUTOPTR(Hdfs__BlockOpResponse)

/* A new connection, authenticated and encrypted as the cluster demands, with dfs.client.socket-timeout. */
Stream *datanode_connect(NameNode *namenode, const Caller *caller, const Hdfs__DatanodeID *datanode,
                         const Rpc__Token *block_token, Cancel *cancel, GError **error);

/* Sends an operation and reads its answer, which is returned only if it says SUCCESS. A refused block token
 * is NODE_ERROR_DENIED, any other refusal NODE_ERROR_FAILED. *bad_link (optional; the caller frees it) is
 * then the address of the pipeline's member to blame, if the DataNode named one. */
Hdfs__BlockOpResponse *datanode_request(Stream *stream, uint8_t op, const ProtobufCMessage *request,
                                        char **bad_link, GError **error);

/* The CRC that HDFS keeps for one chunk, in host order. `type` is CRC32 or CRC32C. */
uint32_t datanode_checksum(Hdfs__ChecksumType type, const void *chunk, size_t size);
