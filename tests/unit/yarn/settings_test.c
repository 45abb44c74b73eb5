#include "common/conf/support.h"
#include "nmd/yarn/acl.h"
#include "nmd/yarn/settings.h"
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#define RM "yarn.resourcemanager."
#define SERVICE "security.containermanagement.protocol."
#define LINUX_EXECUTOR "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor"

static void isolation_that_is_not_given_is_refused_by_name(void **)
{
    static const char *const settings[][2] = {
        {"yarn.nodemanager.runtime.linux.allowed-runtimes", "default, docker"},
        {"yarn.nodemanager.runtime.linux.sandbox-mode", "enforcing"},
        {"yarn.nodemanager.resource-plugins", "yarn.io/gpu"},
        {"yarn.nodemanager.amrmproxy.enabled", " TRUE "},
        {"hadoop.security.authentication", "certificate"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(Conf) conf = conf_new_from_pairs("yarn.nodemanager.container-executor.class",
                                                   LINUX_EXECUTOR, settings[i][0], settings[i][1], NULL);

        assert_false(support_check(conf, &error));
        assert_non_null(strstr(error->message, settings[i][0]));
    }
}

static void settings_that_stock_too_passes_over_are_accepted(void **)
{
    g_autoptr(Conf) conf =
        conf_new_from_pairs("yarn.nodemanager.runtime.linux.allowed-runtimes", "default,docker",
                            "yarn.nodemanager.amrmproxy.enabled", "false",
                            "yarn.nodemanager.numa-awareness.enabled", "true", NULL);
    g_autoptr(GPtrArray) findings = support_review(conf);

    assert_int_equal(findings->len, 1);
    assert_true(support_check(conf, NULL));
}

static void each_resource_manager_has_its_address_or_else_its_host(void **)
{
    g_autoptr(Conf) conf =
        conf_new_from_pairs(RM "ha.enabled", "true", RM "ha.rm-ids", "a, b", RM "hostname.a", "one",
                            RM "hostname.b", "unused", RM "resource-tracker.address.b", "two:9", NULL);
    g_auto(GStrv) trackers = nm_settings_get_trackers(conf, NULL);
    g_autofree char *joined = g_strjoinv(" ", trackers);

    assert_string_equal(joined, "one:8031 two:9");
}

static void a_resource_manager_without_an_address_is_named(void **)
{
    g_autoptr(Conf) conf = conf_new_from_pairs(RM "ha.enabled", "true", RM "ha.rm-ids", "a", NULL);
    g_autoptr(GError) error = NULL;

    assert_null(nm_settings_get_trackers(conf, &error));
    assert_non_null(strstr(error->message, RM "hostname.a"));
}

static void versions_compare_by_number(void **)
{
    g_autoptr(Conf) conf =
        conf_new_from_pairs("yarn.nodemanager.resourcemanager.minimum.version", "3.4.2", NULL);

    assert_true(nm_settings_check_version(conf, "3.4.2", NULL));
    assert_true(nm_settings_check_version(conf, "3.10.0", NULL));
    assert_false(nm_settings_check_version(conf, "3.3.6", NULL));
    assert_false(nm_settings_check_version(conf, NULL, NULL));
}

static bool admits(const char *key, const char *value, const char *address)
{
    g_autoptr(Conf) conf = conf_new_from_pairs("hadoop.security.authorization", "true", key, value, NULL);
    g_autoptr(NmServiceAcl) acl = nm_service_acl_new(conf, NULL);

    return nm_service_acl_check(acl, "me", address, NULL);
}

static void service_acls_admit_and_block_users(void **)
{
    assert_true(admits(SERVICE "acl", "you,me staff", "10.0.0.1"));
    assert_false(admits(SERVICE "acl", "you me", "10.0.0.1"));
    assert_false(admits(SERVICE "acl.blocked", "me", "10.0.0.1"));
    assert_false(admits("security.service.authorization.default.acl", "you", "10.0.0.1"));
}

static void service_acls_admit_and_block_hosts(void **)
{
    assert_true(admits(SERVICE "hosts", "10.0.0.9, 10.1.0.0/17", "10.1.127.255"));
    assert_false(admits(SERVICE "hosts", "10.0.0.9, 10.1.0.0/17", "10.1.128.0"));
    assert_true(admits(SERVICE "hosts", "localhost", "127.0.0.1"));
    assert_true(admits(SERVICE "hosts.blocked", "10.0.0.9", "::1"));
    assert_false(admits(SERVICE "hosts.blocked", "10.0.0.9", "::ffff:10.0.0.9"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(isolation_that_is_not_given_is_refused_by_name),
        cmocka_unit_test(settings_that_stock_too_passes_over_are_accepted),
        cmocka_unit_test(each_resource_manager_has_its_address_or_else_its_host),
        cmocka_unit_test(a_resource_manager_without_an_address_is_named),
        cmocka_unit_test(versions_compare_by_number),
        cmocka_unit_test(service_acls_admit_and_block_users),
        cmocka_unit_test(service_acls_admit_and_block_hosts),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
