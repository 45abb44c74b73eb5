/* The secrets with which the ResourceManager signs tokens, kept across restarts. Dispatcher thread only. */
#pragma once
#include "nmd/store.h"
#include "proto/yarn_service.pb-c.h"

typedef enum {
    NM_KEY_CONTAINER_TOKEN,
    NM_KEY_NM_TOKEN,
} NmKeyKind;

enum {
    NM_NO_RESOURCE_MANAGER = -1
};

typedef struct NmKeys NmKeys;

/* Loads what the store has. With a NULL store, keys live in memory only. */
NmKeys *nm_keys_new(NmStore *store);
void nm_keys_free(NmKeys *keys);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(NmKeys, nm_keys_free)

/* A key with a new id becomes current, and the current one previous. NULL changes nothing. */
void nm_keys_roll(NmKeys *keys, NmKeyKind kind, const Yarn__MasterKey *key);

/* These three give NULL if there is no such key. Results are valid until the keys change. */
const Yarn__MasterKey *nm_keys_get_current(const NmKeys *keys, NmKeyKind kind);
/* Among the current and the previous key. */
const Yarn__MasterKey *nm_keys_find(const NmKeys *keys, NmKeyKind kind, int32_t key_id);
/* Also the key that the token's attempt has kept. */
const Yarn__MasterKey *nm_keys_find_for_attempt(const NmKeys *keys, const Yarn__NMTokenIdentifier *token);

/* An attempt keeps the key of its last start, however often keys roll, until its application is forgotten. */
void nm_keys_keep_for_attempt(NmKeys *keys, const Yarn__NMTokenIdentifier *token);
void nm_keys_forget_application(NmKeys *keys, const char *application);

/* Tells one run of a ResourceManager from the next. */
int64_t nm_keys_get_rm_identifier(const NmKeys *keys);
void nm_keys_set_rm_identifier(NmKeys *keys, int64_t identifier);
