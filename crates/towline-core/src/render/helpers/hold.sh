# Argument: how many seconds to stay once the command has ended and nobody is fetching.
trap 'exit 0' TERM INT QUIT
cd /.towline && { [ -p bell ] || mkfifo bell; } && exec 3<>bell || exit 1
idle=0
until [ -e released ] || [ $idle -ge "$1" ]; do
  # The kubelet makes `command` as it creates the main container, which alone has that mount.
  if [ ! -d command ] || grep -qs ' /.towline-command ' /proc/[0-9]*/mountinfo || grep -qs 'towline-[f]etching' /proc/[0-9]*/cmdline
  then idle=0; else idle=$((idle + 1)); fi
  read -t 1 <&3
done
exit 0
