#include "common/log.h"
#include "common/fd.h"
#include <time.h>
#include <unistd.h>

static const char *name_of(GLogLevelFlags level)
{
    if (level & (G_LOG_LEVEL_ERROR | G_LOG_LEVEL_CRITICAL))
        return "ERROR";
    if (level & G_LOG_LEVEL_WARNING)
        return "WARN";
    return level & G_LOG_LEVEL_MESSAGE ? "INFO" : "DEBUG";
}

static void write_line(const char *, GLogLevelFlags level, const char *message, void *verbose)
{
    if (verbose == NULL && level & (G_LOG_LEVEL_DEBUG | G_LOG_LEVEL_INFO))
        return;

    g_autoptr(GString) line = g_string_sized_new(256);
    int64_t now_us = g_get_real_time();
    time_t seconds = now_us / G_USEC_PER_SEC;
    struct tm local;
    char stamp[32] = "";

    if (localtime_r(&seconds, &local) == NULL || strftime(stamp, sizeof stamp, "%F %T", &local) == 0)
        stamp[0] = '\0';
    g_string_printf(line, "%s,%03d %s %s: ", stamp, (int)(now_us / 1000 % 1000), name_of(level),
                    g_get_prgname());
    for (const char *c = message; *c != '\0'; c++) {
        if (*c == '\n')
            g_string_append(line, "\\n");
        else if (g_ascii_iscntrl(*c))
            g_string_append_printf(line, "\\x%02x", *c);
        else
            g_string_append_c(line, *c);
    }
    g_string_append_c(line, '\n');
    fd_write(STDERR_FILENO, line->str, line->len);
}

void log_init(const char *program)
{
    g_set_prgname(program);
    g_log_set_default_handler(write_line, GINT_TO_POINTER(g_getenv("G_MESSAGES_DEBUG") != NULL));
}
