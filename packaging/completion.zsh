#compdef dshd
# For ~/.zshrc, after compinit: eval "$(dshd completion zsh)"
_dshd() {
    local -a answer offered
    local missed=1
    answer=("${(@f)$(command dshd __complete "${(@)words[1,CURRENT-1]}" "$QIPREFIX$PREFIX" 2>/dev/null)}")
    offered=("${(@)${(@)${(@)answer[2,-1]}%$'\t'}/$'\t'/:}")
    compset -P 1 '--*='
    _describe dshd offered && missed=0
    case $answer[1] in
        files) _files && missed=0 ;;
        folders) _path_files -/ && missed=0 ;;
    esac
    return missed
}
# Saved as _dshd in $fpath, this file is itself the function.
if [[ $funcstack[1] == _dshd ]]; then _dshd "$@"; else compdef _dshd dshd; fi
