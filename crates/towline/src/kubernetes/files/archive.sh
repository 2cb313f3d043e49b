# Argument: the path to fetch. The holder stays while a process has the next word in its command line.
: towline-fetching
case $1 in /*) rest=$1 ;; *) rest=$WORKDIR/$1 ;; esac
# The job's files are under another root here, so the links on the way are followed by hand.
path=/.towline-out links=0
while [ -n "$rest" ]; do
  part=${rest%%/*} && rest=${rest#"$part"} && rest=${rest#/}
  case $part in '' | .) continue ;; ..) [ "$path" = /.towline-out ] || path=${path%/*}; continue ;; esac
  [ -L "$path/$part" ] || { path=$path/$part; continue; }
  links=$((links + 1)) && [ $links -le 40 ] || exit 3
  rest=$(readlink "$path/$part")/$rest
  case $rest in /*) path=/.towline-out ;; esac
done
[ -e "$path" ] || [ $links = 0 ] || { echo "${path#/.towline-out}" >&2; exit 4; }
# An empty file or folder from 1970 is the one that was made to be mounted.
[ -e "$path" ] && [ "$(stat -c %s.%Y "$path")" != 0.0 ] || exit 3
[ ! -d "$path" ] || [ "$(stat -c %Y "$path")$(ls -A "$path" | head -n 1)" != 0 ] || exit 3
set -o pipefail
cd "${path%/*}/" && { tar c "./${path##*/}" | tee /dev/fd/3 | sha256sum >&2; } 3>&1
