#include "locfs/source/ancestors.h"
#include "common/error.h"
#include <string.h>
#include <sys/stat.h>

enum {
    CANCEL_POLL_US = 50000
};

typedef struct {
    bool pending;
    int64_t answered_us; /* 0 after a failure */
    unsigned mode;
} Answer;

struct Ancestors {
    GMutex lock;
    GCond answered;
    unsigned n_checks;
    GHashTable *answers; /* by URL; emptied whenever no check runs */
};

Ancestors *ancestors_new(void)
{
    Ancestors *ancestors = g_new0(Ancestors, 1);

    g_mutex_init(&ancestors->lock);
    g_cond_init(&ancestors->answered);
    ancestors->answers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return ancestors;
}

void ancestors_free(Ancestors *ancestors)
{
    g_hash_table_unref(ancestors->answers);
    g_cond_clear(&ancestors->answered);
    g_mutex_clear(&ancestors->lock);
    g_free(ancestors);
}

int64_t ancestors_enter(Ancestors *ancestors)
{
    g_mutex_lock(&ancestors->lock);
    ancestors->n_checks++;
    g_mutex_unlock(&ancestors->lock);
    return g_get_monotonic_time();
}

void ancestors_leave(Ancestors *ancestors)
{
    g_mutex_lock(&ancestors->lock);
    if (--ancestors->n_checks == 0)
        g_hash_table_remove_all(ancestors->answers);
    g_mutex_unlock(&ancestors->lock);
}

static bool get_mode(Visit *visit, const Backend *backend, const char *path, int64_t since_us, unsigned *mode,
                     GError **error)
{
    Ancestors *ancestors = visit->sources->ancestors;
    g_autofree char *key = g_strconcat(visit->url.scheme, "://", visit->url.authority, path, NULL);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&ancestors->lock);
    Answer *answer = g_hash_table_lookup(ancestors->answers, key);

    if (answer == NULL) {
        answer = g_new0(Answer, 1);
        g_hash_table_insert(ancestors->answers, g_steal_pointer(&key), answer);
    }
    while (answer->answered_us <= since_us && answer->pending) {
        if (!cancel_check(visit->cancel, error))
            return false;
        g_cond_wait_until(&ancestors->answered, &ancestors->lock, g_get_monotonic_time() + CANCEL_POLL_US);
    }
    if (answer->answered_us > since_us) {
        *mode = answer->mode;
        return true;
    }

    answer->pending = true;
    g_mutex_unlock(&ancestors->lock);
    bool found = backend->get_mode(visit, path, mode, error);
    g_mutex_lock(&ancestors->lock);
    *answer = (Answer){.answered_us = found ? g_get_monotonic_time() : 0, .mode = *mode};
    g_cond_broadcast(&ancestors->answered);
    return found;
}

bool ancestors_check(Visit *visit, const Backend *backend, const char *path, int64_t since_us, GError **error)
{
    for (const char *slash = path; slash != NULL && slash[1] != '\0'; slash = strchr(slash + 1, '/')) {
        g_autofree char *directory = g_strndup(path, (size_t)MAX(1, slash - path));
        unsigned mode = 0;

        if (!get_mode(visit, backend, directory, since_us, &mode, error))
            return false;
        if (!(mode & S_IXOTH))
            return error_set(error, NODE_ERROR_DENIED,
                             "is not publicly accessible and as such cannot be part of the public cache: "
                             "others may not search %s",
                             directory);
    }
    return true;
}
