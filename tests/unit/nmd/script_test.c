#include "nmd/launch/script.h"
#include "nmd/messages.h"
#include "tests/unit/nmd/scratch.h"

enum {
    MAX_ITEMS = 16
};

typedef struct {
    const char *commands[MAX_ITEMS];
    const char *env[MAX_ITEMS];    /* name, value, ... */
    const char *daemon[MAX_ITEMS]; /* NAME=VALUE */
    const char *key, *value;
    bool literal;
} Case;

static char *write_script(const Case *given, GPtrArray *seed)
{
    g_autoptr(Conf) conf = conf_new_from_pairs(given->key, given->value, NULL);
    g_autoptr(NmEnvironment) node = nm_environment_new();
    Nmd__Variable variables[MAX_ITEMS], *list[MAX_ITEMS];
    Nmd__Context context = NMD__CONTEXT__INIT;
    NmEnvironmentRules rules = {};

    for (const char *const *pair = given->env; *pair != NULL; pair += 2) {
        Nmd__Variable *variable = &variables[context.n_env];

        nmd__variable__init(variable);
        variable->name = (char *)pair[0];
        variable->value = (char *)pair[1];
        list[context.n_env++] = variable;
    }
    context.env = list;
    context.commands = (char **)given->commands;
    context.n_commands = g_strv_length(context.commands);
    nm_environment_set_literal(node, "USER", "$(touch injected)\"`id`\\");
    nm_environment_rules_read(&rules, conf, (char **)given->daemon);
    NmScript script = {&rules, &context, node, scratch_path(""), given->literal, !given->literal};
    char *text = nm_script_write(&script, seed);

    nm_environment_rules_clear(&rules);
    return text;
}

/* What the command prints when bash runs the script. */
static const char *run(Case given)
{
    static const char preamble[] = "Setting up env variables\nLaunching container\n";
    g_autoptr(GPtrArray) seed = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *text = write_script(&given, seed);
    g_autofree char *output = NULL;

    scratch_write("script", text);
    g_ptr_array_add(seed, NULL);
    assert_true(g_spawn_sync(NULL, (char *[]){"/bin/bash", "script", NULL}, (char **)seed->pdata, 0, NULL,
                             NULL, &output, NULL, NULL, NULL));
    scratch_write("output", output);
    if (given.literal)
        return scratch_read("output");
    const char *logged = scratch_read("prelaunch.out");

    return g_str_has_prefix(logged, preamble) ? logged + strlen(preamble) : "(not launched)";
}

static void command_is_parsed_by_two_shells(void **)
{
    assert_string_equal(run((Case){{"printf '[%s]'", "'a b' \\\"c  d\\\" '$V' '\\$V' \\$V"}, {"V", "x y"}}),
                        "[a b][c  d][x y][$V][x][y]");
}

static void value_is_parsed_once_inside_double_quotes(void **)
{
    assert_string_equal(run((Case){{"printenv V"}, {"V", "$(echo a)  'b' \\\"c\\\" \\$d *"}}),
                        "a  'b' \"c\" $d *\n");
}

static void placeholders_are_replaced_in_commands_and_values(void **)
{
    g_autofree char *expected = g_strdup_printf("%s a:b a:c\n", scratch_path(""));

    assert_string_equal(run((Case){{"echo <LOG_DIR> {{V}}<CPS>b $W"}, {"W", "{{V}}<CPS>c}}", "V", "a"}}),
                        expected);
}

static void add_opens_follows_the_nodes_java(void **)
{
    g_autofree char *home = g_strconcat("JAVA_HOME=", scratch_path("java"), NULL);

    scratch_write("java/release", "IMPLEMENTOR=\"x\"\nJAVA_VERSION=\"1.8.0_402\"\n");
    assert_string_equal(run((Case){{"echo <ADD_OPENS>"}, .daemon = {home}}), "\n");
    scratch_write("java/release", "JAVA_VERSION=\"17.0.9\"\n");
    assert_contains(run((Case){{"echo <ADD_OPENS>"}, .daemon = {home}}), "--add-opens=java.base/java.lang=");
}

static void variables_follow_those_they_name_and_cycles_launch(void **)
{
    assert_string_equal(run((Case){{"echo $A"}, {"A", "$B/a", "B", "${C}/b${#D}", "C", "/c", "D", "$C$C"}}),
                        "/c/b4/a\n");
    assert_string_equal(run((Case){{"echo ${A: -1} ${B: -1}"}, {"A", "${B}a", "B", "${A}b"}}), "a b\n");
}

static void nodes_variables_win_and_stay_text(void **)
{
    assert_string_equal(run((Case){{"printenv USER"}, {"USER", "mine"}}), "$(touch injected)\"`id`\\\n");
}

static void only_whitelisted_variables_are_inherited_and_the_job_overrides_them(void **)
{
    assert_string_equal(run((Case){{"echo $TZ $LANG [$NOTIFY_SOCKET] $HADOOP_YARN_HOME"},
                                   {"LANG", "C"},
                                   {"TZ=UTC", "LANG=POSIX", "NOTIFY_SOCKET=@x", "HADOOP_HOME=/opt/h"}}),
                        "UTC C [] /opt/h\n");
}

static void path_can_be_extended_by_the_job_and_forced_by_the_node(void **)
{
    assert_string_equal(run((Case){{"echo $PATH"}, {"PATH", "/job:$PATH"}, {"PATH=/bin"}}), "/job:/bin\n");
    assert_string_equal(
        run((Case){{"echo $PATH"}, {NULL}, {"PATH=/bin"}, "yarn.nodemanager.force.path", "/first"}),
        "/first:/bin\n");
}

static void administrators_values_are_appended_with_the_jobs_or_daemons_variables(void **)
{
    assert_string_equal(run((Case){{"echo $LIBS $NEW"},
                                   {"LIBS", "/job", "X", "job"},
                                   {"X=daemon", "Y=daemon"},
                                   "yarn.nodemanager.admin-env",
                                   "LIBS=/$X,NEW=$Y-$UNSET"}),
                        "/job:/job daemon-\n");
}

static void invalid_name_stops_the_launch_and_is_named(void **)
{
    assert_string_equal(run((Case){{"true"}, {"my.setting", "1"}}), "(not launched)");
    assert_contains(scratch_read("prelaunch.err"), "my.setting");
}

static void literal_arguments_and_values_arrive_unchanged(void **)
{
    static const char alphabet[] = " \t\n'\"\\$`!*?~#&|;(){}<>=-aZ\xff\x01";
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    for (int round = 0; round < 30; round++) {
        g_autoptr(GString) text = g_string_new(round == 0 ? "<LOG_DIR>{{V}}" : "");

        for (int i = 0; i < round; i++)
            g_string_append_c(text, alphabet[g_rand_int_range(random, 0, sizeof alphabet - 1)]);
        g_autofree char *expected = g_strconcat(text->str, "|", text->str, NULL);

        assert_string_equal(run((Case){{"sh", "-c", "printf '%s|%s' \"$0\" \"$V\"", text->str},
                                       {"V", text->str},
                                       .literal = true}),
                            expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(command_is_parsed_by_two_shells),
        scratch_test(value_is_parsed_once_inside_double_quotes),
        scratch_test(placeholders_are_replaced_in_commands_and_values),
        scratch_test(add_opens_follows_the_nodes_java),
        scratch_test(variables_follow_those_they_name_and_cycles_launch),
        scratch_test(nodes_variables_win_and_stay_text),
        scratch_test(only_whitelisted_variables_are_inherited_and_the_job_overrides_them),
        scratch_test(path_can_be_extended_by_the_job_and_forced_by_the_node),
        scratch_test(administrators_values_are_appended_with_the_jobs_or_daemons_variables),
        scratch_test(invalid_name_stops_the_launch_and_is_named),
        scratch_test(literal_arguments_and_values_arrive_unchanged),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
