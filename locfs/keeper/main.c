#include "common/log.h"
#include "locfs/keeper/handover.h"
#include "locfs/keeper/keeper.h"
#include "tracker/tracker.h"
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

enum {
    EXIT_USAGE = 2
};

typedef struct {
    char *conf_dir;
    gboolean check, states, version;
} Options;

static bool parse_options(Options *options, int argc, char **argv, GError **error)
{
    const GOptionEntry entries[] = {
        {"conf", 0, 0, G_OPTION_ARG_FILENAME, (void *)&options->conf_dir,
         "Hadoop's configuration directory (default: $HADOOP_CONF_DIR)", "DIR"},
        {"check", 0, 0, G_OPTION_ARG_NONE, &options->check, "Check the configuration, and mount nothing"},
        {"states", 0, 0, G_OPTION_ARG_NONE, &options->states, "Print the resource state machine as Markdown"},
        {"version", 0, 0, G_OPTION_ARG_NONE, &options->version, "Print the version"},
        {NULL},
    };
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);

    g_option_context_set_summary(context,
                                 "Mounts a YARN node's local dirs, and serves containers' files from them.\n"
                                 "Runs in the foreground. SIGTERM removes the mounts; SIGUSR2 upgrades.");
    g_option_context_add_main_entries(context, entries, NULL);
    if (!g_option_context_parse(context, &argc, &argv, error))
        return false;
    if (argc > 1)
        g_set_error(error, G_OPTION_ERROR, G_OPTION_ERROR_FAILED, "unexpected argument %s", argv[1]);
    return argc <= 1;
}

static bool check(const Conf *conf, GError **error)
{
    g_autoptr(Settings) settings = settings_read(conf, error);

    if (settings != NULL)
        g_print("locfs " VERSION " accepts %s, and " HANDOVER_ACCEPTANCE, conf_get_dir(conf));
    return settings != NULL;
}

static bool serve(const Conf *conf, const char *invoked_as, GError **error)
{
    /* Not /proc/self/exe: an upgrade may be a symlink that now leads elsewhere. */
    g_autofree char *program = g_find_program_in_path(invoked_as);
    struct rlimit files;

    if (program == NULL)
        program = g_file_read_link("/proc/self/exe", error);
    if (program == NULL)
        return false;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    umask(S_IWGRP | S_IWOTH);
    prctl(PR_SET_NAME, "locfs");
    return keeper_run(conf, program, error);
}

int main(int argc, char **argv)
{
    const char *invoked_as = argv[0];
    g_autoptr(GError) error = NULL;
    Options options = {};

    log_init("locfs");
    bool parsed = parse_options(&options, argc, argv, &error);
    g_autofree char *conf_dir = options.conf_dir;

    if (!parsed) {
        g_printerr("locfs: %s (see locfs --help)\n", error->message);
        return EXIT_USAGE;
    }
    if (options.version || options.states) {
        g_autofree char *text = options.version ? g_strdup("locfs " VERSION "\n") : tracker_describe_states();

        g_print("%s", text);
        return EXIT_SUCCESS;
    }
    g_autoptr(Conf) conf = conf_load(conf_dir, &error);
    if (conf == NULL || !(options.check ? check(conf, &error) : serve(conf, invoked_as, &error))) {
        g_printerr("locfs: %s\n", error->message);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
