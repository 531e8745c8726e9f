# shellcheck shell=bash
# Completion for sallyport and sallyportd. Commands, flags and the kinds of their values are read from --help.

_sallyport_offer() {
    mapfile -t COMPREPLY < <(compgen "$@")
}

# _sallyport_value PLACEHOLDER WORD
_sallyport_value() {
    case $1 in
    DIR*) compopt -o filenames 2>/dev/null; _sallyport_offer -d -- "$2" ;;
    *FILE* | *PATH | PUB | SOURCE*) compopt -o filenames 2>/dev/null; _sallyport_offer -f -- "$2" ;;
    [a-z]*) _sallyport_offer -W "${1//|/ }" -- "$2" ;;
    esac
}

# _sallyport_images PROGRAM WORD. Bash replaces only what follows a name's last colon, which is WORD.
_sallyport_images() {
    local i typed=$2 names
    for ((i = COMP_CWORD; i > 1; i--)); do
        [[ ${COMP_WORDS[i]} == : || ${COMP_WORDS[i - 1]} == : ]] || break
        [[ $i == "$COMP_CWORD" && ${COMP_WORDS[i]} == : ]] && typed=:
        typed=${COMP_WORDS[i - 1]}$typed
    done
    names=$("$1" image list 2>/dev/null | sed -n '2,/^$/s/^\([-A-Za-z0-9._:/@+]*\) .*/\1/p')
    _sallyport_offer -W "$names" -- "$typed"
    COMPREPLY=("${COMPREPLY[@]#"${typed%"$2"}"}")
}

_sallyport() {
    local program=${1/#\~/$HOME} word=$2 first=1 command=() help line
    COMPREPLY=()
    if [[ $program != *sallyportd ]]; then
        if ((COMP_CWORD == 1)) || [[ ${COMP_WORDS[1]} == help ]]; then
            help=$("$program" --help 2>/dev/null | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\).*/\1/p')
            _sallyport_offer -W "$help --help --version" -- "$word"
            return
        fi
        command=("${COMP_WORDS[1]}") first=2
    fi
    help=$("$program" "${command[@]}" --help 2>/dev/null) || return

    # Each flag, with the placeholder of its value if it takes one.
    local -A flags=([--help]='')
    local flag_line='^  (--?[a-z][a-z-]*)( ([^ ]+))?(  |$)'
    while IFS= read -r line; do
        [[ $line =~ $flag_line ]] && flags[${BASH_REMATCH[1]}]=${BASH_REMATCH[3]}
    done <<<"$help"
    ((first == 2)) || flags[--version]=

    # Bash splits words at = and :, so a value may come in several pieces.
    local i earlier pending='' operands=0 verb='' last=''
    for ((i = first; i < COMP_CWORD; i++)); do
        earlier=${COMP_WORDS[i]}
        if [[ $earlier == [=:] ]]; then
            pending=${pending:-PIECE}
        elif [[ $pending ]]; then
            pending=
        elif [[ $earlier == -?* ]]; then
            pending=${flags[$earlier]-} last=$earlier
        else
            operands=$((operands + 1)) verb=${verb:-$earlier} last=$verb$operands
        fi
    done

    local usage=${help%%$'\n'*} actions='[a-z]+(\|[a-z]+)+'
    if [[ ${command[0]-} == run && $operands -gt 0 || ${command[0]-} == exec && $operands -gt 1 ]]; then
        _sallyport_value FILE "$word" # the sandboxed program's own arguments
    elif [[ $last == --image && ($pending || ${COMP_WORDS[COMP_CWORD]} == :) ]]; then
        _sallyport_images "$program" "$word"
    elif [[ ${command[0]-} == image && $last == @(export|remove)2 && ($pending || ${COMP_WORDS[COMP_CWORD]} == :) ]]; then
        _sallyport_images "$program" "$word"
    elif [[ $pending ]]; then
        _sallyport_value "$pending" "$word"
    elif [[ $word == -* || $first == 1 ]]; then
        _sallyport_offer -W "${!flags[*]}" -- "$word"
    elif [[ ${command[0]} == run || ${command[0]} == exec && $operands == 1 ]]; then
        _sallyport_offer -c -- "$word"
    elif [[ ${command[0]} == image && $verb$operands == @(export|remove)1 ]]; then
        _sallyport_images "$program" "$word"
    elif [[ ${command[0]} == image && $verb$operands == @(import1|export2) ]]; then
        _sallyport_value FILE "$word"
    elif [[ $usage =~ $actions ]]; then
        ((operands > 0)) || _sallyport_value "${BASH_REMATCH[0]}" "$word"
    else
        _sallyport_value FILE "$word"
    fi
}

complete -F _sallyport sallyport sallyportd
