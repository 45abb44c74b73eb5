locfs(8)

# NAME

locfs - serve a YARN node's localized files from FUSE mounts

# SYNOPSIS

*locfs* [*--conf* _DIR_] [*--check*]

*locfs* *--states* | *--version* | *--help*

# DESCRIPTION

*locfs* mounts itself on every entry of *yarn.nodemanager.local-dirs* and serves
Hadoop's _filecache_ and _usercache_ trees there, fetching resources for
*nmd*(8). Containers' working directories are native directories of the same
disk. Start it as root, before *nmd*. It runs in the foreground and logs to
standard error.

It refuses to start while the stock NodeManager, one of its containers or
another *locfs* uses a local dir. Once started, it deletes the stock
NodeManager's caches. A local dir that cannot be mounted is left out, and joins
when it can.

It runs as three processes:

*locfs*
	The keeper holds the mounts, and replaces the other two when either ends or
	stops answering. Readers only pause meanwhile.

*locfs-worker*
	Serves the mounts and the control socket, and fetches. It has no privilege.

*locfs-helper*
	Makes bind and overlay mounts, and opens _file:_ sources with the rights of
	the user who asked for them. It also lists a hidden directory of the mount,
	which refreshes the attributes of files that have been read.

# OPTIONS

*--conf* _DIR_
	Hadoop's configuration directory. The default is *$HADOOP_CONF_DIR*.

*--check*
	Check the directories, accounts and keys described here, and exit.

*--states*
	Print the resource state machine as Markdown.

*--version*, *--help*
	Print the version or a summary of the options.

# CONFIGURATION

These keys go in _yarn-site.xml_. They are read at a start and at an upgrade.

*locfs.user*
	The worker's account, which no container may run as. The default is
	_locfs_ if that account exists, or else uid 65529.

*locfs.worker.timeout-ms*
	How long a worker may be silent before it is replaced. The default is 10000.

*locfs.disk.timeout-ms*
	How long to wait for a local dir to be mounted, or for a _file:_ source to
	be opened. The default is 10000.

*locfs.fuse.resend*
	With _false_, recover unanswered requests as on kernels before Linux 6.9.
	The default is _true_.

The manual's configuration page lists the keys for the cache and its sources.

# SIGNALS

*SIGTERM*, *SIGINT*
	Remove every mount and exit. Running containers lose their files, so drain
	the node first with *nmctl drain*.

*SIGUSR2*
	Switch to the binary now installed at the same path, under running
	containers, as *nmctl upgrade* does.

# ENVIRONMENT

*NOTIFY_SOCKET*
	Gets readiness, and the descriptors that let the next *locfs* resume the
	mounts if this one is killed. See *sd_notify*(3).

*G_MESSAGES_DEBUG*
	With _all_, log debug messages too.

# FILES

_LOCAL-DIR_/.locfs
	Under each mount: cached bytes, and containers' directories.

_RECOVERY-DIR_/locfs
	The tracker and the control socket, in *yarn.nodemanager.recovery.dir*.

To delete the cache, stop *locfs* and remove all of these.

# EXIT STATUS

0 after a shutdown, 1 if it could not start, 2 for bad usage.

# SEE ALSO

*nmd*(8), *nmctl*(1)
