# bash completion for nmctl. Commands and options come from its --help.
# shellcheck shell=bash

_nmctl_words() {
    local command=$1 previous=$2 current=$3 node=("${@:4}")
    case $previous in
    --visibility) echo public private application ;;
    --policy) echo prefetch on-demand eager ;;
    --sort) echo id size disk fetched holders last-use owner url ;;
    --signal) echo HUP INT QUIT ABRT KILL USR1 USR2 TERM CONT STOP ;;
    --user) compgen -u ;;
    --conf | --file | --archive) ;;
    *)
        case $command:$current in
        *:-*) "${node[0]}" ${command:+"$command"} --help | grep -oE -- '^ +(-., )?--[a-z-]+' | grep -oE -- '--.*' ;;
        :*) "${node[0]}" --help | sed -n 's/^  \([a-z]\+\) .*/\1/p' ;;
        kill:*) "${node[@]}" ps | awk 'NR > 1 {print $1}' ;;
        logs:* | info:c*) "${node[@]}" ps --all | awk 'NR > 1 {print $1}' ;;
        info:* | evict:* | pin:* | unpin:* | verify:*) "${node[@]}" ls | awk 'NR > 1 {print $1}' ;;
        esac
        ;;
    esac 2>/dev/null
}

_nmctl() {
    local command='' node=("${COMP_WORDS[0]}") current=${COMP_WORDS[COMP_CWORD]} i
    for ((i = 1; i < COMP_CWORD; i++)); do
        case ${COMP_WORDS[i]} in
        --) return ;;
        --conf) node+=(--conf "${COMP_WORDS[++i]}") ;;
        -*) ;;
        *) command=${command:-${COMP_WORDS[i]}} ;;
        esac
    done
    mapfile -t COMPREPLY < <(compgen -W "$(_nmctl_words "$command" "${COMP_WORDS[COMP_CWORD - 1]}" "$current" "${node[@]}")" -- "$current")
}

complete -o default -F _nmctl nmctl
