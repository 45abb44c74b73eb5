/* A whole core in the test's process, which launches real containers beside a scripted locfs. Containers find
 * the test's scratch directory in $T. */
#pragma once
#include "nmd/core.h"
#include "tests/unit/nmd/scratch.h"
#include "tests/unit/nmd/scripted_locfs.h"

#define APPLICATION "application_1_0001"
/* Shell, for a container. */
#define AWAIT_GO "until [ -e $T/go ]; do sleep 0.01; done; "

typedef struct {
    char **argv;
    GString *site;
    Conf *conf;
    NmNode *node;
    ScriptedLocfs *locfs;
    GString *events; /* a line for each event that a module hears */
    bool holds_ended_applications;
} Rig;

extern Rig rig;

int rig_set_up(void **state);
int rig_tear_down(void **state);
#define rig_test(test) cmocka_unit_test_setup_teardown(test, rig_set_up, rig_tear_down)

/* For the next boot. The key is without "yarn.nodemanager.". */
void rig_configure(const char *key, const char *value);
void rig_boot(void);
/* Ends the node at once, keeping only what it has stored. */
void rig_halt(void);

void rig_step(int64_t started_us, const char *condition);
#define rig_await(condition)                                         \
    for (int64_t started_us = g_get_monotonic_time(); !(condition);) \
    rig_step(started_us, #condition)

typedef struct {
    const char *command;
    const char *link, *url;
    Nmd__Retry *retry;
    int64_t memory_mb;
    bool opportunistic;
    const char *service_data;
} Job;

/* The caller frees it. */
Nmd__Context *rig_make_context(Job job);
NmContainer *rig_try_start(const char *id, Job job, GError **error);
NmContainer *rig_start(const char *id, Job job);
NmContainer *rig_find(const char *id);
/* Waits for its end, and returns its exit status. */
int rig_wait(const char *id);
/* Waits until the file in the scratch directory holds that text. */
void rig_await_file(const char *name, const char *text);
