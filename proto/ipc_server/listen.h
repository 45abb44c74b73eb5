/* TCP ports for the node's servers. */
#pragma once
#include <glib.h>
#include <stdint.h>

/* Returns a non-blocking, close-on-exec socket that listens on the host's address, IPv4 if it has one as in
 * Hadoop. A *port of 0 is replaced by the one that the kernel chose. */
int listen_on_host(const char *host, uint16_t *port, GError **error);

/* The address that listen_on_host would use, as text. */
char *listen_get_address(const char *host, GError **error);
