/* Reading an erasure-coded block group. */
#pragma once
#include "proto/hdfs/replicas.h"

/* Reads a range of the group's data, rebuilding from parity what cannot be read. Fails as replicas_read. */
bool striped_read(const HdfsReader *reader, const Hdfs__ErasureCodingPolicy *policy,
                  const Hdfs__LocatedBlock *located, uint64_t offset, uint64_t length, Sink *sink,
                  GError **error);
