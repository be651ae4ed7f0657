# bash completion for zksidecar. With nothing to offer, it falls back on file names.
_zksidecar() {
  local IFS=$'\n'
  COMPREPLY=($("${COMP_WORDS[0]}" complete -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null | cut -f1))
}
complete -o default -F _zksidecar zksidecar
