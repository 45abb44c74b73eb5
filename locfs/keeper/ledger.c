#include "locfs/keeper/ledger.h"
#include "common/error.h"
#include "common/fd.h"
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

int ledger_create(GError **error)
{
    auto_fd int fd = memfd_create("locfs-ledger", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    const uint32_t version = LEDGER_VERSION;

    if (fd < 0 || ftruncate(fd, sizeof(Ledger)) != 0 || !fd_write_at(fd, &version, sizeof version, 0) ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) != 0) {
        error_format_errno(error, "cannot allocate shared memory");
        return -1;
    }
    return fd_steal(&fd);
}

Ledger *ledger_map(int fd, GError **error)
{
    uint32_t version = 0;

    if (!fd_read_at(fd, &version, sizeof version, 0) || version != LEDGER_VERSION) {
        error_format(error, NODE_ERROR_UNSUPPORTED, "the mount's state has format %u, not %d", version,
                     LEDGER_VERSION);
        return NULL;
    }
    Ledger *ledger = mmap(NULL, sizeof *ledger, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (ledger == MAP_FAILED) {
        error_format_errno(error, "cannot map shared memory");
        return NULL;
    }
    return ledger;
}

void ledger_unmap(Ledger *ledger)
{
    munmap(ledger, sizeof *ledger);
}

unsigned ledger_count_slots(const Ledger *ledger)
{
    unsigned n_slots = ledger->n_slots;

    return MIN(n_slots, (unsigned)LEDGER_MAX_SLOTS);
}

void ledger_forget(Ledger *ledger, uint64_t unique)
{
    for (unsigned i = 0; i < LEDGER_MAX_THREADS; i++) {
        if (ledger->inboxes[i].header.unique == unique)
            ledger->inboxes[i].header.unique = 0;
    }
    for (unsigned i = 0; i < ledger_count_slots(ledger); i++) {
        if (ledger->slots[i].header.unique == unique)
            ledger->slots[i].in_use = false;
    }
}
