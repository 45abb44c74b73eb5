#include "locfs/source/libcurl.h"
#include "common/error.h"
#include <dlfcn.h>

static bool load(Libcurl *curl, GError **error)
{
    void *library = dlopen("libcurl.so.4", RTLD_LAZY | RTLD_LOCAL);
    bool found = library != NULL;

#define LIBCURL_FIND(name) found = found && (curl->name = dlsym(library, "curl_" #name)) != NULL;
    LIBCURL_FUNCTIONS(LIBCURL_FIND)
    if (!found)
        return error_set(error, NODE_ERROR_UNSUPPORTED, "cannot load libcurl 7.66 or later: %s", dlerror());
    return curl->global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ||
           error_set(error, NODE_ERROR_FAILED, "cannot initialize libcurl");
}

const Libcurl *libcurl_load(GError **error)
{
    static GMutex lock;
    static Libcurl curl;
    static bool loaded;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

    loaded = loaded || load(&curl, error);
    return loaded ? &curl : NULL;
}
