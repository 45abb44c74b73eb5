#include "tracker/records.h"

static DbKey hash_key(const Tracker__Key *key)
{
    g_autoptr(GBytes) packed = proto_pack(&key->base);
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    DbKey digest = {.size = DB_DIGEST_SIZE};

    g_checksum_update(checksum, g_bytes_get_data(packed, NULL), (gssize)g_bytes_get_size(packed));
    g_checksum_get_digest(checksum, digest.bytes, &digest.size);
    return digest;
}

Tracker__Resource *records_find_resource(DbView *view, const Tracker__Key *key)
{
    g_autoptr(Tracker__Place) place = db_get(view, DB_KEYS, hash_key(key));

    return place == NULL ? NULL : db_get(view, DB_RESOURCES, db_key(place->content_id));
}

static DbKey lru_key(const Tracker__Resource *resource)
{
    return db_key_pair(resource->retired ? 0 : (uint64_t)resource->last_use_ms, resource->id);
}

static void put_place(Db *db, DbTable table, DbKey key, uint64_t id, uint64_t offset)
{
    Tracker__Place place = TRACKER__PLACE__INIT;

    place.content_id = id;
    place.offset = offset;
    db_put(db, table, key, &place.base);
}

static void add_reference(Db *db, uint64_t content_id)
{
    g_autoptr(Tracker__Content) content = db_get(db_get_batch(db), DB_CONTENTS, db_key(content_id));

    g_assert(content != NULL);
    content->references++;
    db_put(db, DB_CONTENTS, db_key(content_id), &content->base);
}

void records_put_resource(Db *db, const Tracker__Resource *resource)
{
    g_autoptr(Tracker__Resource) old = db_get(db_get_batch(db), DB_RESOURCES, db_key(resource->id));
    Tracker__Meta *meta = db_get_meta(db);

    if (old == NULL) {
        add_reference(db, resource->content_id);
        db_put(db, DB_MEMBERS, db_key_pair(resource->key->scope_id, resource->id), NULL);
        if (!resource->retired)
            put_place(db, DB_KEYS, hash_key(resource->key), resource->id, 0);
    } else {
        db_delete(db, DB_LRU, lru_key(old));
        if (resource->retired && !old->retired)
            db_delete(db, DB_KEYS, hash_key(resource->key));
        meta->stored_bytes -= old->written_bytes;
        meta->unshared_bytes -= old->written_bytes + old->unshared_bytes;
    }
    meta->stored_bytes += resource->written_bytes;
    meta->unshared_bytes += resource->written_bytes + resource->unshared_bytes;
    db_put(db, DB_LRU, lru_key(resource), NULL);
    db_put(db, DB_RESOURCES, db_key(resource->id), &resource->base);
}

void records_put_content(Db *db, const Tracker__Content *content)
{
    g_autoptr(Tracker__Content) old = db_get(db_get_batch(db), DB_CONTENTS, db_key(content->id));
    Tracker__Content copy = *content;

    copy.references = old == NULL ? 0 : old->references;
    db_get_meta(db)->stored_bytes += content->stored_bytes - (old == NULL ? 0 : old->stored_bytes);
    for (size_t i = old == NULL ? 0 : old->n_lender_ids; i < content->n_lender_ids; i++)
        add_reference(db, content->lender_ids[i]);
    db_put(db, DB_CONTENTS, db_key(content->id), &copy.base);
}

void records_offer(Db *db, const uint8_t digest[DB_DIGEST_SIZE], uint64_t content_id, uint64_t offset)
{
    DbKey offer = db_key(content_id);

    memcpy(offer.bytes + offer.size, digest, DB_DIGEST_SIZE);
    offer.size += DB_DIGEST_SIZE;
    db_put(db, DB_OFFERS, offer, NULL);
    put_place(db, DB_DIGESTS, db_key_bytes(digest, DB_DIGEST_SIZE), content_id, offset);
}

/* Deletes the first key that starts with id, and says which it was. */
static bool take_first(Db *db, DbTable table, uint64_t id, DbKey *key)
{
    *key = db_key(id);
    if (!db_seek(db_get_batch(db), table, key) || db_key_get(key, 0) != id)
        return false;
    db_delete(db, table, *key);
    return true;
}

void records_withdraw_offers(Db *db, uint64_t content_id)
{
    for (DbKey offer; take_first(db, DB_OFFERS, content_id, &offer);) {
        DbKey digest = db_key_bytes(offer.bytes + sizeof content_id, DB_DIGEST_SIZE);
        g_autoptr(Tracker__Place) place = db_get(db_get_batch(db), DB_DIGESTS, digest);

        if (place != NULL && place->content_id == content_id)
            db_delete(db, DB_DIGESTS, digest);
    }
}

void records_trash_content(Db *db, uint64_t id, const char *disk)
{
    Tracker__Trash trash = TRACKER__TRASH__INIT;

    trash.disk = (char *)disk;
    trash.has_content_id = true;
    trash.content_id = id;
    db_put(db, DB_TRASH, db_key_pair(id, 1), &trash.base);
}

static void remove_content(Db *db, const Tracker__Content *content)
{
    static const DbTable tables[] = {DB_CONTENTS, DB_LAYOUTS, DB_PRESENCE, DB_LOANS, DB_ATTRIBUTES};

    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
        for (DbKey key; take_first(db, tables[i], content->id, &key);)
            continue;
    }
    records_withdraw_offers(db, content->id);
    db_get_meta(db)->stored_bytes -= content->stored_bytes;
    records_trash_content(db, content->id, content->disk);
}

static void drop_reference(Db *db, uint64_t content_id)
{
    g_autoptr(GArray) ids = g_array_append_val(g_array_new(false, false, sizeof content_id), content_id);

    for (unsigned i = 0; i < ids->len; i++) {
        DbKey key = db_key(g_array_index(ids, uint64_t, i));
        g_autoptr(Tracker__Content) content = db_get(db_get_batch(db), DB_CONTENTS, key);

        g_assert(content != NULL);
        if (--content->references > 0) {
            db_put(db, DB_CONTENTS, key, &content->base);
        } else {
            remove_content(db, content);
            g_array_append_vals(ids, content->lender_ids, (unsigned)content->n_lender_ids);
        }
    }
}

void records_remove_resource(Db *db, uint64_t id, const char *path)
{
    g_autoptr(Tracker__Resource) resource = db_get(db_get_batch(db), DB_RESOURCES, db_key(id));
    Tracker__Trash trash = TRACKER__TRASH__INIT;

    if (resource == NULL)
        return;
    db_delete(db, DB_RESOURCES, db_key(id));
    db_delete(db, DB_LRU, lru_key(resource));
    db_delete(db, DB_MEMBERS, db_key_pair(resource->key->scope_id, id));
    if (!resource->retired)
        db_delete(db, DB_KEYS, hash_key(resource->key));
    db_get_meta(db)->stored_bytes -= resource->written_bytes;
    db_get_meta(db)->unshared_bytes -= resource->written_bytes + resource->unshared_bytes;
    trash.disk = resource->disk;
    trash.resource = resource;
    trash.path = (char *)path;
    db_put(db, DB_TRASH, db_key_pair(id, 0), &trash.base);
    drop_reference(db, resource->content_id);
}

void records_put_scope(Db *db, const Tracker__Scope *scope)
{
    db_put(db, DB_SCOPES, db_key(scope->id), &scope->base);
    if (scope->application == NULL)
        db_put(db, DB_USERS, db_key_bytes(scope->user, strlen(scope->user)), &scope->base);
}
