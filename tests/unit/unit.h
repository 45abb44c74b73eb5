/* cmocka with the headers that it needs first, and a scratch directory. */
#pragma once
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "common/error.h"
#include "common/fd.h"
#include <cmocka.h>
#include <fcntl.h>

typedef struct {
    char *path;
    int fd;
} Scratch;

static inline Scratch scratch_new(void)
{
    Scratch scratch = {g_dir_make_tmp("unit-XXXXXX", NULL), -1};

    assert_non_null(scratch.path);
    scratch.fd = open(scratch.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return scratch;
}

static inline void scratch_clear(Scratch *scratch)
{
    fd_clear(&scratch->fd);
    assert_true(fd_remove_tree(AT_FDCWD, scratch->path, NULL));
    g_free(scratch->path);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Scratch, scratch_clear)
