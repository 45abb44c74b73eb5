#include "locfs/keeper/handover.h"
#include "common/conf/service.h"
#include "common/error.h"
#include "common/fd.h"
#include "locfs/keeper/child.h"
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#define LISTENER "socket"
#define PREVIOUS "previous"

enum {
    FIRST_PASSED_FD = 3,
    CHECK_TIMEOUT_MS = 5000,
};

static const char *const fd_suffixes[VOLUME_N_FDS] = {
    [VOLUME_DIR] = ".dir", [VOLUME_ROOT] = ".root", [VOLUME_DEVICE] = ".device", [VOLUME_LEDGER] = ".ledger"};

static char *name_of(const Volume *volume, int which)
{
    return g_strconcat(volume->name, fd_suffixes[which], NULL);
}

static void store(const char *name, int fd)
{
    /* Watching the device would wake the service manager for every request. */
    g_autofree char *state =
        g_strconcat(fd >= 0 ? "FDSTORE=1\nFDPOLL=0" : "FDSTOREREMOVE=1", "\nFDNAME=", name, NULL);

    service_notify(state, &fd, fd >= 0);
}

void handover_store_volume(const Volume *volume)
{
    for (int i = 0; i < VOLUME_N_FDS; i++) {
        g_autofree char *name = name_of(volume, i);

        store(name, volume->fds[i]);
    }
}

void handover_store_listener(int listener)
{
    store(LISTENER, listener);
}

static void receive_volume(Volume *volume, const Settings *settings)
{
    GError *error = NULL;
    bool any = false;

    for (int i = 0; i < VOLUME_N_FDS; i++) {
        g_autofree char *name = name_of(volume, i);

        volume->fds[i] = service_take_stored_fd(name);
        any = any || volume->fds[i] >= 0;
    }
    if (!any || volume_adopt(volume, &error))
        return;
    g_warning("%s: cannot take over the earlier mount: %s", volume->path, error->message);
    pid_t unmounter = volume_release(volume, settings, error);
    if (unmounter > 0)
        child_await_end(unmounter, settings->disk_timeout_ms);
    handover_store_volume(volume);
}

static bool is_configured(const Estate *estate, const char *name)
{
    for (unsigned i = 0; i < estate->n_volumes; i++) {
        if (g_str_has_prefix(name, estate->volumes[i].name))
            return true;
    }
    return false;
}

static void drop_strays(const Estate *estate)
{
    const char *list = g_getenv("LISTEN_FDNAMES");
    g_auto(GStrv) names = g_strsplit(list != NULL ? list : "", ":", -1);

    for (char **name = names; *name != NULL; name++) {
        if (!g_str_has_prefix(*name, "locfs-") || is_configured(estate, *name))
            continue;
        auto_fd int fd = service_take_stored_fd(*name);
        if (fd >= 0 && g_str_has_suffix(*name, fd_suffixes[VOLUME_ROOT]))
            place_detach(fd, MNT_FORCE);
        store(*name, -1);
    }
}

void handover_receive(Estate *estate)
{
    estate->listener = service_take_stored_fd(LISTENER);
    drop_strays(estate);
    for (unsigned i = 0; i < estate->n_volumes; i++)
        receive_volume(&estate->volumes[i], estate->settings);
}

bool handover_check(const char *program, const Conf *conf, GError **error)
{
    auto_fd int output = memfd_create("locfs-check", MFD_CLOEXEC);
    char message[1024] = "";
    int status = 0;

    if (output < 0)
        return error_set_errno(error, "cannot allocate memory");
    pid_t pid = child_fork("locfs-check", &output, 1, error);
    if (pid < 0)
        return false;
    if (pid == 0) {
        if (dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0)
            execl(program, program, "--conf", conf_get_dir(conf), "--check", (char *)NULL);
        dprintf(output, "%s", g_strerror(errno));
        _exit(EXIT_FAILURE);
    }
    if (!child_await_end(pid, CHECK_TIMEOUT_MS)) {
        kill(pid, SIGKILL);
        return error_set(error, NODE_ERROR_TIMED_OUT, "cannot upgrade to %s: it does not answer", program);
    }
    if (waitpid(pid, &status, 0) == pid && status == 0 &&
        pread(output, message, sizeof message - 1, 0) >= 0 && strstr(message, HANDOVER_ACCEPTANCE) != NULL)
        return true;
    if (pread(output, message, sizeof message - 1, 0) <= 0)
        g_strlcpy(message, "it is not a working locfs", sizeof message);
    return error_set(error, NODE_ERROR_FAILED, "cannot upgrade to %s: %s", program, g_strstrip(message));
}

typedef struct {
    GArray *fds;
    GString *names;
} Baggage;

static void pack(Baggage *baggage, const char *name, int fd)
{
    if (fd < 0)
        return;
    g_array_append_val(baggage->fds, fd);
    g_string_append_printf(baggage->names, "%s%s", baggage->names->len > 0 ? ":" : "", name);
}

/* Puts the descriptors at 3, 4 and so on, over whatever is there. *binary moves out of their way. */
static bool arrange(GArray *fds, int *binary)
{
    int first_free = FIRST_PASSED_FD + (int)fds->len;
    int *numbers = (int *)(void *)fds->data;

    *binary = fcntl(*binary, F_DUPFD_CLOEXEC, first_free);
    for (unsigned i = 0; i < fds->len; i++)
        numbers[i] = fcntl(numbers[i], F_DUPFD_CLOEXEC, first_free);
    for (unsigned i = 0; i < fds->len; i++) {
        if (dup2(numbers[i], FIRST_PASSED_FD + (int)i) < 0)
            return false;
    }
    return *binary >= 0;
}

static void set_number(const char *variable, unsigned number)
{
    g_autofree char *text = g_strdup_printf("%u", number);

    g_setenv(variable, text, true);
}

/* Runs `program` or, if it is given, `binary`. Goes back to `previous` if the kernel refuses. */
[[noreturn]] static void replace_process(const Estate *estate, const char *program, int binary, int previous)
{
    Baggage baggage = {g_array_new(false, false, sizeof(int)), g_string_new(NULL)};
    char *const arguments[] = {(char *)program, "--conf", (char *)conf_get_dir(estate->conf), NULL};
    bool is_upgrade = binary < 0;
    int fallback = is_upgrade ? previous : binary;

    pack(&baggage, LISTENER, estate->listener);
    pack(&baggage, PREVIOUS, previous);
    for (const Volume *volume = estate->volumes; volume < estate->volumes + estate->n_volumes; volume++) {
        for (int i = 0; i < VOLUME_N_FDS; i++) {
            g_autofree char *name = name_of(volume, i);

            pack(&baggage, name, volume->fds[i]);
        }
    }
    set_number("LISTEN_PID", (unsigned)getpid());
    set_number("LISTEN_FDS", baggage.fds->len);
    g_setenv("LISTEN_FDNAMES", baggage.names->str, true);
    if (arrange(baggage.fds, &fallback)) {
        if (is_upgrade) {
            execv(program, arguments);
            g_warning("cannot run %s, so the present version goes on: %s", program, g_strerror(errno));
        }
        fexecve(fallback, arguments, environ);
    }
    g_critical("cannot start the next keeper: %s", g_strerror(errno));
    _exit(EXIT_FAILURE);
}

void handover_upgrade(const Estate *estate, const char *program)
{
    replace_process(estate, program, -1, open("/proc/self/exe", O_PATH | O_CLOEXEC));
}

int handover_take_previous(void)
{
    return service_take_stored_fd(PREVIOUS);
}

void handover_roll_back(const Estate *estate, int previous, const char *program)
{
    replace_process(estate, program, previous, -1);
}
