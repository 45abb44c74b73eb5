#include "locfs/keeper/poison.h"
#include "locfs/keeper/device.h"
#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_CRASHES = 3
};

/* The process could swallow the error and go on with other code. But the worker wrote the pid down, and
 * must not be able to have root's processes killed. */
static bool kill_requester(const struct fuse_in_header *request)
{
    g_autofree char *path = g_strdup_printf("/proc/%u", request->pid);
    struct stat process;

    return stat(path, &process) == 0 && process.st_uid == request->uid && request->uid != 0 &&
           kill((pid_t)request->pid, SIGKILL) == 0;
}

static void remove_request(const Volume *volume, const struct fuse_in_header *request)
{
    bool killed = kill_requester(request);

    g_warning("%s: FUSE request %u on inode %" G_GUINT64_FORMAT
              " crashed %d workers, and is failed; process %u "
              "of uid %u made it%s",
              volume->path, request->opcode, (uint64_t)request->nodeid, MAX_CRASHES, request->pid,
              request->uid, killed ? ", and is killed" : "");
    device_fail_request(volume->fds[VOLUME_DEVICE], request->unique, EIO);
    ledger_forget(volume->ledger, request->unique);
}

static unsigned count_crashes(const GArray *suspects, unsigned n_earlier, const Suspect *suspect)
{
    for (unsigned i = 0; i < n_earlier; i++) {
        const Suspect *earlier = &g_array_index(suspects, Suspect, i);

        if (earlier->volume == suspect->volume && earlier->unique == suspect->unique)
            return earlier->n_crashes + 1;
    }
    return 1;
}

bool poison_search(const Estate *estate, GArray *suspects)
{
    unsigned n_earlier = suspects->len;
    bool found = false;

    for (unsigned index = 0; index < estate->n_volumes; index++) {
        const Volume *volume = &estate->volumes[index];

        for (unsigned i = 0; volume->state == VOLUME_MOUNTED && i < LEDGER_MAX_THREADS; i++) {
            Inbox *inbox = &volume->ledger->inboxes[i];
            const struct fuse_in_header request = inbox->header;
            Suspect suspect = {.volume = index, .unique = request.unique & ~DEVICE_RESENT_BIT};

            if (request.unique == 0 || (volume->ledger->uses_journal && !inbox->is_in_journal))
                continue;
            /* Or it would be blamed again for a worker that fails before it reads anything. */
            inbox->header.unique = 0;
            suspect.n_crashes = count_crashes(suspects, n_earlier, &suspect);
            if (suspect.n_crashes < MAX_CRASHES) {
                g_array_append_val(suspects, suspect);
            } else {
                remove_request(volume, &request);
                found = true;
            }
        }
    }
    g_array_remove_range(suspects, 0, n_earlier);
    return found;
}
