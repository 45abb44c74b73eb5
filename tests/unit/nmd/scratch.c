#include "tests/unit/nmd/scratch.h"
#include "common/fd.h"
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static char *root;
static GPtrArray *strings;

int scratch_set_up(void **)
{
    umask(022);
    root = g_dir_make_tmp("nmd-unit-XXXXXX", NULL);
    strings = g_ptr_array_new_with_free_func(g_free);
    return root != NULL && chmod(root, 0755) == 0 ? chdir(root) : -1;
}

int scratch_tear_down(void **)
{
    bool removed = chdir("/") == 0 && fd_remove_tree(AT_FDCWD, root, NULL);

    g_clear_pointer(&root, g_free);
    g_clear_pointer(&strings, g_ptr_array_unref);
    return removed ? 0 : -1;
}

static const char *keep(char *text)
{
    g_ptr_array_add(strings, text);
    return text;
}

const char *scratch_path(const char *relative)
{
    return keep(g_build_filename(root, relative, NULL));
}

void scratch_write(const char *path, const char *text)
{
    g_autofree char *dir = g_path_get_dirname(path);

    assert_int_equal(g_mkdir_with_parents(dir, 0755), 0);
    assert_true(g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0644, NULL));
}

const char *scratch_read(const char *path)
{
    char *text = NULL;

    return g_file_get_contents(path, &text, NULL, NULL) ? keep(text) : "";
}

void assert_contains(const char *text, const char *part)
{
    if (text == NULL || strstr(text, part) == NULL)
        fail_msg("\"%s\" is not in: %s", part, text != NULL ? text : "(nothing)");
}

void assert_error_says(GError **error, const char *part)
{
    assert_contains(*error != NULL ? (*error)->message : NULL, part);
    g_clear_error(error);
}
