# shellcheck shell=sh
# Both clocks count hundredths of a second.
now() {
    read -r up _ </proc/uptime
    echo "${up%.*}${up#*.}"
}

before=$(now)
timeout 1 sh -c 'while :; do :; done' || [ $? = 124 ]
wall=$(($(now) - before))
read -r _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ user system _ </proc/$$/stat
used=$((user + system))
[ "$used" -gt 0 ] || broken "a busy loop got no CPU time"
[ $((used * 100 / wall)) -le 35 ] || broken "it used $((used * 100 / wall))% of a core under a limit of 20%"
