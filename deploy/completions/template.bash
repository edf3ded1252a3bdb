# shellcheck shell=bash
# Generated from `PROGRAM --completion-words`.
_PROGRAM() {
  local rows=$'\n''ROWS'
  local context=PROGRAM option='' typed=${COMP_WORDS[COMP_CWORD]} word row
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    if [[ -n $option ]]; then
      [[ $word == = ]] || option=''
    elif [[ $rows == *$'\n'"$context $word"$'\t'* ]]; then
      if [[ $word == -* ]]; then option=" $word"; else context+=" $word"; fi
    fi
  done
  [[ $typed != = ]] || typed=''

  COMPREPLY=()
  while IFS= read -r row; do
    [[ $row == "$context$option"$'\t'"$typed"* ]] || continue
    word=${row#*$'\t'}
    word=${word%%$'\t'*}
    [[ -z $word || ($word == -* && -z $typed) ]] || COMPREPLY+=("$word")
  done <<<"$rows"
}
complete -o default -F _PROGRAM PROGRAM
