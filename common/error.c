#include "common/error.h"
#include <errno.h>

G_DEFINE_QUARK(node_error, node_error)

static NodeError code_of_errno(int number)
{
    switch (number) {
    case ENOENT:
    case ENOTDIR:
        return NODE_ERROR_NOT_FOUND;
    case EACCES:
    case EPERM:
        return NODE_ERROR_DENIED;
    case ENOSPC:
    case EDQUOT:
        return NODE_ERROR_NO_SPACE;
    case EIO:
    case EROFS:
    case EUCLEAN:
        return NODE_ERROR_DISK;
    case ETIMEDOUT:
        return NODE_ERROR_TIMED_OUT;
    case ECANCELED:
        return NODE_ERROR_CANCELLED;
    case EAGAIN:
    case ECONNABORTED:
    case ECONNREFUSED:
    case ECONNRESET:
    case EHOSTUNREACH:
    case ENETUNREACH:
    case EPIPE:
        return NODE_ERROR_UNAVAILABLE;
    default:
        return NODE_ERROR_FAILED;
    }
}

void error_format(GError **error, NodeError code, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_propagate_error(error, g_error_new_valist(NODE_ERROR, (int)code, format, arguments));
    va_end(arguments);
}

void error_format_errno(GError **error, const char *format, ...)
{
    int number = errno;
    va_list arguments;

    va_start(arguments, format);
    char *what = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    error_format(error, code_of_errno(number), "%s: %s", what, g_strerror(number));
    g_free(what);
    errno = number;
}
