#compdef PROGRAM
# Generated from `PROGRAM --completion-words`.
local rows=$'\n''ROWS'
local at=PROGRAM option='' word row
local -a fields offered
for word in "${(@)words[2,CURRENT-1]}"; do
  if [[ -n $option ]]; then
    option=''
  elif [[ $rows == *$'\n'"$at $word"$'\t'* ]]; then
    if [[ $word == -* ]]; then option=" $word"; else at+=" $word"; fi
  fi
done

for row in "${(@f)rows}"; do
  fields=("${(@ps:\t:)row}")
  [[ $fields[1] == "$at$option" && -n $fields[2] ]] || continue
  [[ $fields[2] != -* || $PREFIX == -* ]] && offered+=("$fields[2]${fields[3]:+:$fields[3]}")
done
_describe PROGRAM offered || _files
