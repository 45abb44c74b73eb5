#include "locfs/source/check.h"
#include "common/error.h"
#include "locfs/source/ancestors.h"
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

static bool check_timestamp(const SourceFile *file, int64_t timestamp_ms, GError **error)
{
    return timestamp_ms == SOURCE_ANY_TIMESTAMP || file->mtime_ms == timestamp_ms ||
           error_set(error, NODE_ERROR_CHANGED,
                     "changed on src filesystem - expected: %" G_GINT64_FORMAT ", was: %" G_GINT64_FORMAT,
                     timestamp_ms, file->mtime_ms);
}

static bool check_mode(const SourceFile *file, const char *path, GError **error)
{
    unsigned needed = file->is_dir ? S_IROTH | S_IXOTH : S_IROTH;

    return (file->handle->mode & needed) == needed ||
           error_set(error, NODE_ERROR_DENIED,
                     "is not publicly accessible and as such cannot be part of the public cache: "
                     "others may not read %s",
                     path);
}

static int compare_paths(const void *left, const void *right)
{
    return strcmp((*(SourceFile *const *)left)->path, (*(SourceFile *const *)right)->path);
}

static bool add_children(Visit *visit, const Backend *backend, const SourceFile *directory, const char *path,
                         GPtrArray *files, GError **error)
{
    g_autoptr(GPtrArray) children = g_ptr_array_new_with_free_func((GDestroyNotify)source_file_free);

    if (strlen(directory->path) >= PATH_MAX)
        return error_set(error, NODE_ERROR_LIMIT, "a path in the directory is longer than %d bytes",
                         PATH_MAX);
    if (!backend->list(visit, path, children, error))
        return false;
    if (files->len + children->len > MAX_SOURCE_FILES)
        return error_set(error, NODE_ERROR_LIMIT, "the directory holds more than %d entries",
                         MAX_SOURCE_FILES);

    g_ptr_array_sort(children, compare_paths);
    for (guint i = 0; i < children->len; i++) {
        SourceFile *child = g_steal_pointer(&children->pdata[i]);
        g_autofree char *name = child->path;

        child->path = *directory->path == '\0' ? g_strdup(name) : url_join_path(directory->path, name);
        g_ptr_array_add(files, child);
    }
    return true;
}

/* A directory's own time does not change with the files further down. */
static void version_by_contents(const GPtrArray *files)
{
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
    SourceFile *top = files->pdata[0];

    for (guint i = 0; i < files->len; i++) {
        const SourceFile *file = files->pdata[i];
        Slice version = slice_of_bytes(file->version);

        g_checksum_update(sum, (const uint8_t *)file->path, (gssize)strlen(file->path) + 1);
        g_checksum_update(sum, version.data, (gssize)version.size);
        g_checksum_update(sum, (const uint8_t *)"", 1);
    }
    const char *text = g_checksum_get_string(sum);
    g_bytes_unref(top->version);
    top->version = g_bytes_new(text, strlen(text));
}

static bool walk(Visit *visit, const Backend *backend, GPtrArray *files, GError **error)
{
    for (guint i = 0; i < files->len; i++) {
        SourceFile *file = files->pdata[i];
        g_autofree char *path = url_join_path(visit->url.path, file->path);

        if (!cancel_check(visit->cancel, error) || (visit->must_be_public && !check_mode(file, path, error)))
            return false;
        if (file->is_dir ? !add_children(visit, backend, file, path, files, error)
                         : backend->admit != NULL && !backend->admit(visit, path, file, error))
            return false;
    }
    return true;
}

static GPtrArray *check_since(Visit *visit, const Backend *backend, int64_t timestamp_ms, int64_t since_us,
                              GError **error)
{
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func((GDestroyNotify)source_file_free);
    SourceFile *top = backend->describe(visit, visit->url.path, error);

    if (top == NULL)
        return NULL;
    g_ptr_array_add(files, top);
    if (!check_timestamp(top, timestamp_ms, error) || !walk(visit, backend, files, error))
        return NULL;
    if (visit->must_be_public && backend->get_mode != NULL &&
        !ancestors_check(visit, backend, visit->url.path, since_us, error))
        return NULL;
    if (top->is_dir)
        version_by_contents(files);
    return g_steal_pointer(&files);
}

GPtrArray *check_source(Visit *visit, const Backend *backend, int64_t timestamp_ms, GError **error)
{
    if (!visit->must_be_public)
        return check_since(visit, backend, timestamp_ms, 0, error);

    int64_t since_us = ancestors_enter(visit->sources->ancestors);
    GPtrArray *files = check_since(visit, backend, timestamp_ms, since_us, error);
    ancestors_leave(visit->sources->ancestors);
    return files;
}
