#include "nmd/launch/log_tails.h"
#include "common/fd.h"
#include "nmd/as_user.h"
#include "nmd/launch/script.h"
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_LISTED_FILES = 100
};

typedef struct {
    const Nmd__Launch *launch;
    const Account *account;
    GString *text;
} Tails;

static int open_log(const Tails *tails, const char *name, int flags)
{
    g_autofree char *path = g_build_filename(tails->launch->application, tails->launch->id, name, NULL);

    return nm_as_user_open(tails->account, tails->launch->log_root, path, flags, NULL);
}

static void append_tail(const Tails *tails, const char *name)
{
    auto_fd int fd = open_log(tails, name, O_RDONLY);
    off_t end = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
    size_t size = (size_t)CLAMP(end, 0, tails->launch->stderr_bytes);
    g_autofree char *bytes = g_malloc0(size + 1);

    if (fd < 0 || !fd_read_at(fd, bytes, size, (uint64_t)end - size))
        return;
    g_string_append_printf(tails->text, "Last %" G_GINT64_FORMAT " bytes of %s :\n",
                           tails->launch->stderr_bytes, name);
    g_string_append_len(tails->text, bytes, (gssize)size);
}

static bool is_later(const struct timespec *a, const struct timespec *b)
{
    return a->tv_sec != b->tv_sec ? a->tv_sec > b->tv_sec : a->tv_nsec > b->tv_nsec;
}

/* Lists the files if there are several, and returns the name of the newest. */
static char *choose_error_file(const Tails *tails, const glob_t *found)
{
    g_autoptr(GString) names = g_string_new(NULL);
    struct timespec newest = {};
    char *chosen = NULL;

    for (size_t i = 0; i < found->gl_pathc; i++) {
        g_autofree char *name = g_path_get_basename(found->gl_pathv[i]);
        struct stat status;

        if (i < MAX_LISTED_FILES)
            g_string_append_printf(names, "%s%s", i > 0 ? ", " : "", name);
        if (lstat(found->gl_pathv[i], &status) == 0 &&
            (chosen == NULL || is_later(&status.st_mtim, &newest))) {
            newest = status.st_mtim;
            g_free(chosen);
            chosen = g_steal_pointer(&name);
        }
    }
    if (found->gl_pathc > 1)
        g_string_append_printf(tails->text, "Error files: %s.\n", names->str);
    return chosen;
}

char *nm_log_tails_read(const Nmd__Launch *launch, const Account *account)
{
    g_autoptr(GString) text = g_string_new("Error file: " NM_PRELAUNCH_ERR ".\n");
    Tails tails = {launch, account, text};
    auto_fd int dir = open_log(&tails, NULL, O_RDONLY | O_DIRECTORY);
    g_autofree char *pattern = fd_path(dir, launch->stderr_pattern);
    glob_t found = {};

    append_tail(&tails, NM_PRELAUNCH_ERR);
    if (dir >= 0 && glob(pattern, GLOB_BRACE, NULL, &found) == 0) {
        g_autofree char *name = choose_error_file(&tails, &found);

        if (name != NULL)
            append_tail(&tails, name);
        g_string_append_c(text, '\n');
    }
    globfree(&found);
    return g_utf8_make_valid(text->str, (gssize)text->len);
}
