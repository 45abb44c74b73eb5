#include "tests/fuzz/fuzz.h"
#include "common/fd.h"
#include <sys/mman.h>

int fuzz_open_file(const void *data, size_t size)
{
    int fd = memfd_create("fuzz", MFD_CLOEXEC);

    if (fd < 0 || !fd_write_at(fd, data, size, 0))
        g_error("cannot make a file in memory");
    return fd;
}
