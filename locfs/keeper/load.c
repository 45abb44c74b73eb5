#include "locfs/keeper/load.h"
#include <fcntl.h>
#include <glib.h>
#include <unistd.h>

bool load_is_over_capacity(void)
{
    static int fd;
    static gsize n_processors;
    char text[128] = "";

    if (g_once_init_enter(&n_processors)) {
        fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
        g_once_init_leave(&n_processors, g_get_num_processors());
    }
    /* "0.20 0.18 0.12 RUNNABLE/THREADS PID", as in proc(5). */
    char *slash = pread(fd, text, sizeof text - 1, 0) > 0 ? strchr(text, '/') : NULL;
    const char *runnable = slash == NULL ? NULL : memrchr(text, ' ', (size_t)(slash - text));

    return runnable != NULL && g_ascii_strtoull(runnable, NULL, 10) > n_processors;
}
