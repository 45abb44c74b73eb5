/* An application that has had a container on this node. Dispatcher thread only.
 *
 * Modules read the fields, and change an application only through the functions here. A pointer to one is
 * valid until NM_APPLICATION_FINISHED. */
#pragma once
#include "common/conf/accounts.h"
#include "nmd/container.h"

typedef struct NmNode NmNode;

typedef enum {
    NM_APP_NEW,
    NM_APP_INITING,
    NM_APP_RUNNING,
    NM_APP_FINISHING_CONTAINERS_WAIT,
    NM_APP_RESOURCES_CLEANINGUP,
    NM_APP_FINISHED,
    NM_APP_N_STATES
} NmApplicationState;

struct NmApplication {
    const char *id, *user;
    NmNode *node;
    Nmd__ApplicationRecord *record; /* opaque, log_context, view_acl, started_ms and current credentials */
    int state;                      /* an NmApplicationState */
    bool standalone;                /* made by `nmctl run`: the ResourceManager must not hear of it */
    Account *account;               /* who runs its containers; set from NM_APPLICATION_STARTED on */
    GQueue containers;              /* of NmContainer, oldest first, until they are forgotten */
    struct NmApplicationPrivate *priv;
};

const char *nm_application_get_state_name(const NmApplication *application);

/* Kills its containers (-107), then deletes its directories and resources. Idempotent. */
void nm_application_finish(NmApplication *application);

/* The ResourceManager's credentials replace the job's, for fetches and for logs. Copies them. */
void nm_application_set_credentials(NmApplication *application, const void *credentials, size_t size);

/* An application does not finish while it is held, and after a restart NM_APPLICATION_STARTED and
 * NM_APPLICATION_ENDED are announced again. Hold it in either event. */
void nm_application_hold(NmApplication *application);
void nm_application_release(NmApplication *application);
