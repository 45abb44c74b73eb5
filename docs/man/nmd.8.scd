nmd(8)

# NAME

nmd - run a YARN node's containers, in place of the NodeManager

# SYNOPSIS

*nmd* [*--conf* _DIR_] [*--check*]

*nmd* *--states* | *--version* | *--help*

# DESCRIPTION

*nmd* registers with a stock ResourceManager, takes containers from stock
ApplicationMasters and from *nmctl run*, and has *locfs*(8) localize their
files. With no ResourceManager configured it is a single node. Start it as the
user who started *locfs*, usually root. It runs in the foreground, logs to
standard error, and waits for *locfs* if that is not there yet.

It runs as these processes:

*nmd*
	Keeps the applications and containers, and serves RPC, the shuffle, the web
	page and the control socket.

*nmd-launcher*
	Forks the parents. It is replaced if it dies.

*nmd-parent* _CONTAINER_
	One for each container. It kills every descendant at the end and records
	the exit status, also while *nmd* is down. If it is killed, its container
	is too, and reports 154.

# OPTIONS

*--conf* _DIR_
	Hadoop's configuration directory. The default is *$HADOOP_CONF_DIR*.

*--check*
	Check the keys for containers, the cluster, Kerberos, auxiliary services
	and logs, the accounts and _container-executor.cfg_, and exit.

*--states*
	Print the application and container state machines as Markdown.

*--version*, *--help*
	Print the version or a summary of the options.

# CONFIGURATION

*nmd* reads the stock NodeManager's keys at start-up. It refuses one that
promises isolation that it cannot give; *nmctl doctor* lists them beforehand.

*nmd.user*
	The account that runs containers under the default executor. It must be set
	when *nmd* runs as root.

*nmd.container-executor-cfg*
	The LinuxContainerExecutor's rules. The default is _container-executor.cfg_
	in the configuration directory.

*yarn.nodemanager.recovery.enabled*
	With _true_, containers outlive a crash of *nmd* and the next one adopts
	them. Otherwise they end with it.

*yarn.nodemanager.recovery.supervised*
	With _true_, they also outlive SIGTERM, and the node stays registered.

The manual's pages on containers, security and switching list the other keys.

# SIGNALS

*SIGTERM*, *SIGINT*
	Kill the containers, finish their applications, unregister and exit; with
	supervised recovery, only exit. Each further signal skips a wait. To let
	applications end first, use *nmctl drain*.

*SIGHUP*
	Ignored.

# ENVIRONMENT

*JAVA_HOME*, *HADOOP_HOME*, *PATH*
	Containers inherit these, and the others in
	*yarn.nodemanager.env-whitelist*. _hadoop-env.sh_ is not read.

*NOTIFY_SOCKET*
	Gets readiness. See *sd_notify*(3).

*G_MESSAGES_DEBUG*
	With _all_, log debug messages too, such as every change of state.

# FILES

_RECOVERY-DIR_/nmd
	The control socket, the recovery store, and in _run_ each container's socket
	and exit status. It lies in *yarn.nodemanager.recovery.dir*.

_LOG-DIR_/_APPLICATION_/_CONTAINER_
	A container's logs, in *yarn.nodemanager.log-dirs*.

# EXIT STATUS

0 after a shutdown or drain, 1 if it could not start or was stopped by a
failure, 2 for bad usage.

# SEE ALSO

*locfs*(8), *nmctl*(1)
