/* Changes to the tracker's tables that keep them, and the sums in Meta, in step. Writer's thread only. */
#pragma once
#include "tracker/db.h"

enum {
    PUBLIC_SCOPE_ID = 0
};

/* The resource that a key leads to, or NULL. */
Tracker__Resource *records_find_resource(DbView *view, const Tracker__Key *key);

/* Adds a resource, which takes a reference to its content, or stores a change to one. */
void records_put_resource(Db *db, const Tracker__Resource *resource);

/* Forgets a resource, and its content if nothing else refers to that. Both leave a Trash record.
 * `path` is the resource's, below the local dir. */
void records_remove_resource(Db *db, uint64_t id, const char *path);

/* Adds a content without references, or stores a change to one. Its reference count is kept as it is
 * stored, and a lender that is new in lender_ids gains a reference. */
void records_put_content(Db *db, const Tracker__Content *content);

/* Says where bytes with this digest are, for as long as that content lasts or until a later offer. */
void records_offer(Db *db, const uint8_t digest[DB_DIGEST_SIZE], uint64_t content_id, uint64_t offset);
/* Takes back all of a content's offers. */
void records_withdraw_offers(Db *db, uint64_t content_id);

/* Lists blobs that have no record for deletion. */
void records_trash_content(Db *db, uint64_t id, const char *disk);

void records_put_scope(Db *db, const Tracker__Scope *scope);
