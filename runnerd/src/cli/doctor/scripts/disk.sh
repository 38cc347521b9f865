# shellcheck shell=sh
fill() { dd if=/dev/zero of="$HOME/probe" bs=1M count="$1"; }

fill 1
if fill 32; then broken "32 MiB were written under a limit of 16"; fi
