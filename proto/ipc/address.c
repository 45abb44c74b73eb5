#include "proto/ipc/address.h"
#include "common/error.h"
#include <string.h>

char *address_split(const char *address, uint16_t *port, GError **error)
{
    bool bracketed = address[0] == '[' && strchr(address, ']') != NULL;
    const char *host = bracketed ? address + 1 : address;
    size_t host_length = strcspn(host, bracketed ? "]" : ":");
    const char *rest = host + host_length + (bracketed ? 1 : 0);
    guint64 number = *port;

    if (*rest != '\0' &&
        (*rest != ':' || !g_ascii_string_to_unsigned(rest + 1, 10, 1, UINT16_MAX, &number, NULL)))
        number = 0;
    if (host_length == 0 || number == 0) {
        error_format(error, NODE_ERROR_INVALID, "\"%s\" is not a valid host:port address", address);
        return NULL;
    }
    *port = (uint16_t)number;
    return g_strndup(host, host_length);
}

AddressList *address_resolve(const char *host, uint16_t port, GError **error)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    g_autofree char *service = g_strdup_printf("%u", port);
    AddressList *found = NULL;
    int code = getaddrinfo(host, service, &hints, &found);

    if (code == 0)
        return found;
    error_format(error,
                 code == EAI_NONAME || code == EAI_NODATA ? NODE_ERROR_INVALID : NODE_ERROR_UNAVAILABLE,
                 "cannot resolve %s: %s", host, gai_strerror(code));
    return NULL;
}

GStrv address_get_numbers(const char *host)
{
    g_autoptr(AddressList) found = address_resolve(host, 0, NULL);
    GPtrArray *numbers = g_ptr_array_new();
    char text[NI_MAXHOST];

    for (const AddressList *each = found; each != NULL; each = each->ai_next)
        if (getnameinfo(each->ai_addr, each->ai_addrlen, text, sizeof text, NULL, 0, NI_NUMERICHOST) == 0)
            g_ptr_array_add(numbers, g_strdup(text));
    g_ptr_array_add(numbers, NULL);
    return (GStrv)g_ptr_array_free(numbers, false);
}

static bool leads_to(const char *name, const AddressList *address)
{
    g_autoptr(AddressList) found = address_resolve(name, 0, NULL);

    for (const AddressList *each = found; each != NULL; each = each->ai_next)
        if (each->ai_addrlen == address->ai_addrlen &&
            memcmp(each->ai_addr, address->ai_addr, each->ai_addrlen) == 0)
            return true;
    return false;
}

char *address_get_canonical_name(const char *host)
{
    g_autoptr(AddressList) found = address_resolve(host, 0, NULL);
    char name[NI_MAXHOST];
    bool named =
        found != NULL &&
        getnameinfo(found->ai_addr, found->ai_addrlen, name, sizeof name, NULL, 0, NI_NAMEREQD) == 0 &&
        leads_to(name, found);

    return g_ascii_strdown(named ? name : host, -1);
}
