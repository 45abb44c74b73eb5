/* The reverse look-up is replaced at link time. The forward one finds localhost in /etc/hosts. */
#include "proto/ipc/address.h"
#include "tests/unit/unit.h"

int getnameinfo(const struct sockaddr *, socklen_t, char *host, socklen_t host_size, char *, socklen_t, int)
{
    g_strlcpy(host, "LocalHost", host_size);
    return 0;
}

static void a_name_that_leads_back_to_the_address_is_used(void **)
{
    g_autofree char *name = address_get_canonical_name("127.0.0.1");

    assert_string_equal(name, "localhost");
}

static void a_name_that_leads_elsewhere_is_passed_over(void **)
{
    g_autofree char *name = address_get_canonical_name("127.0.0.2");

    assert_string_equal(name, "127.0.0.2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_that_leads_back_to_the_address_is_used),
        cmocka_unit_test(a_name_that_leads_elsewhere_is_passed_over),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
