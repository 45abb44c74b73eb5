/* Hadoop's REST services, WebHDFS and the KMS: authentication, HA and remote exceptions. */
#pragma once
#include "locfs/source/backend.h"
#include <jansson.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

typedef struct {
    bool uses_tls;
    const char *const *addresses; /* "host[:port]", ended by NULL */
    int *active;                  /* atomic: the index of the address to try first */
    uint16_t default_port;
    const char *token_kind;
    const char *token_service; /* looked for before each address; may be NULL */
    bool token_in_header;      /* and not in the query */
} HadoopWebService;

/* Asks each address until one is active, waiting out a failover, and returns a 2xx reply. `target` is the
 * encoded path with a query. With a `body`, which is JSON, the request is a POST. */
HttpReply *hadoop_web_open(Visit *visit, const HadoopWebService *service, const char *target,
                           const char *body, GError **error);

/* The same, and parses the reply. */
json_t *hadoop_web_get_json(Visit *visit, const HadoopWebService *service, const char *target,
                            const char *body, GError **error);
