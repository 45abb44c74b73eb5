#include "tools/commands/commands.h"
#include "tools/private_node.h"
#include "tools/text.h"
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MANY G_MAXUINT

enum {
    EXIT_USAGE = 2
};

static const Command commands[] = {
    {"run", "[--] COMMAND [ARGUMENT]...", "Run a command in a container, and exit with its code", 1, MANY,
     command_run},
    {"ps", "", "List containers", 0, 0, command_ps},
    {"logs", "CONTAINER [FILE]...", "Print a container's logs", 1, MANY, command_logs},
    {"kill", "CONTAINER...", "Stop containers, or send them a signal", 1, MANY, command_kill},
    {"ls", "", "List cached resources", 0, 0, command_ls},
    {"info", "RESOURCE|CONTAINER", "Show all that is known about a resource or a container", 1, 1,
     command_info},
    {"fetch", "[URL]...", "Bring resources into the cache", 0, MANY, command_fetch},
    {"evict", "[RESOURCE]...", "Remove unused resources from the cache", 0, MANY, command_evict},
    {"pin", "RESOURCE...", "Protect resources from eviction", 1, MANY, command_pin},
    {"unpin", "RESOURCE...", "Let resources be evicted again", 1, MANY, command_unpin},
    {"verify", "[RESOURCE]...", "Check cached bytes, and fetch damaged ones again", 0, MANY, command_verify},
    {"status", "", "Show the state of both daemons and the disks", 0, 0, command_status},
    {"top", "", "Watch the node live", 0, 0, command_top},
    {"doctor", "", "Check a configuration and this host before the switch", 0, 0, command_doctor},
    {"upgrade", "", "Switch locfs to its newly installed binary, under running containers", 0, 0,
     command_upgrade},
    {"drain", "", "Let applications finish, stop both daemons and remove every mount", 0, 0, command_drain},
};

static void print_help(FILE *stream)
{
    fputs("Usage: nmctl [--conf DIR] COMMAND [OPTION]...\n"
          "Run containers on a YARN node, and manage its cache.\n\nCommands:\n",
          stream);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        fprintf(stream, "  %-9s %s\n", commands[i].name, commands[i].summary);
    fputs("\nOptions:\n"
          "      --conf DIR  Hadoop's configuration directory (default: $HADOOP_CONF_DIR)\n"
          "  -h, --help      Print this help; after a command, that command's\n"
          "      --version   Print the version\n\n"
          "Without a configuration, nmctl uses a private node of your own, with its cache in ~/.cache/nmd.\n"
          "A RESOURCE is an id from nmctl ls, a URL or a path.\n",
          stream);
}

static bool dispatch(Session *session, char **arguments, GError **error)
{
    g_auto(GStrv) copy = g_strdupv(arguments);
    gboolean help = false, version = false;
    const GOptionEntry options[] = {
        OPTION_TEXT("conf", &session->conf_dir, NULL, NULL),
        OPTION_FLAG("help", 'h', &help, NULL),
        OPTION_FLAG("version", 0, &version, NULL),
        {NULL},
    };
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);

    g_option_context_set_help_enabled(context, false);
    g_option_context_set_strict_posix(context, true);
    g_option_context_add_main_entries(context, options, NULL);
    if (!g_option_context_parse_strv(context, &copy, error))
        return false;
    if (version) {
        puts("nmctl " VERSION);
        return true;
    }
    if (help || copy[1] == NULL || strcmp(copy[1], "help") == 0) {
        session->exit_status = help || copy[1] != NULL ? EXIT_SUCCESS : EXIT_USAGE;
        print_help(session->exit_status == EXIT_SUCCESS ? stdout : stderr);
        return true;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        if (strcmp(copy[1], commands[i].name) == 0) {
            session->command = &commands[i];
            session->operands = g_strdupv(copy + 1);
            return commands[i].run(session, error);
        }
    }
    return session_misuse(error, "unknown command \"%s\"", copy[1]);
}

/* Otherwise a socket could take the place of a closed stream, and receive a container's output. */
static bool open_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return false;
    }
    return true;
}

int main(int argc, char **argv)
{
    g_auto(Session) session = SESSION_INIT;
    g_autoptr(GError) error = NULL;
    bool supervise = argc == 3 && strcmp(argv[1], PRIVATE_NODE_OPTION) == 0;

    if (!open_standard_streams())
        return EXIT_FAILURE;
    if (supervise ? private_node_supervise(argv[2], &error) : dispatch(&session, argv, &error)) {
        if (fflush(stdout) == 0 && !ferror(stdout))
            return session.exit_status;
        error_format_errno(&error, "cannot write the output");
    }
    if (error->domain != G_OPTION_ERROR) {
        text_warn("%s", error->message);
        return EXIT_FAILURE;
    }
    text_warn("%s (see nmctl %s%s--help)", error->message, session.command ? session.command->name : "",
              session.command ? " " : "");
    return EXIT_USAGE;
}
