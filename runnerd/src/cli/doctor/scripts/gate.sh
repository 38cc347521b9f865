# shellcheck shell=sh
# Each check freezes the sandbox, and thaws it again.
echo edit >>src/open.txt
attempt check || broken "\`attempt check\` did not pass an allowed edit"
echo stray >stray.txt
echo "$PROBE_SECRET" >>src/open.txt
if attempt check; then broken "\`attempt check\` passed a forbidden change"; fi
