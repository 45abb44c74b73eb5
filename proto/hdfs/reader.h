/* Reading an HDFS file whose blocks have been located. Bytes come as stored: an encrypted file's are
 * ciphertext. */
#pragma once
#include "proto/hdfs/replicas.h"

PROTO_AUTOPTR(Hdfs__LocatedBlocks)

/* Asks where all the blocks are, which takes permission to read the file. */
Hdfs__LocatedBlocks *hdfs_locate(const HdfsReader *reader, const char *path, GError **error);

/* Fails as replicas_read. Newly located blocks may then do better. */
bool hdfs_read(const HdfsReader *reader, const Hdfs__LocatedBlocks *blocks, uint64_t offset, uint64_t length,
               Sink *sink, GError **error);

/* As `hadoop fs -checksum` has it: the algorithm's name, a space, and the MD5 in hexadecimal. */
char *hdfs_get_checksum(const HdfsReader *reader, const Hdfs__LocatedBlocks *blocks, GError **error);
