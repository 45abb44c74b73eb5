#include "nmd/yarn/keys.h"
#include "nmd/yarn/ids.h"
#include "proto/control/channel.h"
#include <inttypes.h>
#include <string.h>

#define KEY_PREFIX "yarn/key/"
#define RM_IDENTIFIER "yarn/rm-identifier"

PROTO_AUTOPTR(Yarn__MasterKey)

struct NmKeys {
    NmStore *store;
    GHashTable *by_name; /* its name in the store -> Yarn__MasterKey */
    int64_t rm_identifier;
};

static const char *const current_names[] = {KEY_PREFIX "container/current", KEY_PREFIX "node/current"};
static const char *const previous_names[] = {KEY_PREFIX "container/previous", KEY_PREFIX "node/previous"};

static char *attempt_name(const Yarn__ApplicationAttemptId *attempt)
{
    g_autofree char *application = nm_application_id_format(attempt->application_id);

    return g_strdup_printf(KEY_PREFIX "%s/%" PRId32, application, attempt->attempt_id);
}

static void load_key(const char *name, const void *value, size_t size, void *data)
{
    NmKeys *keys = data;
    Yarn__MasterKey *key = yarn__master_key__unpack(NULL, size, value);

    if (key != NULL)
        g_hash_table_insert(keys->by_name, g_strdup(name), key);
}

static void load_rm_identifier(const char *, const void *value, size_t size, void *data)
{
    NmKeys *keys = data;

    if (size == sizeof keys->rm_identifier)
        memcpy(&keys->rm_identifier, value, size);
}

NmKeys *nm_keys_new(NmStore *store)
{
    NmKeys *keys = g_new0(NmKeys, 1);

    keys->store = store;
    keys->by_name =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)proto_free_Yarn__MasterKey);
    keys->rm_identifier = NM_NO_RESOURCE_MANAGER;
    if (store != NULL) {
        nm_store_foreach(store, KEY_PREFIX, load_key, keys);
        nm_store_foreach(store, RM_IDENTIFIER, load_rm_identifier, keys);
    }
    return keys;
}

void nm_keys_free(NmKeys *keys)
{
    g_hash_table_unref(keys->by_name);
    g_free(keys);
}

static void put(NmKeys *keys, const char *name, const Yarn__MasterKey *key)
{
    if (keys->store != NULL) {
        g_autoptr(GBytes) packed = proto_pack(&key->base);

        nm_store_put(keys->store, name, g_bytes_get_data(packed, NULL), g_bytes_get_size(packed));
    }
    g_hash_table_insert(keys->by_name, g_strdup(name), proto_copy(&key->base));
}

static const Yarn__MasterKey *get_if(const NmKeys *keys, const char *name, int32_t key_id)
{
    const Yarn__MasterKey *key = g_hash_table_lookup(keys->by_name, name);

    return key != NULL && key->key_id == key_id ? key : NULL;
}

const Yarn__MasterKey *nm_keys_get_current(const NmKeys *keys, NmKeyKind kind)
{
    return g_hash_table_lookup(keys->by_name, current_names[kind]);
}

void nm_keys_roll(NmKeys *keys, NmKeyKind kind, const Yarn__MasterKey *key)
{
    const Yarn__MasterKey *current = nm_keys_get_current(keys, kind);

    if (key == NULL || (current != NULL && current->key_id == key->key_id))
        return;
    if (current != NULL) {
        put(keys, previous_names[kind], current);
        g_message("the master key for %s tokens has rolled", kind == NM_KEY_NM_TOKEN ? "node" : "container");
    }
    put(keys, current_names[kind], key);
}

const Yarn__MasterKey *nm_keys_find(const NmKeys *keys, NmKeyKind kind, int32_t key_id)
{
    const Yarn__MasterKey *key = get_if(keys, current_names[kind], key_id);

    return key != NULL ? key : get_if(keys, previous_names[kind], key_id);
}

const Yarn__MasterKey *nm_keys_find_for_attempt(const NmKeys *keys, const Yarn__NMTokenIdentifier *token)
{
    const Yarn__MasterKey *key = nm_keys_find(keys, NM_KEY_NM_TOKEN, token->key_id);
    if (key != NULL)
        return key;

    g_autofree char *name = attempt_name(token->app_attempt_id);
    return get_if(keys, name, token->key_id);
}

void nm_keys_keep_for_attempt(NmKeys *keys, const Yarn__NMTokenIdentifier *token)
{
    const Yarn__MasterKey *key = nm_keys_find(keys, NM_KEY_NM_TOKEN, token->key_id);
    g_autofree char *name = attempt_name(token->app_attempt_id);

    if (key != NULL && get_if(keys, name, token->key_id) == NULL)
        put(keys, name, key);
}

void nm_keys_forget_application(NmKeys *keys, const char *application)
{
    g_autofree char *prefix = g_strconcat(KEY_PREFIX, application, "/", NULL);
    GHashTableIter iterator;
    void *name = NULL;

    g_hash_table_iter_init(&iterator, keys->by_name);
    while (g_hash_table_iter_next(&iterator, &name, NULL)) {
        if (!g_str_has_prefix(name, prefix))
            continue;
        if (keys->store != NULL)
            nm_store_delete(keys->store, name);
        g_hash_table_iter_remove(&iterator);
    }
}

int64_t nm_keys_get_rm_identifier(const NmKeys *keys)
{
    return keys->rm_identifier;
}

void nm_keys_set_rm_identifier(NmKeys *keys, int64_t identifier)
{
    keys->rm_identifier = identifier;
    if (keys->store != NULL)
        nm_store_put(keys->store, RM_IDENTIFIER, &identifier, sizeof identifier);
}
