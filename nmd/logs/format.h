/* The file formats of aggregated logs. Failures gather in the NmLogOutput. */
#pragma once
#include "nmd/logs/output.h"

typedef struct {
    const char *application, *user;
    const char *view_acl; /* NULL if the application has none */
    const char *node_id;  /* host:port */
    const char *file_name;
    int64_t time_ms;
    bool compress;
} NmLogHeader;

typedef struct {
    const char *container, *name;
    int fd;
    int64_t size, modified_ms;
} NmLogFile;

typedef struct {
    const char *java_class; /* as in yarn.log-aggregation.file-controller.<name>.class */
    /* Borrows both arguments until `finish`. */
    void *(*begin)(NmLogOutput *output, const NmLogHeader *header);
    /* The files of one container must come together. */
    void (*add)(void *state, const NmLogFile *file);
    /* Frees the state. */
    void (*finish)(void *state);
} NmLogFormat;

extern const NmLogFormat nm_log_format_tfile, nm_log_format_indexed;
