/* Uses accounts that every Linux system has: root, daemon, bin and nobody. */
#include "common/conf/accounts.h"
#include "tests/unit/nmd/scratch.h"
#include <sys/stat.h>
#include <unistd.h>

#define RULES "container-executor.cfg"
#define DEFAULTS "yarn.nodemanager.linux-container-executor.group=hadoop"

/* The account's name, or why there is none. */
static const char *decide(const char *rules, const char *limit_users, const char *submitter)
{
    if (geteuid() != 0)
        skip();
    g_autoptr(Conf) conf = conf_new_from_pairs(
        "yarn.nodemanager.container-executor.class",
        "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor",
        "yarn.nodemanager.linux-container-executor.nonsecure-mode.limit-users", limit_users, NULL);
    g_autoptr(GError) error = NULL;

    if (rules != NULL)
        scratch_write(RULES, rules);
    g_autoptr(Account) account = account_of_submitter(conf, submitter, &error);

    scratch_write("answer", account != NULL ? account->name : error->message);
    return scratch_read("answer");
}

static void limited_users_all_run_as_the_local_user(void **)
{
    assert_string_equal(decide(DEFAULTS, "true", "alice"), "nobody");
    assert_contains(decide(DEFAULTS, "true", "-alice"), "Invalid user name");
}

static void root_unknown_system_and_banned_users_are_refused(void **)
{
    assert_contains(decide("min.user.id=0\nallowed.system.users=root", "false", "root"),
                    "root is not allowed");
    assert_contains(decide(DEFAULTS, "false", "no-such-user"), "not found");
    assert_contains(decide(DEFAULTS, "false", "daemon"), "below the minimum allowed 1000");
    assert_contains(decide("min.user.id=1", "false", "bin"), "banned");
    assert_contains(decide("banned.users=a, nobody", "false", "nobody"), "banned");
    assert_string_equal(decide("allowed.system.users=x,daemon", "false", "daemon"), "daemon");
}

static void rules_are_read_however_they_were_saved(void **)
{
    static const char *const files[] = {
        "\xef\xbb\xbf"
        "banned.users=nobody\r\nmin.user.id=1\r\n",
        "# old Mac\rmin.user.id=1\rbanned.users=nobody\r",
        "# rules\n\n  Banned.Users = nobody # not "
        "them\nmin.user.id=1000#comment\nallowed.system.users=##none",
        "[docker]\n  module.enabled=false\n  banned.users=other\nbanned.users=nobody\n[gpu]\n  "
        "banned.users=x\n",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        assert_contains(decide(files[i], "false", "nobody"), "is banned");
}

static void the_first_value_of_a_key_counts(void **)
{
    assert_contains(decide("min.user.id=500\nmin.user.id=0", "false", "daemon"), "minimum allowed 500");
    assert_contains(decide("banned.users=#none\nbanned.users=nobody\nbanned.users=x", "false", "nobody"),
                    "is banned");
}

static void missing_malformed_or_writable_rules_refuse_everyone(void **)
{
    assert_contains(decide(NULL, "true", "alice"), RULES " (or set");
    assert_contains(decide("\nmin.user.id=many", "true", "alice"), RULES ":2: min.user.id");
    assert_contains(decide("banned.users=\"nobody\"", "true", "alice"), RULES ":1: banned.users: write");
    assert_contains(decide("", "true", "alice"), RULES " sets nothing");
    assert_int_equal(chmod(RULES, 0664), 0);
    assert_contains(decide(NULL, "true", "alice"), "writable by nobody else");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(limited_users_all_run_as_the_local_user),
        scratch_test(root_unknown_system_and_banned_users_are_refused),
        scratch_test(rules_are_read_however_they_were_saved),
        scratch_test(the_first_value_of_a_key_counts),
        scratch_test(missing_malformed_or_writable_rules_refuse_everyone),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
