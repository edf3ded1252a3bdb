# Generated from `PROGRAM --completion-words`.
function __PROGRAM_words
    set -l rows (string split \n -- 'ROWS')
    set -l contexts (string replace -r '\t.*' '' -- $rows)
    set -l context PROGRAM
    set -l option ''
    for word in (commandline -opc)[2..]
        if test -n "$option"
            set option ''
        else if contains -- "$context $word" $contexts
            if string match -q -- '-*' $word
                set option " $word"
            else
                set context "$context $word"
            end
        end
    end

    set -l offered (string replace -rf -- "^$context$option\t([^\t])" '$1' $rows)
    string match -q -- '-*' (commandline -ct); or set offered (string match -v -- '-*' $offered)
    set -q offered[1]; and printf '%s\n' $offered
end
# Files are offered only where no word is.
complete -c PROGRAM -f -n '__PROGRAM_words >/dev/null' -a '(__PROGRAM_words)'
