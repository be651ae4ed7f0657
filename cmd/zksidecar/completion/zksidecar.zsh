#compdef zksidecar
_zksidecar() {
  local -a offers
  offers=(${(f)"$(${words[1]} complete -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  offers=(${offers/$'\t'/:})
  if (( $#offers )); then
    _describe zksidecar offers
  else
    _files
  fi
}

# This file may be loaded from $fpath, or sourced.
if [[ $funcstack[1] == _zksidecar ]]; then
  _zksidecar "$@"
else
  compdef _zksidecar zksidecar
fi
