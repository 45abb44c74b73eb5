/* The node: its applications, containers, dirs and services. Dispatcher thread only. Results are borrowed
 * unless a comment says otherwise. */
#pragma once
#include "common/conf/conf.h"
#include "common/pool.h"
#include "nmd/dirs.h"
#include "nmd/module.h"
#include "nmd/store.h"
#include "proto/ipc/security.h"

typedef enum {
    NM_PHASE_STARTING,
    NM_PHASE_RUNNING,
    NM_PHASE_DRAINING,
    NM_PHASE_STOPPING,
} NmPhase;

/* Each module fills in its own fields when it starts. The node frees the strings. */
typedef struct {
    char *host;             /* NM_HOST; the machine's name until it is replaced */
    int port;               /* NM_PORT; 0 on a single node */
    int http_port;          /* NM_HTTP_PORT */
    char *resource_manager; /* its address, while the node is registered */
    int64_t started_ms;
} NmIdentity;

/* Sums over containers, those of `nmctl run` included. "Allocated" ones have left the queue and not ended. */
typedef struct {
    int64_t memory_mb, allocated_memory_mb, opportunistic_memory_mb;
    int vcores, allocated_vcores, opportunistic_vcores;
    unsigned allocated, opportunistic, queued_guaranteed, queued_opportunistic, max_queued;
    NmUsage containers; /* as last sampled */
    NmUsage machine;    /* likewise, for the whole machine */
} NmLoad;

const Conf *nm_node_get_conf(const NmNode *node);
Pool *nm_node_get_pool(const NmNode *node); /* for blocking work; name a lane of your own */
Security *nm_node_get_security(const NmNode *node);
NmStore *nm_node_get_store(const NmNode *node);
const char *nm_node_get_state_dir(const NmNode *node);
const Account *nm_node_get_account(const NmNode *node); /* nmd.user */
NmIdentity *nm_node_get_identity(NmNode *node);
NmPhase nm_node_get_phase(const NmNode *node);
NmLoad nm_node_get_load(const NmNode *node);
NmDirs *nm_node_get_local_dirs(const NmNode *node); /* their health comes from locfs */
NmDirs *nm_node_get_log_dirs(const NmNode *node);   /* their health comes from nm_dirs_set_problem */

/* A started module's state, or NULL. */
void *nm_node_get_module(const NmNode *node, const NmModule *module);

/* For the ResourceManager's instructions. Capacity starts as yarn.nodemanager.resource.* says. */
void nm_node_set_capacity(NmNode *node, int64_t memory_mb, int vcores);
/* Opportunistic containers that wait beyond the limit are killed. A negative one is no limit. It never opens
 * or closes the queue, which is for the node's own settings to do. */
void nm_node_set_queue_limit(NmNode *node, int limit);

/* Why the node is unhealthy, or NULL: too few good dirs, and what modules have set. The caller frees it. */
char *nm_node_get_health_problem(const NmNode *node);
/* `source` tells one module's problem from another's. NULL clears it. */
void nm_node_set_health_problem(NmNode *node, const char *source, const char *problem);

/* Copies `start`. Call nm_store_flush before acknowledging it. Fails with NODE_ERROR_UNAVAILABLE unless the
 * node is RUNNING, NODE_ERROR_IN_USE if the id is known, NODE_ERROR_NOT_FOUND for data of a service that is
 * absent, and otherwise with NODE_ERROR_INVALID or NODE_ERROR_LIMIT. */
NmContainer *nm_node_start_container(NmNode *node, const Nmd__Start *start, GError **error);

NmContainer *nm_node_find_container(const NmNode *node, const char *id);
NmApplication *nm_node_find_application(const NmNode *node, const char *id);
/* Oldest first. The caller frees the array; nothing in it is freed before the loop's next turn. */
GPtrArray *nm_node_list_containers(const NmNode *node);
GPtrArray *nm_node_list_applications(const NmNode *node);

/* Registers a service, or replaces its metadata (NULL is empty). Once all modules have started, nmd refuses
 * to run if yarn.nodemanager.aux-services names one that nobody added. */
void nm_node_add_service(NmNode *node, const char *name, GBytes *metadata, NmServiceFunc on_data,
                         void *state);
const GPtrArray *nm_node_get_services(const NmNode *node); /* of NmService */

/* A hold taken in a module's start delays NM_NODE_READY. One taken in NM_NODE_STOPPING delays the exit, by
 * ten seconds at most. */
void nm_node_hold(NmNode *node);
void nm_node_release(NmNode *node);

/* Finishes every application and ends nmd. With a `failure`, which is logged, the exit status is 1. */
void nm_node_shut_down(NmNode *node, const char *failure);
/* In NM_NODE_STOPPING: whether containers are left running for the next nmd, so the node stays registered. */
bool nm_node_leaves_containers(const NmNode *node);
