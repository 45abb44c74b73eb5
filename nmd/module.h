/* How a part of nmd joins the node. It exports one NmModule, which main.c lists. Every function is called on
 * the dispatcher (GLib's default main context), must not block, and may be NULL. */
#pragma once
#include "nmd/application.h"

typedef enum {
    NM_NODE_READY,          /* all modules have started, locfs is attached and no hold is left */
    NM_NODE_HEALTH_CHANGED, /* a dir, or nm_node_get_health_problem */
    NM_NODE_DRAINING,       /* new containers are refused from now on */
    NM_NODE_STOPPING,       /* applications have finished or are left running; hold the node for last calls */
} NmNodeEvent;

typedef enum {
    NM_APPLICATION_STARTED,     /* its account is known. Announced again after a restart */
    NM_APPLICATION_CREDENTIALS, /* record->credentials changed */
    NM_APPLICATION_ENDED,       /* finishing, and all its containers are DONE. Only after STARTED */
    NM_APPLICATION_FINISHED,    /* no hold is left, and it is about to be freed. May come without STARTED */
} NmApplicationEvent;

typedef enum {
    NM_CONTAINER_ADDED,     /* may precede NM_APPLICATION_STARTED. Announced again after a restart */
    NM_CONTAINER_LOCALIZED, /* ready for its first launch */
    NM_CONTAINER_LAUNCHED,  /* each time that it gets a process */
    NM_CONTAINER_UPDATED,   /* its allocation changed */
    NM_CONTAINER_DONE,      /* announced again after a restart, if it is not yet forgotten */
    NM_CONTAINER_FORGOTTEN, /* it is about to be freed */
} NmContainerEvent;

typedef struct {
    const char *name;
    /* Reads its settings and its part of the store, and listens. Recovered applications and containers can
     * be looked up already, and their events follow. An error ends nmd. A module that leaves *state NULL is
     * switched off, and is not called again. */
    bool (*start)(NmNode *node, void **state, GError **error);
    /* Frees the state, in the reverse order of starting. The loop does not run again. Pool jobs may still
     * be running, and the node waits for them afterwards. */
    void (*stop)(void *state);
    void (*on_node)(void *state, NmNodeEvent event);
    void (*on_application)(void *state, NmApplication *application, NmApplicationEvent event);
    void (*on_container)(void *state, NmContainer *container, NmContainerEvent event);
} NmModule;

/* Gives an auxiliary service the data that a container's context has for it, after NM_APPLICATION_STARTED
 * and before that container's launch. The node stores the latest data and repeats the call after a restart.
 * Data equal to the last is not repeated. */
typedef void (*NmServiceFunc)(void *state, const char *service, NmApplication *application, GBytes *data);

/* An entry of yarn.nodemanager.aux-services. */
typedef struct {
    char *name;
    GBytes *metadata; /* never NULL; goes into start responses and NM_AUX_SERVICE_<name> */
    NmServiceFunc on_data;
    void *state;
} NmService;
