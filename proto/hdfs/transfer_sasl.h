/* Authentication and encryption of a new DataNode connection. For datanode.c. */
#pragma once
#include "proto/hdfs/datanode.h"

/* Does nothing where the cluster asks for neither. */
bool transfer_sasl_secure(Stream *stream, NameNode *namenode, const Caller *caller, uint16_t port,
                          const Rpc__Token *block_token, Cancel *cancel, GError **error);
