/* A blocking Hadoop RPC client for one service, which may have several addresses. Thread-safe.
 * Connections are made on demand, reused by callers of the same identity and closed after 10 idle seconds. */
#pragma once
#include "common/cancel.h"
#include "proto/ipc/frame.h"
#include "proto/ipc/security.h"

typedef struct RpcClient RpcClient;

typedef struct {
    const char *protocol;         /* the Java interface's full name */
    const char *const *addresses; /* "host:port", ended by NULL; the one that last answered is tried first */
    /* The server's Kerberos principal is in this key, such as yarn.resourcemanager.principal. */
    const char *principal_key;
    /* The default of <principal_key>.pattern, a glob that is checked instead. May be NULL. */
    const char *principal_pattern;
    /* Callers authenticate with a token of this kind if they have one. NULL if the service has none. */
    const char *token_kind;
    /* The service named in such a token. NULL stands for the address. */
    const char *token_service;
    /* How long to keep trying while no address is reachable and active. With 0 each is tried once. */
    int retry_ms;
} RpcService;

/* Copies `service`. `conf` and `security` outlive the client. Reads ipc.client.rpc-timeout.ms and
 * ipc.client.connect.timeout. Contacts nobody. */
RpcClient *rpc_client_new(const Conf *conf, Security *security, const RpcService *service, GError **error);
void rpc_client_free(RpcClient *client);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RpcClient, rpc_client_free)

/* Returns the unpacked response. A request may reach the server twice, with the same call id.
 *
 * If the server threw, *exception (optional; the caller frees it) is the class's full name, and the error has
 * its first line. Codes: NODE_ERROR_UNAVAILABLE for an unreachable, standby or busy server, _TIMED_OUT,
 * _DENIED for failed authentication or access control, _NOT_FOUND for FileNotFoundException, else _FAILED. */
void *rpc_client_call(RpcClient *client, const Caller *caller, const char *method,
                      const ProtobufCMessage *request, const ProtobufCMessageDescriptor *response_type,
                      Cancel *cancel, char **exception, GError **error);
