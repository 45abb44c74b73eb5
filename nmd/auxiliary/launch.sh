#!/bin/sh
# Starts AuxiliaryHost, and compiles it first if this version has not run here yet. nmd holds this script and the
# Java source, and runs the script as nmd.user. Its arguments are the JVM's.
set -eu

hadoop_classpath() {
    if [ -n "$NMD_CLASSPATH" ]; then
        printf '%s\n' "$NMD_CLASSPATH"
        return
    fi
    for yarn in "${HADOOP_YARN_HOME:+$HADOOP_YARN_HOME/bin/yarn}" "${HADOOP_HOME:+$HADOOP_HOME/bin/yarn}"; do
        if [ -x "$yarn" ]; then
            "$yarn" classpath </dev/null
            return
        fi
    done
    printf '%s\n' "$NMD_FALLBACK_CLASSPATH"
}

cd "$NMD_WORK_DIR"
tools=${JAVA_HOME:+$JAVA_HOME/bin/}
libraries=$HADOOP_CONF_DIR:$(hadoop_classpath)
# Another JDK may not load what this one compiles.
classes=classes-$(printf '%s' "$(readlink -f "$(command -v "${tools}java")")$NMD_SOURCE" | cksum | tr ' ' -)

if [ ! -d "$classes" ]; then
    rm -rf classes-*
    mkdir classes-new
    printf '%s' "$NMD_SOURCE" >AuxiliaryHost.java
    if ! "${tools}javac" -J-XX:TieredStopAtLevel=1 -nowarn -proc:none -Xmaxerrs 1 -cp "$libraries" -d classes-new \
        AuxiliaryHost.java </dev/null; then
        echo "cannot compile the host of auxiliary services: set JAVA_HOME to a JDK," \
            "and HADOOP_HOME or nmd.auxiliary.classpath to Hadoop" >&2
        exit 1
    fi
    sync classes-new/*
    mv classes-new "$classes"
fi

unset NMD_SOURCE
CLASSPATH=$PWD/$classes:$libraries exec "${tools}java" "$@"
