# Bash completion for hpf's commands. The options and their choices come from --help.
_hpf() {
  local word=${COMP_WORDS[COMP_CWORD]} option=${COMP_WORDS[COMP_CWORD - 1]} help choices
  help=$("${COMP_WORDS[0]}" --help 2>/dev/null) || return
  [[ $option != = ]] || option=${COMP_WORDS[COMP_CWORD - 2]}
  if [[ $word == -* ]]; then
    choices=$(sed -nE 's/^  (-., )?(--[a-z0-9-]+)(, (--[a-z]+))?.*/\2 \4/p' <<<"$help")
  elif [[ $option =~ ^--[a-z0-9-]+$ ]]; then
    choices=$(sed -nE "s/^  (-., )?$option ([^ ]*\|[^ ,]*).*/\2/p" <<<"$help" | tr '|' '\n' | grep '^[a-z0-9-]*$')
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _hpf hpf-tune hpf-run hpf-plot
