/* Host names and "host:port" addresses. Look-ups block for as long as the system's resolver allows. */
#pragma once
#include <glib.h>
#include <netdb.h>
#include <stdint.h>

typedef struct addrinfo AddressList;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AddressList, freeaddrinfo)

/* Returns the host of "host", "host:port" or "[IPv6]:port". *port holds the default on entry, or 0 if a port
 * is required. */
char *address_split(const char *address, uint16_t *port, GError **error);

/* A name that does not exist is NODE_ERROR_INVALID; a resolver's failure is NODE_ERROR_UNAVAILABLE. */
AddressList *address_resolve(const char *host, uint16_t port, GError **error);

/* The host's IP addresses as text. Never NULL. */
GStrv address_get_numbers(const char *host);

/* The lower-case name that the host's address maps back to, or else `host` itself. As in Java, a name counts
 * only if it resolves to that address again. */
char *address_get_canonical_name(const char *host);
