# Arguments: seconds to wait for a sender, the number of parts, then paths to create: `d:` a folder,
# `e:` a folder or `f:` a file that counts as missing until it is written.
cd /.towline || exit 125
patience=$1 parts=$2
shift 2
fail() { echo "$1" >failure; return 1; }
receive() {
  part=0
  while [ $part -lt $parts ]; do
    idle=0 size=
    until [ -e parts/$part ]; do
      now=$(ls -l parts)
      [ "$now" = "$size" ] && idle=$((idle + 1)) || idle=0
      size=$now
      [ $idle -lt $((patience * 5)) ] || fail "no files came for ${patience}s, so their sender has died or lost its connection" || return
      sleep 0.2
    done
    cat parts/$part && rm parts/$part || return
    part=$((part + 1))
  done
}
unpack() { set -o pipefail; "$@" | gunzip | tar xo -C /.towline-in; }
task() {
  index=$(echo "$INDEXES" | tr , '\n' | awk -F- -v n="$POSITION" '{ size = $NF - $1 + 1 } n < size { printf "%d", $1 + n; exit } { n -= size }')
  echo "export TOWLINE_INDEX=$index" >task
  [ ! -e /.towline-cargo/tasks.gz ] || printf '%b\n' "$(gunzip </.towline-cargo/tasks.gz | sed -n "$((index + 1))p")" >>task
  mkdir -p bin lib && cp "$(readlink -f /bin/sh)" bin/sh || return
  # A shell that is not static comes with its own loader and libraries.
  libraries=$(awk '$6 ~ /\.so/ { print $6 }' /proc/$$/maps | sort -u)
  printf '#!/.towline/bin/sh\nshift 2\nexec "$@"\n' >load
  for library in $libraries; do
    case ${library##*/} in ld*) cp "$library" load ;; *) cp "$library" lib/ ;; esac
  done
  chmod -R a+rX bin lib task && chmod a+rx load
}
prepare() {
  umask 0
  mkdir -p parts
  if [ $parts -gt 0 ]; then unpack receive; elif [ -e /.towline-cargo/files.tar.gz ]; then unpack cat /.towline-cargo/files.tar.gz; fi || return
  for path; do
    place=/.towline/root${path#?:}
    [ -e "$place" ] || case $path in
      d:*) mkdir -p "$place" ;;
      e:*) mkdir -p "$place" && touch -d @0 "$place" ;;
      f:*) mkdir -p "${place%/*}" && touch -d @0 "$place" ;;
    esac || return
  done
  [ -z "$POSITION" ] || task
}
trap 'exit 143' TERM
prepare "$@" 2>errors &
wait $! && exit
{ cat failure 2>/dev/null || tail -n 3 errors; } >/dev/termination-log
exit 125
