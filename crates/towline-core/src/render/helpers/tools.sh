# Copies this image's BusyBox, with any libraries, for the helpers that run in the job's own image.
cd /.towline && mkdir -p tools/bin tools/lib && cp "$(readlink -f /bin/sh)" tools/bin/busybox || exit 125
for applet in awk cat chmod cp echo grep gunzip head ls mkdir mkfifo mv printf readlink rm sed sh sha256sum sleep sort stat tail tar tee touch tr; do
  ln -sf busybox tools/bin/$applet || exit 125
done
for library in $(awk '$6 ~ /\.so/ { print $6 }' /proc/$$/maps | sort -u); do
  cp "$library" tools/lib/ || exit 125
done
chmod -R a+rX tools
