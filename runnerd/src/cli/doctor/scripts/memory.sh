# shellcheck shell=sh
take() { dd if=/dev/zero of=/dev/null count=1 iflag=fullblock bs="$1"; }

take 4M
if take 128M; then broken "a process took 128 MiB under a limit of 64"; fi
