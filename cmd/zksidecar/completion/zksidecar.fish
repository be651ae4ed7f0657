# fish completion for zksidecar. With nothing to offer, it falls back on file names.
function __zksidecar_offers
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    $words[1] complete -- $words[2..] "$current" 2>/dev/null | string match '*'
end
complete -c zksidecar -f -n '__zksidecar_offers >/dev/null' -a '(__zksidecar_offers)'
