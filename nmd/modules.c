#include "nmd/modules.h"
#include "nmd/auxiliary/auxiliary.h"
#include "nmd/control/control.h"
#include "nmd/core.h"
#include "nmd/logs/logs.h"
#include "nmd/shuffle/shuffle.h"
#include "nmd/web/web.h"
#include "nmd/yarn/health.h"
#include "nmd/yarn/yarn.h"

/* clang-format off */
const NmModule *const nm_modules[] = {
    &nm_control_module,
    &nm_log_monitor_module,
    &nm_health_module,
    &nm_yarn_module,
    &nm_shuffle_module,
    &nm_auxiliary_module,
    &nm_logs_module,
    &nm_web_module,
    NULL,
};
/* clang-format on */
