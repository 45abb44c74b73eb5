#include "common/conf/support.h"
#include "common/conf/accounts.h"

#define NM "yarn.nodemanager."
#define STOCK "org.apache.hadoop.yarn.server.nodemanager."
#define UNSET "unset it, or keep the Java NodeManager on this node"
#define NO_REMEDY "unset it to silence this message"

typedef struct {
    SupportFinding finding;
    /* The comma-separated values that do no harm, in any letter case. NULL for a switch: "true" does. */
    const char *harmless;
    /* Stock too reads the key only under the LinuxContainerExecutor. */
    bool linux_executor_only;
} Rule;

static const Rule rules[] = {
    {{NM "container-executor.class", SUPPORT_REFUSED, "a custom executor is Java code that nmd cannot run",
      "use the DefaultContainerExecutor or the LinuxContainerExecutor"},
     STOCK "DefaultContainerExecutor," STOCK "LinuxContainerExecutor"},
    {{NM "containers-launcher.class", SUPPORT_REFUSED, "a custom launcher is Java code that nmd cannot run",
      UNSET},
     STOCK "containermanager.launcher.ContainersLauncher"},
    {{NM "runtime.linux.allowed-runtimes", SUPPORT_REFUSED,
      "Docker, runC and the Java sandbox are not supported", UNSET},
     "default",
     true},
    {{NM "runtime.linux.type", SUPPORT_REFUSED, "Docker, runC and the Java sandbox are not supported", UNSET},
     "default",
     true},
    {{NM "runtime.linux.sandbox-mode", SUPPORT_REFUSED, "the Java sandbox is not supported", UNSET},
     "disabled",
     true},
    {{NM "resource-plugins", SUPPORT_REFUSED, "GPUs and FPGAs are neither found nor isolated", UNSET}, ""},
    {{NM "pluggable-device-framework.enabled", SUPPORT_REFUSED, "device plug-ins are not supported", UNSET}},
    {{NM "elastic-memory-control.enabled", SUPPORT_REFUSED, "containers cannot share one memory limit",
      UNSET}},
    {{NM "amrmproxy.enabled", SUPPORT_REFUSED, "the AMRMProxy is not supported", UNSET}},
    {{NM "distributed-scheduling.enabled", SUPPORT_REFUSED, "distributed scheduling is not supported",
      UNSET}},
    {{NM "aux-services.manifest.enabled", SUPPORT_REFUSED, "service manifests are not read",
      "name the services in " NM "aux-services"}},
    {{NM "node-labels.provider", SUPPORT_REFUSED, "a provider class is Java code that nmd cannot run",
      "use the config or the script provider"},
     "config,script"},
    {{NM "node-attributes.provider", SUPPORT_REFUSED, "a provider class is Java code that nmd cannot run",
      "use the config or the script provider"},
     "config,script"},
    {{"mapreduce.shuffle.ssl.enabled", SUPPORT_REFUSED, "the shuffle has no TLS", UNSET}},
    {{NM "log-aggregation.compression-type", SUPPORT_REFUSED, "logs cannot be written with this codec",
      "use gz or none"},
     "none,gz"},
    {{"hadoop.security.authentication", SUPPORT_REFUSED, "no other authentication is supported", UNSET},
     "simple,kerberos"},
    {{"yarn.http.policy", SUPPORT_REFUSED, "the web server has no such policy",
      "use HTTP_ONLY or HTTPS_ONLY"},
     "HTTP_ONLY,HTTPS_ONLY"},
    {{"hadoop.http.authentication.type", SUPPORT_REFUSED, "a handler class is Java code that nmd cannot run",
      "use simple or kerberos"},
     "simple,kerberos"},
    {{"hadoop.http.filter.initializers", SUPPORT_REFUSED, "a servlet filter is Java code that nmd cannot run",
      "keep only Hadoop's own filters"},
     "org.apache.hadoop.http.lib.StaticUserWebFilter,"
     "org.apache.hadoop.security.AuthenticationFilterInitializer,"
     "org.apache.hadoop.security.HttpCrossOriginFilterInitializer,"
     "org.apache.hadoop.security.authentication.server.ProxyUserAuthenticationFilterInitializer,"
     "org.apache.hadoop.yarn.server.security.http.RMAuthenticationFilterInitializer"},
    {{"hadoop.security.saslproperties.resolver.class", SUPPORT_REFUSED, "protection cannot vary by peer",
      "unset it, and set hadoop.rpc.protection"},
     "org.apache.hadoop.security.SaslPropertiesResolver"},
    {{"hadoop.security.sasl.mechanism", SUPPORT_REFUSED, "tokens work only with DIGEST-MD5", UNSET},
     "DIGEST-MD5"},
    {{"hadoop.security.secret-manager.key-generator.algorithm", SUPPORT_REFUSED,
      "tokens are checked only with HmacSHA1", UNSET},
     "HmacSHA1"},

    {{"yarn.timeline-service.version", SUPPORT_IGNORED, "the node runs no collectors for timeline service v2",
      NO_REMEDY},
     "1,1.0,1.0f,1.5,1.5f"},
    {{"yarn.sharedcache.enabled", SUPPORT_IGNORED, "the node uploads nothing to the shared cache",
      NO_REMEDY}},
    {{NM "numa-awareness.enabled", SUPPORT_IGNORED, "containers are not bound to NUMA nodes", NO_REMEDY}},
    {{NM "csi-driver.names", SUPPORT_IGNORED, "CSI volumes are not mounted", NO_REMEDY}, ""},
    {{NM "resource.network.enabled", SUPPORT_IGNORED, "network traffic is not shaped", NO_REMEDY},
     NULL,
     true},
    {{NM "resource.disk.enabled", SUPPORT_IGNORED, "disk traffic is not shaped", NO_REMEDY}, NULL, true},
    {{NM "opportunistic-containers-use-pause-for-preemption", SUPPORT_IGNORED,
      "preempted containers are killed, not paused", NO_REMEDY}},
    {{NM "container-state-transition-listener.classes", SUPPORT_IGNORED,
      "a listener is Java code that nmd cannot run", NO_REMEDY},
     ""},
    {{NM "disk-validator", SUPPORT_IGNORED, "every disk is checked by writing a file", NO_REMEDY},
     "basic,read-write"},
};

static bool is_listed(const char *list, const char *value)
{
    g_auto(GStrv) items = g_strsplit(list, ",", -1);

    for (char **item = items; *item != NULL; item++) {
        if (g_ascii_strcasecmp(*item, value) == 0)
            return true;
    }
    return false;
}

static bool applies(const Conf *conf, const Rule *rule)
{
    if (rule->linux_executor_only && !account_uses_linux_executor(conf))
        return false;
    if (rule->harmless == NULL)
        return conf_get_bool(conf, rule->finding.key, false);

    g_auto(GStrv) values = conf_get_list(conf, rule->finding.key, "");
    for (char **value = values; *value != NULL; value++) {
        if (!is_listed(rule->harmless, *value))
            return true;
    }
    return false;
}

GPtrArray *support_review(const Conf *conf)
{
    GPtrArray *findings = g_ptr_array_new();

    for (size_t i = 0; i < G_N_ELEMENTS(rules); i++) {
        if (applies(conf, &rules[i]))
            g_ptr_array_add(findings, (void *)&rules[i].finding);
    }
    return findings;
}

bool support_check(const Conf *conf, GError **error)
{
    g_autoptr(GPtrArray) findings = support_review(conf);

    for (unsigned i = 0; i < findings->len; i++) {
        const SupportFinding *finding = findings->pdata[i];

        if (finding->verdict == SUPPORT_REFUSED)
            return conf_reject(conf, finding->key, error, "%s (%s)", finding->reason, finding->remedy);
        g_warning("%s is ignored: %s", finding->key, finding->reason);
    }
    return true;
}

bool support_service_is_built_in(const Conf *conf, const char *service)
{
    static const char handler[] = "org.apache.hadoop.mapred.ShuffleHandler";
    g_autofree char *key = g_strconcat(NM "aux-services.", service, ".class", NULL);

    return g_str_equal(conf_get(conf, key, g_str_equal(service, "mapreduce_shuffle") ? handler : ""),
                       handler);
}
