"""Launches a job and awaits its result."""

import towline

result = towline.run(["echo", "hello"], image="busybox:1.35")
print(*result.last_lines, sep="\n")
