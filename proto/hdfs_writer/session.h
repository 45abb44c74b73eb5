/* One caller's changes to one HDFS name space. One thread at a time; every call blocks. */
#pragma once
#include "proto/hdfs/namenode.h"
#include "proto/hdfs_write.pb-c.h"

typedef struct {
    NameNode *namenode;
    Caller caller;
    Cancel *cancel;
    /* Of Hdfs__DatanodeInfo: those that failed a write, and get no further block. Only writers need it. */
    GPtrArray *suspects;
} HdfsSession;

GPtrArray *hdfs_suspects_new(void);

/* A method of ClientProtocol whose answer says nothing. */
bool hdfs_session_call(const HdfsSession *session, const char *method, const ProtobufCMessage *request,
                       const ProtobufCMessageDescriptor *response_type, GError **error);

/* Missing parents get the same mode, and no umask applies. An existing directory is left as it is. */
bool hdfs_session_make_dirs(const HdfsSession *session, const char *path, unsigned mode, GError **error);
bool hdfs_session_set_group(const HdfsSession *session, const char *path, const char *group, GError **error);
/* Replaces a file at `to`. */
bool hdfs_session_rename(const HdfsSession *session, const char *from, const char *to, GError **error);
/* A missing file is success. */
bool hdfs_session_delete(const HdfsSession *session, const char *path, GError **error);

/* The names in `dir` that are longer than `prefix` and begin with it, in order. */
GPtrArray *hdfs_session_list(const HdfsSession *session, const char *dir, const char *prefix, GError **error);
