#include "common/log.h"
#include "nmd/core.h"
#include "nmd/modules.h"
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    EXIT_USAGE = 2,
    /* A long deletion, or one on a hung disk, must not delay the next nmd, which takes it up again. */
    POOL_PATIENCE_S = 2,
    /* Modules wait for threads of their own, which a hung disk holds too. Giving up is as safe as a crash. */
    CLOSE_PATIENCE_S = 10,
};

static int fail(int status, const char *message)
{
    g_printerr("nmd: %s\n", message);
    return status;
}

static int print_states(void)
{
    g_autofree char *application = machine_to_markdown(&nm_application_machine);
    g_autofree char *container = machine_to_markdown(&nm_container_machine);

    g_print("%s\n%s", application, container);
    return EXIT_SUCCESS;
}

static int check(const char *conf_dir)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Conf) conf = conf_load(conf_dir, &error);

    log_init("nmd");
    if (conf == NULL || !nm_node_check(conf, &error) || !nm_modules_check(conf, &error))
        return fail(EXIT_FAILURE, error->message);
    return EXIT_SUCCESS;
}

/* Stock's JVM does the same, and containers inherit the limit. */
static void raise_file_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static void exit_with_success(int)
{
    _exit(EXIT_SUCCESS);
}

static void exit_with_failure(int)
{
    _exit(EXIT_FAILURE);
}

static int run(const char *conf_dir, char **argv)
{
    g_autoptr(GError) error = NULL;

    raise_file_limit();
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGHUP, SIG_IGN);
    log_init("nmd");
    g_autoptr(NmLauncher) launcher = nm_launcher_new(argv, &error);
    g_autoptr(Conf) conf = launcher != NULL ? conf_load(conf_dir, &error) : NULL;
    g_autoptr(NmNode) node =
        conf != NULL ? nm_node_new(conf, g_steal_pointer(&launcher), nm_modules, &error) : NULL;

    if (node == NULL)
        return fail(EXIT_FAILURE, error->message);
    int status = nm_node_run(node) ? EXIT_SUCCESS : EXIT_FAILURE;

    (void)signal(SIGALRM, status == EXIT_SUCCESS ? exit_with_success : exit_with_failure);
    alarm(CLOSE_PATIENCE_S);
    nm_node_close(node);
    alarm(POOL_PATIENCE_S);
    g_clear_pointer(&node, nm_node_free);
    alarm(0);
    return status;
}

int main(int argc, char **argv)
{
    if (argc == 2 && g_str_equal(argv[1], NM_LAUNCHER_OPTION))
        nm_launcher_main(argv);
    g_autofree char *conf_dir = NULL;
    gboolean wants_check = false, wants_version = false, wants_states = false;
    const GOptionEntry options[] = {
        {"conf", 0, 0, G_OPTION_ARG_FILENAME, &conf_dir, "Hadoop's configuration (default: $HADOOP_CONF_DIR)",
         "DIR"},
        {"check", 0, 0, G_OPTION_ARG_NONE, &wants_check, "Check the configuration, and start nothing", NULL},
        {"states", 0, 0, G_OPTION_ARG_NONE, &wants_states, "Print the state diagrams as Markdown", NULL},
        {"version", 0, 0, G_OPTION_ARG_NONE, &wants_version, "Print the version", NULL},
        {},
    };
    g_autoptr(GOptionContext) parser = g_option_context_new("- run YARN containers on this node");
    g_auto(GStrv) arguments = g_strdupv(argv);
    g_autoptr(GError) error = NULL;

    g_option_context_set_summary(parser,
                                 "Replaces the NodeManager. It stays in the foreground, and needs locfs.");
    g_option_context_add_main_entries(parser, options, NULL);
    if (!g_option_context_parse_strv(parser, &arguments, &error))
        return fail(EXIT_USAGE, error->message);
    if (arguments[1] != NULL)
        return fail(EXIT_USAGE, "takes only options (see nmd --help)");
    if (wants_version) {
        g_print("nmd " VERSION "\n");
        return EXIT_SUCCESS;
    }
    if (wants_states)
        return print_states();
    return wants_check ? check(conf_dir) : run(conf_dir, argv);
}
