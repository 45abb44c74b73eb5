/* Writes one HDFS file from start to end, in constant memory. One thread at a time; every call blocks.
 *
 * A broken pipeline is not repaired. After a failure, free the writer and write the file again in the same
 * session, which then avoids the DataNode that failed. */
#pragma once
#include "proto/hdfs_writer/session.h"

typedef struct HdfsWriter HdfsWriter;

/* Replaces a file of that name; its directory must exist. Block size and replication are the NameNode's
 * defaults, even in an erasure-coded directory. Borrows the session. */
HdfsWriter *hdfs_writer_create(const HdfsSession *session, const char *path, unsigned mode, GError **error);
/* Leaves a file that was not completed for the caller to delete. */
void hdfs_writer_free(HdfsWriter *writer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HdfsWriter, hdfs_writer_free)

bool hdfs_writer_write(HdfsWriter *writer, const void *data, size_t size, GError **error);

/* Succeeds once the NameNode has closed the file with all its bytes. */
bool hdfs_writer_complete(HdfsWriter *writer, GError **error);
