#include "proto/ipc/exception.h"
#include "common/error.h"
#include <string.h>

enum {
    MAX_CAUSE_LENGTH = 1000
};

bool exception_to_error(const char *class_name, const char *message, GError **error)
{
    static const struct {
        const char *suffix;
        NodeError code;
    } codes[] = {
        {".StandbyException", NODE_ERROR_UNAVAILABLE},
        {".RetriableException", NODE_ERROR_UNAVAILABLE},
        {".ObserverRetryOnActiveException", NODE_ERROR_UNAVAILABLE},
        {".SafeModeException", NODE_ERROR_UNAVAILABLE},
        {".FileNotFoundException", NODE_ERROR_NOT_FOUND},
        {".AccessControlException", NODE_ERROR_DENIED},
        {".AuthorizationException", NODE_ERROR_DENIED},
        {".SaslException", NODE_ERROR_DENIED},
        {".SecurityException", NODE_ERROR_DENIED},
        {"$InvalidToken", NODE_ERROR_DENIED},
    };
    NodeError code = NODE_ERROR_FAILED;
    const char *dot = strrchr(class_name, '.');
    size_t length = MIN(strcspn(message, "\r\n"), MAX_CAUSE_LENGTH);
    g_autofree char *cause = g_utf8_make_valid(message, (gssize)length);
    g_autofree char *name = g_utf8_make_valid(dot != NULL ? dot + 1 : class_name, -1);

    for (size_t i = 0; i < G_N_ELEMENTS(codes); i++)
        if (g_str_has_suffix(class_name, codes[i].suffix))
            code = codes[i].code;
    /* A standby refuses tokens with a StandbyException inside another. */
    if (strstr(cause, "StandbyException") != NULL && code == NODE_ERROR_DENIED)
        code = NODE_ERROR_UNAVAILABLE;
    return error_set(error, code, "%s: %s", name, cause);
}
