/* A container's environment, by stock's rules. Values are shell text, to be read inside double quotes. */
#pragma once
#include "common/conf/conf.h"
#include "proto/nmd_store.pb-c.h"

/* Variables in the order in which they were first set. */
typedef struct {
    GPtrArray *names;
    GHashTable *values;
} NmEnvironment;

NmEnvironment *nm_environment_new(void);
void nm_environment_free(NmEnvironment *environment);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(NmEnvironment, nm_environment_free)

void nm_environment_set(NmEnvironment *environment, const char *name, const char *shell_text);
/* Sets a value that the shell will leave as it is. */
void nm_environment_set_literal(NmEnvironment *environment, const char *name, const char *text);
const char *nm_environment_get(const NmEnvironment *environment, const char *name);

/* The names, each after those that its value refers to, as far as cycles allow. The strings are borrowed. */
GPtrArray *nm_environment_sort(const NmEnvironment *environment);

/* What the node adds to every job's environment. */
typedef struct {
    GStrv daemon;             /* nmd's own environment, with what Hadoop's start scripts would have added */
    NmEnvironment *inherited; /* its whitelisted part */
    NmEnvironment *admin;
    const char *forced_path; /* or NULL */
    bool needs_add_opens;    /* the node's Java is 17 or later */
} NmEnvironmentRules;

void nm_environment_rules_read(NmEnvironmentRules *rules, const Conf *conf, char **daemon);
void nm_environment_rules_clear(NmEnvironmentRules *rules);

/* The job's variables with the administrator's. With `literal`, the job's values are plain text. */
NmEnvironment *nm_environment_of_job(const NmEnvironmentRules *rules, const Nmd__Context *context,
                                     const char *log_dir, bool literal);

/* Replaces <LOG_DIR>, <CPS>, <ADD_OPENS>, {{ and }}. */
char *nm_environment_expand(const NmEnvironmentRules *rules, const char *text, const char *log_dir);

/* Makes text stand for itself inside double quotes. */
char *nm_shell_escape(const char *text);

/* The length of the variable name at the start of text. */
size_t nm_shell_name_length(const char *text);
