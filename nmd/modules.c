#include "nmd/modules.h"
#include "nmd/auxiliary/auxiliary.h"
#include "nmd/control/control.h"
#include "nmd/core.h"
#include "nmd/logs/logs.h"
#include "nmd/logs/settings.h"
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

static bool check_log_root(const Conf *conf, Security *security, const NmLogSettings *settings,
                           GError **error)
{
    g_autoptr(Hdfs) hdfs = hdfs_new(conf, security, error);
    g_autofree char *path = NULL;
    g_autoptr(NameNode) namenode =
        hdfs == NULL ? NULL : nm_log_settings_find_root(settings, conf, hdfs, &path, error);

    return namenode != NULL;
}

static bool check_logs(const Conf *conf, Security *security, GError **error)
{
    NmLogSettings settings = {};
    bool is_good = nm_log_settings_read(&settings, conf, error) &&
                   (!settings.aggregate || check_log_root(conf, security, &settings, error));

    nm_log_settings_clear(&settings);
    return is_good;
}

bool nm_modules_check(const Conf *conf, GError **error)
{
    g_autoptr(Security) security = security_new(conf, error);

    return security != NULL && nm_yarn_check(conf, security, error) && nm_auxiliary_check(conf, error) &&
           check_logs(conf, security, error);
}
