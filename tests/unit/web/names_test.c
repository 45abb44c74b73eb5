#include "common/error.h"
#include "nmd/web/acl.h"
#include "nmd/web/principal.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

static void an_acl_lists_users_and_then_groups(void **)
{
    g_autoptr(Conf) conf =
        conf_new_from_pairs("hadoop.user.group.static.mapping.overrides", "al=a,b;dr.who=", NULL);
    static const struct {
        const char *acl, *user;
        bool allowed;
    } cases[] = {
        {"*", "eve", true},      {" *", "eve", true},        {"", "eve", false},
        {" ", "eve", false},     {"bo,al", "al", true},      {"alice", "al", false},
        {" al", "al", false},    {"b", "al", false},         {"bo c, b ", "al", true},
        {" root", "root", true}, {" root", "nobody", false}, {" a,", "dr.who", false},
        {", ", "", false},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        if (nm_acl_allows(conf, cases[i].acl, cases[i].user) != cases[i].allowed)
            fail_msg("\"%s\" for %s", cases[i].acl, cases[i].user);
}

static void the_first_rule_that_applies_names_the_user(void **)
{
    const char *rules = "RULE:[2:$1@$0]([nd]n@HOME)s/.*/hdfs/\n  RULE:[2:$1;$2](^.*;admin$)s/;admin$//"
                        " RULE:[1:$1@$0](.*@AD\\.CORP)s/@.*///L RULE:[1:$1%$0](.*%DOTS)s/[.%]/_/g"
                        " RULE:[1:$1@$0](.*@SWAP)s/(.)(.*)@.*/$2$1/ RULE:[1:$1@$0](.*@KEEP) DEFAULT";
    static const char *const cases[][2] = {
        {"nn/host@HOME", "hdfs"}, {"xnn/host@HOME", "xnn"}, {"joe/admin@FAR", "joe"}, {"Joe@AD.CORP", "joe"},
        {"a.b@DOTS", "a_b_DOTS"}, {"abc@SWAP", "bca"},      {"Joe@HOME", "Joe"},      {"joe@FAR", NULL},
        {"joe@KEEP", NULL},       {"a/b/c@HOME", NULL},     {"joe\\@HOME@FAR", NULL},
    };

    assert_true(nm_principal_check_rules(rules, NULL));
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_autofree char *user = nm_principal_get_user(rules, "HOME", cases[i][0], &error);
        if (g_strcmp0(user, cases[i][1]) != 0 || (user == NULL) != error_is(error, NODE_ERROR_DENIED))
            fail_msg("%s gave %s", cases[i][0], user != NULL ? user : "no name");
    }
}

static void a_malformed_rule_is_refused(void **)
{
    assert_false(nm_principal_check_rules("DEFAULT RULE:[1", NULL));
    assert_false(nm_principal_check_rules("RULE:[1:$1](*) DEFAULT", NULL));
    assert_false(nm_principal_check_rules("RULE:[1:$1]s/[//", NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_acl_lists_users_and_then_groups),
        cmocka_unit_test(the_first_rule_that_applies_names_the_user),
        cmocka_unit_test(a_malformed_rule_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
