/* launch_container.sh. It keeps stock's two rounds of shell parsing, and forks nothing. */
#pragma once
#include "nmd/launch/environment.h"

#define NM_SCRIPT_NAME "launch_container.sh"
#define NM_PRELAUNCH_ERR "prelaunch.err"

typedef struct {
    const NmEnvironmentRules *rules;
    const Nmd__Context *context;
    const NmEnvironment *node; /* overrides the job's variables */
    const char *log_dir;
    bool literal; /* the commands are an argv, no text is shell, and output is not redirected */
    bool seeded;  /* the shell starts with the job's unexpanded values, as under stock's default executor */
} NmScript;

/* Adds the NAME=VALUE strings that the shell starts with to `seed`, which must free them. */
char *nm_script_write(const NmScript *script, GPtrArray *seed);
