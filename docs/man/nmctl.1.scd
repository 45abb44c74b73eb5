nmctl(1)

# NAME

nmctl - run containers on a YARN node, and manage its cache

# SYNOPSIS

*nmctl* [*--conf* _DIR_] _COMMAND_ [_OPTION_]... [_OPERAND_]...

# DESCRIPTION

*nmctl* talks to *nmd*(8) and *locfs*(8) through their sockets. The commands
*ls*, *fetch*, *evict*, *pin*, *unpin*, *verify* and *upgrade* need only locfs.

A _URL_ has one of the schemes that locfs reads, or is a plain path, which is
taken literally. A _RESOURCE_ is an id from *nmctl ls*, or a _URL_, which stands
for all its cached versions. A _TIME_ is a number of seconds, or has one of the
suffixes ms, s, m, h and d. A _SIZE_ is a number of bytes, or has one of the
binary suffixes k, m, g and t.

# OPTIONS

*--conf* _DIR_
	Hadoop's configuration directory, before or after the command. The default
	is *$HADOOP_CONF_DIR*. With neither, see *THE PRIVATE NODE*.

*--json*
	Print JSON, for the commands that list or show something. Names end in
	their units, and a field that is not known is left out.

*-h*, *--help*
	Print the commands or, after a command, its options.

*--version*
	Print the version.

# CONTAINERS

## run [OPTION]... [--] COMMAND [ARGUMENT]...

Runs the command in a new container, streams its output and exits with its
code. No shell sees the arguments, and standard input is not passed on. SIGINT,
SIGTERM, SIGHUP and SIGQUIT go to the container; a second signal kills it. If
the node fails the container, as with status -1000 for a resource that cannot be
localized, nmctl prints the cause and exits with 1. With recovery on, it waits a
minute for an nmd that restarts, and carries on.

*--file* _URL_[#_NAME_], *--archive* _URL_[#_NAME_]
	Link a file or directory, or an unpacked zip, jar, tar, tar.gz or tgz,
	into the working directory. _NAME_ may have directories, and a last part
	of "\*" links each child. The default is the source's name.

*--visibility* public|private|application
	Who shares the cached copy. The default, private, keeps it for the same
	user's later runs, along with whatever a container writes into an archive.

*--policy* prefetch|on-demand|eager
	Fetch behind the running container, only what it reads, or everything
	before it starts. The default is the node's *locfs.policy*.

*--pattern* _REGEX_
	Keep each jar among the archives, and unpack only the members that match.

*--timestamp* _MS_
	Fail unless the sources were last changed at this time, in milliseconds
	since 1970. Without it, their current versions are used.

*--env* _NAME_[=_VALUE_]
	Set a variable or, without a value, pass on your own.

*--memory* _MB_, *--vcores* _N_
	The container's allocation. Without one it has no limits.

*--user* _NAME_
	Act for another submitter. Administrators only.

## ps [-a|--all]

Lists containers and, with *--all*, those that ended recently. STARTUP is the
time from request to launch, and BLOCKED the time that reads then waited for
bytes.

## logs [-f|--follow] [-l|--list] CONTAINER [FILE]...

Prints the named log files. Without names, prints the container's standard
output and syslog, and its standard error on standard error. *--follow* goes on
until the container ends; *--list* shows the files and their sizes.

## kill [--signal SIGNAL] CONTAINER...

Stops containers with all their descendants, and waits for their end. With
*--signal*, only sends that signal.

# THE CACHE

*ls*, *evict* and *verify* take these filters, and choose what matches all:

*--user* _NAME_, *--visibility* _V_, *--application* _ID_
	The cache that a resource is in.

*--url* _TEXT_
	Its URL contains the text.

*--holder* _ID_
	That container holds it.

*--older-than* _TIME_
	It has not been used for so long.

## ls [--sort KEY] [-r|--reverse]

Lists resources. SIZE is the source's, ON-DISK what the cache stores, and SAVED
what sharing bytes with other resources saves. _KEY_ is id, size, disk, fetched,
holders, last-use, owner or url. The largest and latest come first.

## info RESOURCE|CONTAINER

Shows every field of a resource, or of a container and each of its fetches.

## fetch [--pin] [OPTION]... [URL]...

Brings resources into the cache, and ends when all their bytes are there unless
*--policy* says otherwise. It takes the resource options of *run*; a plain _URL_
is a *--file*. A terminal shows the progress. *--pin* also pins them.

## evict [--all] [--to-size SIZE] [-n|--dry-run] [RESOURCE]...

Removes the chosen resources, least recently used first, until the cache is no
larger than _SIZE_ if one is given. Those in use are passed over. Naming one
that is held or pinned is an error that names the holder.

## pin RESOURCE..., unpin RESOURCE...

A pinned resource is never evicted.

## verify [RESOURCE]...

Checks stored bytes against their checksums, and fetches damaged ones again.
Exits with 1 if any was damaged.

# THE NODE

## status

Shows both daemons, the node's health, the cache and the disks. Exits with 1 if
locfs does not answer.

## top [--interval TIME]

A live view of the status, the containers and the busiest resources. *q* quits.
Without a terminal it prints one frame.

## doctor

Reads a configuration, changing nothing, and says what *works*, what is
*ignored*, what is *refused* and what this host is *missing*, each with its
remedy. Exits with 1 if anything is refused or missing. The stock NodeManager
may still be running.

## upgrade

Switches locfs to the binary now at its path. Containers keep running.

## drain [--timeout TIME]

Takes no new containers, waits for the applications to end, stops both daemons
and removes every mount, so that the stock NodeManager can start. What still
runs after _TIME_ is killed.

# THE PRIVATE NODE

Without a configuration, nmctl starts a node for the caller in a mount namespace
of its own and, unless the caller is root, a user namespace. Containers run as
the caller. Concurrent commands share the node, and it ends about a second after
the last one. It needs read and write access to _/dev/fuse_.

Everything lives in _$XDG_CACHE_HOME/nmd_, by default _~/.cache/nmd_: the cache,
which outlives the node; the containers' logs, for three hours; the daemons'
_node.log_; and _conf/_, where a _yarn-site.xml_ of your own changes settings.
The paths that *info* shows exist only inside containers.

# ENVIRONMENT

*HADOOP_CONF_DIR*
	The default for *--conf*.

*HADOOP_TOKEN_FILE_LOCATION*
	Delegation tokens for *run* and *fetch*, which a secure cluster requires
	for all but public resources.

# EXIT STATUS

0 on success, 1 on failure, 2 on bad usage. *run* exits with the container's
code.

# EXAMPLES

Run Python from a packed environment in HDFS:

	nmctl run --archive hdfs://namenode/envs/ml.tar.gz#env -- env/bin/python -V

Warm a node, and keep it warm:

	nmctl fetch --pin --visibility public --archive hdfs://namenode/apps/jars.zip

See what freeing space would cost:

	nmctl evict --older-than 7d --to-size 50g --dry-run

# SEE ALSO

*locfs*(8), *nmd*(8)
