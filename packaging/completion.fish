# dshd completion fish > ~/.config/fish/completions/dshd.fish
function __dshd_complete
    set -l token (commandline -ct)
    set -l answer (command dshd __complete (string escape -- (commandline -opc)) "$token" 2>/dev/null)
    set -l flag (string match -r -- '^--[^=]+=' "$token")
    for line in $answer[2..-1]
        printf '%s%s\n' "$flag" $line
    end
    switch "$answer[1]"
        case files
            complete -C "__dshd_no_such_command $token" # for which fish offers files
        case folders
            __fish_complete_directories "$token" ''
    end
end
complete -c dshd -e
complete -c dshd -f -a '(__dshd_complete)'
