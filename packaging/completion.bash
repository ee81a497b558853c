# For ~/.bashrc: eval "$(dshd completion bash)"
_dshd() {
    local kind word _
    COMPREPLY=()
    {
        read -r kind
        while read -r word _; do COMPREPLY+=("$word"); done
    } < <(command dshd __complete "${COMP_LINE:0:COMP_POINT}" 2>/dev/null)
    case $kind in
        files) compopt -o default ;;
        folders) compopt -o plusdirs ;;
    esac
}
complete -F _dshd dshd
