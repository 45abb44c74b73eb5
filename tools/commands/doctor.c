#include "common/conf/accounts.h"
#include "common/conf/disk.h"
#include "common/conf/layout.h"
#include "common/conf/support.h"
#include "tools/commands/commands.h"
#include "tools/program.h"
#include "tools/record.h"
#include "tools/text.h"
#include <errno.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/utsname.h>
#include <unistd.h>

#define NM "yarn.nodemanager."

typedef enum {
    WORKS,
    IGNORED,
    REFUSED,
    MISSING,
    N_VERDICTS
} Verdict;

static const char *const verdict_names[] = {"works", "ignored", "refused", "missing"};

typedef struct {
    const Conf *conf; /* NULL if there is none, and only the host is examined */
    bool json;
    GString *sections[N_VERDICTS];
    unsigned counts[N_VERDICTS];
} Report;

static void append_member(GString *out, const char *name, const char *value)
{
    if (value != NULL)
        record_append_json_string(g_string_append(g_string_append(out, name), ":"), value);
}

/* `subject` is a key, or a part of the host. `remedy` may be NULL. */
G_GNUC_PRINTF(5, 6)
static void note(Report *report, Verdict verdict, const char *subject, const char *remedy, const char *format,
                 ...)
{
    const char *origin = report->conf != NULL ? conf_get_origin(report->conf, subject) : NULL;
    GString *out = report->sections[verdict];
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *detail = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    report->counts[verdict]++;
    if (report->json) {
        append_member(out, ",\n{\"verdict\"", verdict_names[verdict]);
        append_member(out, ",\"subject\"", subject);
        append_member(out, ",\"detail\"", detail);
        append_member(out, ",\"origin\"", origin);
        append_member(out, ",\"remedy\"", remedy);
        g_string_append_c(out, '}');
        return;
    }
    g_string_append_printf(out, "%-8s %s: ", verdict_names[verdict], subject);
    text_append(out, detail);
    if (origin != NULL && verdict != WORKS)
        text_append(g_string_append(out, "\n         set at "), origin);
    if (remedy != NULL)
        text_append(g_string_append(out, "\n         remedy: "), remedy);
    g_string_append_c(out, '\n');
}

static void check_kernel(Report *report)
{
    struct utsname host = {};
    g_autofree char *filesystems = NULL;

    uname(&host);
    g_autofree char *module = g_strdup_printf("/lib/modules/%s/kernel/fs/overlayfs", host.release);

    if (strverscmp(host.release, "5.1") < 0)
        note(report, MISSING, "kernel",
             "upgrade to Linux 5.1 or later, unless your vendor has backported FUSE 7.29",
             "Linux %s is too old for locfs", host.release);
    else
        note(report, WORKS, "kernel", NULL, "Linux %s", host.release);

    if (access("/dev/fuse", F_OK) != 0)
        note(report, MISSING, "/dev/fuse", "run `modprobe fuse`; in a container, pass `--device /dev/fuse`",
             "%s", g_strerror(errno));
    else if (report->conf == NULL && access("/dev/fuse", R_OK | W_OK) != 0)
        note(report, MISSING, "/dev/fuse", "run as root, or `chmod 666 /dev/fuse`", "you may not open it");
    else
        note(report, WORKS, "/dev/fuse", NULL, "present");

    g_file_get_contents("/proc/filesystems", &filesystems, NULL, NULL);
    if ((filesystems != NULL && strstr(filesystems, "\toverlay\n") != NULL) || access(module, F_OK) == 0)
        note(report, WORKS, "overlayfs", NULL, "present");
    else
        note(report, MISSING, "overlayfs", "run `modprobe overlay`",
             "private archives cannot be made writable");
}

/* Each daemon knows its own keys best. */
static void check_daemon(Report *report, const char *name)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *path = program_find(name, &error);
    g_autofree char *complaint = NULL;
    char *argv[] = {path, report->conf ? "--check" : "--version", "--conf",
                    report->conf ? (char *)conf_get_dir(report->conf) : "", NULL};
    int status = 0;

    if (path == NULL || !g_spawn_sync(NULL, argv, NULL, G_SPAWN_STDOUT_TO_DEV_NULL, NULL, NULL, NULL,
                                      &complaint, &status, &error)) {
        note(report, MISSING, name, "install all three programs in one directory", "%s", error->message);
        return;
    }
    const char *last_line = strrchr(g_strchomp(complaint), '\n');
    const char *cause = strstr(last_line != NULL ? last_line : complaint, ": ");

    if (status == 0)
        note(report, WORKS, name, NULL, "%s %s", path, report->conf ? "accepts this configuration" : "runs");
    else
        note(report, REFUSED, name, "mend that, and run nmctl doctor again", "%s",
             cause != NULL ? cause + 2 : "it does not run");
}

/* Returns whether all is accepted. */
static bool check_keys(Report *report)
{
    g_autoptr(GPtrArray) findings = support_review(report->conf);

    for (unsigned i = 0; i < findings->len; i++) {
        const SupportFinding *finding = findings->pdata[i];

        note(report, finding->verdict == SUPPORT_REFUSED ? REFUSED : IGNORED, finding->key, finding->remedy,
             "%s", finding->reason);
    }
    /* Whoever runs doctor, the daemons run as root. */
    if (conf_get(report->conf, "nmd.user", NULL) == NULL)
        note(report, REFUSED, "nmd.user",
             "in yarn-site.xml, set it to the account that runs the stock NodeManager",
             "it is not set, and nmd will not guess whom to run containers as");
    return report->counts[REFUSED] == 0;
}

static void check_dir(Report *report, const char *key, const char *dir, const DiskLimits *limits)
{
    g_autofree char *existing = g_strdup(dir);
    struct statfs disk;

    /* The daemons create what is missing. */
    while (statfs(existing, &disk) != 0) {
        if (errno != ENOENT) {
            note(report, MISSING, key,
                 errno == ENOTCONN ? "start locfs, or run nmctl drain"
                                   : "run nmctl doctor as root, or repair it",
                 "%s: %s", existing, g_strerror(errno));
            return;
        }
        g_autofree char *child = existing;
        existing = g_path_get_dirname(child);
    }
    double used_percent = 100 - 100 * (double)disk.f_bavail / (double)MAX(disk.f_blocks, 1);
    g_autoptr(GString) room = g_string_new(NULL);

    text_append_size(room, (uint64_t)disk.f_bavail * (uint64_t)disk.f_bsize);
    bool takes_no_overlay = g_str_equal(key, NM "local-dirs") &&
                            (disk.f_type == OVERLAYFS_SUPER_MAGIC || disk.f_type == NFS_SUPER_MAGIC);

    if (limits->enabled && disk.f_blocks > 0 && used_percent > limits->full_percent)
        note(report, MISSING, key,
             "free some space, or raise " NM "disk-health-checker.max-disk-utilization-per-disk-percentage",
             "%s is %.0f%% full, so it would take no work", dir, used_percent);
    else
        note(report, WORKS, key, NULL, "%s, with %s free%s", dir, room->str,
             takes_no_overlay ? " (on overlayfs or NFS, so writes to private archives stay in memory)" : "");
}

/* The daemons' own checks report a malformed value. */
static void check_dirs(Report *report, const char *key)
{
    g_auto(GStrv) dirs = layout_get_dirs(report->conf, key, NULL);
    DiskLimits limits = {};

    disk_limits_read(report->conf, &limits, NULL);
    for (char **dir = dirs; dir != NULL && *dir != NULL; dir++)
        check_dir(report, key, *dir, &limits);
}

static void check_storage(Report *report)
{
    static const char *const schemes[] = {"hdfs", "viewfs", "webhdfs", "swebhdfs", "s3a", "s3", "file", NULL};
    const char *url = conf_get(report->conf, "fs.defaultFS", "");
    g_autofree char *scheme = g_uri_parse_scheme(url);

    if (strstr(url, "://") == NULL || (scheme != NULL && g_strv_contains(schemes, scheme)))
        note(report, WORKS, "fs.defaultFS", NULL, "%s", url);
    else
        note(report, REFUSED, "fs.defaultFS", "stage jobs on HDFS or S3, or keep the Java NodeManager",
             "locfs cannot read %s, so containers with files there would fail", url);
}

static void check_kerberos(Report *report)
{
    const char *keytab = conf_get(report->conf, NM "keytab", "/etc/krb5.keytab");

    if (g_ascii_strcasecmp(conf_get(report->conf, "hadoop.security.authentication", ""), "kerberos") != 0)
        return;
    if (access(keytab, F_OK) != 0 && errno == ENOENT)
        note(report, MISSING, NM "keytab", "install the node's keytab there", "%s does not exist", keytab);
    else
        note(report, WORKS, NM "keytab", NULL, "%s", keytab);
}

static void check_services(Report *report)
{
    g_auto(GStrv) services = conf_get_list(report->conf, NM "aux-services", "");
    const char *java_home = g_getenv("JAVA_HOME");
    g_autofree char *home_java = java_home != NULL ? g_build_filename(java_home, "bin", "java", NULL) : NULL;
    g_autofree char *java = g_find_program_in_path(home_java != NULL ? home_java : "java");

    for (char **name = services; *name != NULL; name++) {
        if (support_service_is_built_in(report->conf, *name))
            note(report, WORKS, NM "aux-services", NULL, "%s is built in", *name);
        else if (java != NULL)
            note(report, WORKS, NM "aux-services", NULL, "%s runs in a side JVM, %s", *name, java);
        else
            note(report, MISSING, NM "aux-services", "install a Java runtime, or set JAVA_HOME",
                 "%s needs Java", *name);
    }
}

static void check_features(Report *report)
{
    const Conf *conf = report->conf;

    note(report, WORKS, NM "container-executor.class", NULL, "containers run as %s",
         account_uses_linux_executor(conf) ? "the LinuxContainerExecutor's users"
                                           : conf_get(conf, "nmd.user", "nmd.user"));
    if (conf_get_bool(conf, "yarn.log-aggregation-enable", false))
        note(report, WORKS, "yarn.log-aggregation-enable", NULL, "logs are uploaded");
    note(report, WORKS, NM "recovery.enabled", NULL, "containers %s a restart of nmd",
         conf_get_bool(conf, NM "recovery.enabled", false) ? "survive" : "end at");
}

static void examine(Report *report)
{
    check_kernel(report);
    check_daemon(report, "locfs");
    /* nmd would only repeat the first refusal. */
    if (report->conf == NULL || check_keys(report))
        check_daemon(report, "nmd");
    if (report->conf == NULL)
        return;
    check_dirs(report, NM "local-dirs");
    check_dirs(report, NM "log-dirs");
    check_storage(report);
    check_kerberos(report);
    check_services(report);
    check_features(report);
}

bool command_doctor(Session *session, GError **error)
{
    const GOptionEntry options[] = {OPTION_JSON(session), {NULL}};
    g_autoptr(GString) out = g_string_new(NULL);

    if (!session_parse(session, options, error) ||
        (!session_is_private(session) && !session_open(session, error)))
        return false;
    Report report = {session->conf, session->json};
    for (Verdict verdict = 0; verdict < N_VERDICTS; verdict++)
        report.sections[verdict] = g_string_new(NULL);
    examine(&report);
    for (Verdict verdict = 0; verdict < N_VERDICTS; verdict++) {
        g_string_append(out, report.sections[verdict]->str);
        g_string_free(report.sections[verdict], true);
    }

    unsigned n_problems = report.counts[REFUSED] + report.counts[MISSING];
    if (report.json)
        g_string_append(g_string_prepend_c(g_string_erase(out, 0, strlen(",\n")), '['), "]\n");
    else if (n_problems > 0)
        g_string_append_printf(out, "\nNot ready: %u refused, %u missing.\n", report.counts[REFUSED],
                               report.counts[MISSING]);
    else if (report.conf == NULL)
        g_string_append(
            out,
            "\nThis host can run a private node. To check a cluster's configuration, pass --conf DIR.\n");
    else
        g_string_append(out, "\nReady to switch.\n");
    text_flush(out);
    session->exit_status = n_problems > 0;
    return true;
}
