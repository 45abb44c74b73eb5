/* The packets in which a DataNode sends a range of a block. */
#pragma once
#include "proto/hdfs/datanode.h"
#include "proto/ipc/sink.h"

/* Passes the range to `sink`, no byte before its checksum is verified. `info` is from the answer to the read
 * request. A wrong checksum or a malformed packet is NODE_ERROR_CORRUPT. */
bool packets_receive(Stream *stream, const Hdfs__ReadOpChecksumInfo *info, uint64_t offset, uint64_t length,
                     Sink *sink, GError **error);

/* Ends a successful read. Returns whether the connection can take another request. */
bool packets_finish(Stream *stream);
