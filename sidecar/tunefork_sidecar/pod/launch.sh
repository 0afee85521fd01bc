# The trainer container's first process, run by the static busybox beside it. It starts, signals and tees the
# user's program as the sidecar commands. What happens is left in files, so that a restarted sidecar finds it.
# Names begin with tf_ so that they cannot clash with the user's variables.
tf_home=${0%/*}
tf_run=$tf_home/run
tf_bb=$tf_home/busybox
tf_checkpoints=$1

# The shell would drop variables whose names have dots, so the program's are taken from the kernel.
set --
while IFS= read -r -d '' tf_variable; do set -- "$@" "$tf_variable"; done </proc/$$/environ

exec 3<>"$tf_run/commands" 4<>"$tf_run/doorbell"
trap ': >"$tf_run/terminated"; echo >&4' TERM INT
: >"$tf_run/launched"

# Given a bare name, busybox would run its own applet instead of the image's program.
tf_resolve() {
  tf_program=$1
  case $1 in */*) return ;; esac
  tf_rest=$PATH:
  while [ -n "$tf_rest" ]; do
    tf_folder=${tf_rest%%:*}
    tf_rest=${tf_rest#*:}
    tf_program=${tf_folder:-.}/$1
    [ -f "$tf_program" ] && [ -x "$tf_program" ] && return
  done
  echo "tunefork: the image has no program named '$1' on its PATH" >&2
  exit 127
}

# torchrun gives each rank a session of its own, and cannot pass a KILL on. They are known by the socket's variable.
tf_kill_strays() {
  for tf_process in /proc/[0-9]*; do
    "$tf_bb" tr '\0' '\n' <"$tf_process/environ" | "$tf_bb" grep -qxF "TUNEFORK_SOCKET=$tf_home/socket" &&
      kill -KILL "${tf_process##*/}"
  done
} 2>/dev/null

tf_job() {
  # The job adds this run's variables, program and arguments to "$@".
  (. "$tf_run/job-$tf_current" && exec "$tf_bb" setsid "$tf_bb" env -i "$@") 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- &
  echo $! >"$tf_run/pid"
  wait $! 2>/dev/null
  tf_code=$?
  kill -KILL -$! 2>/dev/null
  [ $tf_code = 137 ] && tf_kill_strays
  return $tf_code
}

tf_follow() { BUSYBOX=$tf_bb "$tf_bb" sh "$tf_run/follow.sh" "$1" "$("$tf_bb" cat "$tf_run/file-$tf_current")" "$2"; }

# The follower reads for as long as the pipe from the job is open, so a code is written only after the file's last line.
tf_followed_job() (
  set -o pipefail
  tf_follow clear "$tf_current" || exit
  { tf_job "$@"; } 7>&1 >&8 | tf_follow print "$tf_run/following" >>"$tf_run/output-3"
) 8>&1

tf_train() {
  if [ -e "$tf_run/file-$tf_current" ]; then tf_followed_job "$@"; else tf_job "$@"; fi
  echo $? >"$tf_run/code-$tf_current"
}

tf_tee() {
  { tf_train "$@" 2>&5 | "$tf_bb" tee -a "$tf_run/output-1" >&6 5>&-; } 5>&1 | "$tf_bb" tee -a "$tf_run/output-2" >&2
  : >"$tf_run/drained-$tf_current"
  echo >&4
} 6>&1

while :; do
  read -r tf_verb tf_argument <&3 || continue
  case $tf_verb in
    start)
      [ "$tf_argument" = "$tf_current" ] && continue
      tf_current=$tf_argument
      : >"$tf_run/pid"
      tf_tee "$@" &
      ;;
    signal) read -r tf_pid <"$tf_run/pid" && kill "-$tf_argument" "-$tf_pid" 2>/dev/null ;;
    discard) [ -e "$tf_checkpoints/$tf_argument" ] && { "$tf_bb" rm -rf "$tf_checkpoints/$tf_argument" 2>/dev/null & } ;;
    say) echo "$tf_argument" ;;
    quit) exit "$tf_argument" ;;
  esac
done
