/* YARN's ids as text, which is how the rest of nmd names things. */
#pragma once
#include "proto/yarn.pb-c.h"
#include <glib.h>

/* application_1700000000000_0007, appattempt_1700000000000_0007_000001 and
 * container_e02_1700000000000_0007_01_000002. The caller frees the result. */
char *nm_application_id_format(const Yarn__ApplicationId *id);
char *nm_attempt_id_format(const Yarn__ApplicationAttemptId *id);
char *nm_container_id_format(const Yarn__ContainerId *id);

/* False if the text is not an application id. */
bool nm_application_id_parse(const char *text, Yarn__ApplicationId *id);

bool nm_application_id_equal(const Yarn__ApplicationId *a, const Yarn__ApplicationId *b);
