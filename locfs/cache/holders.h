/* Who holds what. nmd is the authority on containers: it names them all whenever it attaches, and its holders
 * outlive its connection. Any other holder ends with whoever made it. */
#pragma once
#include "locfs/cache/claim.h"
#include "locfs/content/content.h"

typedef struct Holders Holders;

/* Takes a Localized or Failed event. Must not release any holder. */
typedef void (*HolderListener)(void *data, const Locfs__Message *event);

Holders *holders_new(Worker *worker);

/* A holder outside nmd, which the caller releases. `scope` is a user's or an application's, or NULL for
 * one that holds only PUBLIC resources. */
Holder *holder_new(Holders *holders, const char *id, Scope *scope, const Account *requester,
                   HolderListener listener, void *data);
void holder_release(Holder *holder);
/* Uses the request's credentials, index and specs. */
void holder_acquire(Holder *holder, const Locfs__Acquire *request);
const char *holder_get_id(const Holder *holder);
unsigned holders_get_count(const Holders *holders);

/* nmd's side, as in locfs.proto. holders_attach with NULL says that it has gone. */
void holders_attach(Holders *holders, Channel *nmd);
Channel *holders_get_nmd(const Holders *holders);
bool holders_acquire(Holders *holders, const Locfs__Acquire *request, GError **error);
void holders_release(Holders *holders, const char *id);
void holders_release_application(Holders *holders, const Scope *application);
void holders_set_credentials(Holders *holders, const Locfs__SetCredentials *request);
void holders_sync(Holders *holders);
void holders_note_killed(Holders *holders, uint64_t id);

/* False while an application is open that nmd has not spoken for since this worker started. */
bool holders_are_known(const Holders *holders);

void holders_flush(Holders *holders);
void holders_report_disks(Holders *holders);
void holders_on_wait(Content *content, int64_t blocked_us);

/* Fails every resource that shows the content, and has nmd kill their holders. While nmd is away it leaves
 * the content as it is, to be tried again. */
void holders_on_breakage(Content *content, const GError *cause);
/* Records that any container which nmd later names as a holder of the resource is to be killed. */
void holders_condemn(Holders *holders, const Tracker__Resource *record, const char *cause);
/* Fails the blocked reads of a broken content, unless a holder is still to be killed. */
void holders_fail_reads_if_killed(Holders *holders, Content *content);
