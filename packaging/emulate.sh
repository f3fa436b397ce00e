#!/usr/bin/env bash
# Runs an ARM build under qemu-user against Mosquitto, and compares its alarms with `levee score` on this machine.
#
#   packaging/emulate.sh aarch64|armv7 MODEL DATA [OTHER_MODEL...]
#
# Each other model is loaded there too, which runs its self-tests. Run packaging/build.sh first.
# LEVEE and LEVEE_AGENT name the two binaries if they are not in their usual places.
set -euo pipefail

fail() { echo "error: $*" >&2; exit 1; }

(($# >= 3)) || fail "usage: $0 aarch64|armv7 MODEL DATA [OTHER_MODEL...]"
architecture=$1 model=$2 data=$3
case $architecture in
    aarch64) target=aarch64-unknown-linux-gnu qemu=(qemu-aarch64 -cpu cortex-a53 -L /usr/aarch64-linux-gnu) ;;
    armv7) target=armv7-unknown-linux-gnueabihf qemu=(qemu-arm -cpu cortex-a7 -L /usr/arm-linux-gnueabihf) ;;
    *) fail "unknown architecture $architecture; choose aarch64 or armv7" ;;
esac
# tract looks for NEON in /proc/cpuinfo, which under qemu-user describes the host.
export TRACT_CPU_ARM32_NEON=true
target_dir=${CARGO_TARGET_DIR:-$(dirname "$0")/../target}
levee=${LEVEE:-$target_dir/release/levee}
agent=("${qemu[@]}" "${LEVEE_AGENT:-$target_dir/$target/dist/levee-agent}")
work=$(mktemp -d)
trap 'jobs -p | xargs -r kill 2>/dev/null; wait; rm -rf "$work"' EXIT

wait_for() {
    local what=$1
    shift
    for _ in $(seq 1200); do
        "$@" 2>/dev/null && return
        sleep 0.1
    done
    cat "$work"/*.log >&2
    fail "gave up waiting for $what"
}

for each in "$model" "${@:4}"; do
    "${agent[@]}" check --model "$each" --broker mqtt://127.0.0.1 --topic plant --state-dir "$work" >/dev/null
    echo "$architecture: $each passes its self-tests"
done
kernel=$("${agent[@]}" bench "$model" | grep '^kernel')
[[ $kernel == *"NEON for products"* ]] || fail "no vector code was selected: $kernel"
echo "$architecture: $kernel"

# The state and time of each event that raises or clears an alarm.
alarm_changes() { sed -nE 's#.*"kind":"alarm","state":"(raised|cleared)".*"time":"([^"]*)".*#\1 \2#p' "$1"; }

"$levee" score "$model" "$data" --events "$work/events.jsonl" >"$work/scores.csv"
alarm_changes "$work/events.jsonl" >"$work/expected"
[[ -s $work/expected ]] || fail "$data raises no alarm, so there is nothing to compare"
frames=$(($(wc -l <"$work/scores.csv") - 1))

port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
broker=mqtt://127.0.0.1:$port
# An emulated agent is far slower than the replay, so the broker may drop nothing.
printf 'listener %s 127.0.0.1\nallow_anonymous true\nmax_queued_messages 10000000\n' "$port" >"$work/mosquitto.conf"
PATH=$PATH:/usr/sbin mosquitto -c "$work/mosquitto.conf" 2>"$work/mosquitto.log" &
wait_for "the broker" mosquitto_pub -h 127.0.0.1 -p "$port" -t probe -n
mosquitto_sub -h 127.0.0.1 -p "$port" -q 1 -t 'levee/arm/#' -v >"$work/heard" &
"${agent[@]}" run --model "$model" --broker "$broker" --topic 'plant/#' --id arm --state-dir "$work/state" \
    --metrics-interval 1s 2>"$work/agent.log" &
wait_for "the agent" grep -q '/status online' "$work/heard"
"$levee" replay "$data" --broker "$broker" --topic plant/data 2>"$work/replay.log"
wait_for "$frames frames" grep -q "\"frames\":$frames,.*\"outbox_pending\":0," "$work/heard"

alarm_changes "$work/heard" >"$work/found"
diff "$work/expected" "$work/found" || fail "the alarms on $architecture differ from those of levee score"
echo "$architecture: the same $(wc -l <"$work/found") events as levee score, over $frames frames"
