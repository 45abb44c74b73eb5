/* The key server of HDFS's encryption zones. */
#pragma once
#include "locfs/source/backend.h"

/* Has the KMS decrypt one file's key, with the caller's rights. */
GBytes *kms_decrypt_key(Visit *visit, NameNode *namenode, const Hdfs__FileEncryptionInfo *info,
                        GError **error);
