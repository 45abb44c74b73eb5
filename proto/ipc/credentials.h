/* Hadoop's tokens, and Credentials, the file of tokens and secrets that a container gets. */
#pragma once
#include "proto/ipc/frame.h"

PROTO_AUTOPTR(Rpc__Token)
PROTO_AUTOPTR(Rpc__Credentials)

/* A bare token in Writable form, as in the shuffle's service data. Fails with NODE_ERROR_CORRUPT. */
Rpc__Token *token_parse(Slice bytes, GError **error);
void token_put(GByteArray *out, const Rpc__Token *token);
/* URL-safe base64 of the Writable form, for WebHDFS and the KMS. */
char *token_to_url_text(const Rpc__Token *token);

/* Reads either format. No bytes at all are empty Credentials. Every entry of `tokens` has a token.
 * Fails with NODE_ERROR_CORRUPT. */
Rpc__Credentials *credentials_parse(Slice bytes, GError **error);
/* Format 0, which every Hadoop version reads. */
GBytes *credentials_serialize(const Rpc__Credentials *credentials);

/* Borrowed, or NULL. A NULL service matches any. */
const Rpc__Token *credentials_find_token(const Rpc__Credentials *credentials, const char *kind,
                                         const char *service);

/* The token for a service named by its address, which may be written with the host's name or its IP address.
 * May look the name up. */
const Rpc__Token *credentials_find_token_for_host(const Rpc__Credentials *credentials, const char *kind,
                                                  const char *host, uint16_t port);
