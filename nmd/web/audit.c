#include "nmd/web/audit.h"
#include "common/fd.h"
#include "nmd/application.h"
#include <unistd.h>

static void add_field(GString *line, const char *key, const char *value)
{
    if (value == NULL)
        return;
    g_string_append(line, key);
    for (; *value != '\0'; value++)
        g_string_append_c(line, g_ascii_iscntrl(*value) ? ' ' : *value);
}

/* Not by g_message, which would escape the tabs that audit parsers split on. */
void nm_audit(const char *user, const char *ip, const char *operation, const char *target,
              const char *failure, const char *application, const char *container)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autofree char *stamp = g_date_time_format(now, "%F %T");
    g_autoptr(GString) line = g_string_new(stamp);

    g_string_append_printf(line, ",%03d INFO NMAuditLogger: ", g_date_time_get_microsecond(now) / 1000);
    add_field(line, "USER=", user);
    add_field(line, "\tIP=", ip);
    add_field(line, "\tOPERATION=", operation);
    add_field(line, "\tTARGET=", target);
    add_field(line, "\tRESULT=", failure == NULL ? "SUCCESS" : "FAILURE");
    add_field(line, "\tDESCRIPTION=", failure);
    add_field(line, "\tAPPID=", application);
    add_field(line, "\tCONTAINERID=", container);
    g_string_append_c(line, '\n');
    fd_write(STDERR_FILENO, line->str, line->len);
}

void nm_audit_end(const NmContainer *container)
{
    const char *operation = "Container Finished - Succeeded", *failure = NULL;

    if (container->killed) {
        operation = "Container Finished - Killed";
    } else if (container->exit_status != 0) {
        operation = "Container Finished - Failed";
        failure = container->timeline.launched_ms != 0 ? "Container failed with state: EXITED_WITH_FAILURE"
                                                       : "Container failed with state: LOCALIZATION_FAILED";
    }
    nm_audit(container->user, NULL, operation, "ContainerImpl", failure, container->application->id,
             container->id);
}
