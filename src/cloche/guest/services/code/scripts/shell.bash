# Writes commands that would bring a new shell to this one's state, then the exit code and a NUL.
__cloche_report() {
    builtin local __cloche_name __cloche_names
    {
        builtin printf 'builtin cd -- %q\n' "${PWD-.}"
        builtin shopt -p
        builtin declare -f
        # Variables can be listed by a prefix with no subshell.
        builtin eval "builtin set --" '"${1-}"' '"${!'{{A..Z},{a..z},_}'@}"'
        for __cloche_name in "${@:2}"; do
            case $__cloche_name in
                BASH | BASH_[!E]* | BASH_EX* | BASHOPTS | BASHPID | COMP_WORDBREAKS | DIRSTACK) ;;
                EPOCHREALTIME | EPOCHSECONDS | EUID | FUNCNAME | GROUPS | HISTCMD | LINENO) ;;
                PIPESTATUS | PPID | RANDOM | SECONDS | SHELLOPTS | SRANDOM | UID) ;;
                _ | __cloche_*) ;;
                *) __cloche_names+=("$__cloche_name") ;;
            esac
        done
        builtin declare -p "${__cloche_names[@]}"
        builtin alias -p
        builtin umask -p
        builtin set +o
        builtin printf '\n%s\0' "$1"
    } >&62
}

# A command's own trap on EXIT takes the place of the one below.
exit() {
    builtin local __cloche_code=$?
    { __cloche_report || :; } 2>/dev/null
    builtin exit "${1-$__cloche_code}"
}

builtin shopt -s expand_aliases
builtin trap '{ __cloche_report || :; } 2>/dev/null' EXIT
# Or it would go on after a program that ends in good order when it is interrupted.
builtin trap 'builtin exit 130' INT
