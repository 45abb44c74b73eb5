#include "locfs/source/backend.h"
#include "common/error.h"
#include <string.h>

SourceFile *source_file_new(const char *path, uint64_t size, int64_t mtime_ms, GBytes *version)
{
    SourceFile *file = g_new(SourceFile, 1);

    *file = (SourceFile){.path = g_strdup(path),
                         .seekable = true,
                         .size = size,
                         .mtime_ms = mtime_ms,
                         .version = g_bytes_ref(version),
                         .handle = g_new0(SourceHandle, 1)};
    g_mutex_init(&file->handle->lock);
    return file;
}

void source_file_free(SourceFile *file)
{
    if (file == NULL)
        return;
    if (file->handle->state != NULL)
        file->handle->free_state(file->handle->state);
    g_mutex_clear(&file->handle->lock);
    g_free(file->handle);
    g_bytes_unref(file->version);
    g_free(file->path);
    g_free(file);
}

SourceFile *backend_new_file(bool is_dir, unsigned mode, uint64_t size, int64_t mtime_ms, const char *format,
                             ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    g_autoptr(GBytes) version = g_bytes_new_take(text, strlen(text));
    SourceFile *file = source_file_new("", is_dir ? 0 : size, mtime_ms, version);
    file->is_dir = is_dir;
    file->handle->mode = mode;
    return file;
}

bool backend_add_child(GPtrArray *children, SourceFile *child, const char *name, GError **error)
{
    g_ptr_array_add(children, child);
    g_free(child->path);
    child->path = g_strdup(name);
    if (*name == '\0' || strchr(name, '/') != NULL || g_str_equal(name, ".") || g_str_equal(name, ".."))
        return error_set(error, NODE_ERROR_INVALID, "a directory has an entry named \"%s\"", name);
    return children->len <= MAX_SOURCE_FILES ||
           error_set(error, NODE_ERROR_LIMIT, "a directory has more than %d entries", MAX_SOURCE_FILES);
}

bool backend_compare(const SourceFile *checked, const SourceFile *now, GError **error)
{
    return g_bytes_equal(checked->version, now->version) ||
           error_set(error, NODE_ERROR_CHANGED,
                     "changed on src filesystem while it was being read - expected: %" G_GINT64_FORMAT
                     " (%" G_GUINT64_FORMAT " bytes), was: %" G_GINT64_FORMAT " (%" G_GUINT64_FORMAT
                     " bytes)",
                     checked->mtime_ms, checked->size, now->mtime_ms, now->size);
}
