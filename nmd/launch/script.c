#include "nmd/launch/script.h"

static void export(GString *text, const NmEnvironment *environment, const char *name)
{
    g_string_append_printf(text, "export %s=\"%s\"\n", name, nm_environment_get(environment, name));
}

static void export_all(GString *text, const NmEnvironment *environment, const GPtrArray *names,
                       const NmEnvironment *except)
{
    for (unsigned i = 0; i < names->len; i++) {
        if (except == NULL || nm_environment_get(except, names->pdata[i]) == NULL)
            export(text, environment, names->pdata[i]);
    }
}

static void redirect_output(GString *text, const char *log_dir)
{
    g_autofree char *dir = nm_shell_escape(log_dir);

    g_string_append_printf(text,
                           "export PRELAUNCH_OUT=\"%s/prelaunch.out\"\n"
                           "exec >\"${PRELAUNCH_OUT}\"\n"
                           "export PRELAUNCH_ERR=\"%s/" NM_PRELAUNCH_ERR "\"\n"
                           "exec 2>\"${PRELAUNCH_ERR}\"\n"
                           "echo \"Setting up env variables\"\n",
                           dir, dir);
}

static void run_commands(GString *text, const NmScript *script)
{
    g_string_append(text, "echo \"Launching container\"\nexec /bin/bash -c \"");
    for (size_t i = 0; i < script->context->n_commands; i++) {
        g_autofree char *command =
            nm_environment_expand(script->rules, script->context->commands[i], script->log_dir);

        g_string_append_printf(text, "%s%s", i > 0 ? " " : "", command);
    }
    g_string_append(text, "\"\n");
}

static void run_argv(GString *text, const Nmd__Context *context)
{
    g_string_append(text, "exec --");
    for (size_t i = 0; i < context->n_commands; i++) {
        g_autofree char *word = g_shell_quote(context->commands[i]);

        g_string_append_printf(text, " %s", word);
    }
    g_string_append_c(text, '\n');
}

static void fill_seed(const NmScript *script, const NmEnvironment *job, GPtrArray *seed)
{
    const char *path = g_environ_getenv(script->rules->daemon, "PATH");

    /* A job's $PATH means the node's. Seeded with the job's own text, it would lose the system's commands. */
    if (path != NULL && nm_environment_get(script->rules->inherited, "PATH") != NULL)
        g_ptr_array_add(seed, g_strconcat("PATH=", path, NULL));
    for (unsigned i = 0; script->seeded && i < job->names->len; i++) {
        const char *name = job->names->pdata[i];

        if (!g_str_equal(name, "PATH") && nm_environment_get(script->node, name) == NULL)
            g_ptr_array_add(seed, g_strconcat(name, "=", nm_environment_get(job, name), NULL));
    }
}

char *nm_script_write(const NmScript *script, GPtrArray *seed)
{
    g_autoptr(NmEnvironment) job =
        nm_environment_of_job(script->rules, script->context, script->log_dir, script->literal);
    g_autoptr(GPtrArray) order = nm_environment_sort(job);
    GString *text = g_string_new("#!/bin/bash\n\nset -o pipefail -e\n");

    if (!script->literal)
        redirect_output(text, script->log_dir);
    export_all(text, script->rules->inherited, script->rules->inherited->names, job);
    export_all(text, script->node, script->node->names, NULL);
    export_all(text, job, order, script->node);
    if (script->literal)
        run_argv(text, script->context);
    else
        run_commands(text, script);
    fill_seed(script, job, seed);
    return g_string_free(text, false);
}
