/* Runs a fuzz target, without libFuzzer, on each file of a directory and on cut and altered copies of it. */
#include "tests/fuzz/fuzz.h"
#include <glib.h>
#include <string.h>

enum {
    N_VARIANTS = 100
};

/* The copy has the exact size, so that a sanitizer sees a read past its end. */
static void run_copy(const char *data, size_t size, GRand *random)
{
    g_autofree uint8_t *copy = g_malloc(MAX(size, 1));

    memcpy(copy, data, size);
    if (random != NULL && size > 0)
        copy[g_rand_int(random) % size] ^= 1 << g_rand_int_range(random, 0, 8);
    LLVMFuzzerTestOneInput(copy, size);
}

static void replay(const char *path)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autofree char *data = NULL;
    size_t size = 0;

    g_printerr("%s\n", path);
    if (!g_file_get_contents(path, &data, &size, NULL))
        g_error("cannot read %s", path);
    run_copy(data, size, NULL);
    for (size_t i = 0; i < N_VARIANTS; i++) {
        run_copy(data, size * i / N_VARIANTS, NULL);
        run_copy(data, size, random);
    }
}

int main(int argc, char **argv)
{
    g_autoptr(GDir) dir = argc == 2 ? g_dir_open(argv[1], 0, NULL) : NULL;
    unsigned count = 0;

    for (const char *name = NULL; dir != NULL && (name = g_dir_read_name(dir)) != NULL; count++) {
        g_autofree char *path = g_build_filename(argv[1], name, NULL);
        replay(path);
    }
    if (count == 0)
        g_printerr("usage: %s DIRECTORY, which must hold at least one input\n", argv[0]);
    return count == 0;
}
