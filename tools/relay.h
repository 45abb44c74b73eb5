/* Standing in for a container: its output becomes ours, our signals its, and its exit status the session's.
 */
#pragma once
#include "tools/session.h"

bool relay_run(Session *session, Nmd__Run *run, GError **error);
