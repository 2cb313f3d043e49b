# The program is looked up here, since this shell may have a built-in one of its name.
towline_program=$1
case $1 in */*) ;; *)
  towline_program= towline_rest=$PATH:
  while [ -n "$towline_rest" ] && ! { [ -f "$towline_program" ] && [ -x "$towline_program" ]; }; do
    towline_program=${towline_rest%%:*}/$1 towline_rest=${towline_rest#*:}
  done
  [ -f "$towline_program" ] || { echo "$1: not found" >&2; exit 127; }
esac
shift
. /.towline/task
exec "$towline_program" "$@"
