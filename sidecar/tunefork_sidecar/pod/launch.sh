# The first process of the trainer's container, run by a static busybox. It starts and signals the user's program on
# the sidecar's commands. Output and exit codes are written to files, so that a restarted sidecar finds them.
# Names begin with tf_ so that they cannot clash with the user's variables.
tf_home=${0%/*}
tf_run=$tf_home/run
tf_bb=$tf_home/busybox
tf_checkpoints=$1

# The shell would drop variables whose names have dots, so the program's are taken from the kernel.
set --
while IFS= read -r -d '' tf_variable; do set -- "$@" "$tf_variable"; done </proc/$$/environ

exec 3<>"$tf_run/commands" 4<>"$tf_run/wakeup"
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

# A run's processes are marked by their limit on file locks, which Linux does not enforce and shows to every user.
# The mark survives setsid, a double fork and a cleared environment. Other containers do not have it, even where
# their processes are visible (hostPID, shareProcessNamespace), and nor do probes or `kubectl exec`.
# It is the soft limit, so that the server of preloaded modules can leave a run, and its forks can join one.
tf_processes() {
  for tf_limits in $("$tf_bb" grep -lsE "^Max file locks +$tf_mark " /proc/[0-9]*/limits); do
    tf_process=${tf_limits%/limits}
    # A zombie has ended, unless it has other threads.
    [ "$("$tf_bb" grep -cE '^(State:.Z.*|Threads:.1)$' "$tf_process/status")" = 2 ] || echo "${tf_process#/proc/}"
  done
} 2>/dev/null

tf_signal() {
  tf_pids=$(tf_processes)
  # A sandbox such as gVisor may not show limits. The command's process group is then all that is known.
  [ -z "$tf_pids" ] && read -r tf_pid <"$tf_run/pid" && tf_pids=-$tf_pid
  for tf_pid in $tf_pids; do
    [ "$2" = spare-filters ] && [ -p "/proc/$tf_pid/fd/0" ] || kill "-$1" "$tf_pid"
  done
} 2>/dev/null

tf_job() {
  # The job adds this run's variables, program and arguments to "$@".
  (
    ulimit -S -x "$tf_mark" 2>/dev/null
    . "$tf_run/job-$tf_current" && exec "$tf_bb" setsid "$tf_bb" env -i "$@"
  ) 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- &
  echo $! >"$tf_run/pid"
  wait $! 2>/dev/null
  echo $? >"$tf_run/code-$tf_current"
}

# Returns when every process of the run has exited. The sidecar sends any signals that this needs.
tf_train() {
  { tf_job "$@" 2>&5 | "$tf_bb" tee -a "$tf_run/output-1" >&6 5>&-; } 5>&1 | "$tf_bb" tee -a "$tf_run/output-2" >&2
  : >"$tf_run/drained-$tf_current"
  while [ -n "$(tf_processes)" ]; do "$tf_bb" sleep 0.05; done
  : >"$tf_run/pid"
} 6>&1

tf_follow() { BUSYBOX=$tf_bb "$tf_bb" sh "$tf_run/follow.sh" "$1" "$("$tf_bb" cat "$tf_run/file-$tf_current")" "$2" $3; }

# The follower reads for as long as the pipe from the job is open, so it sees the file's last line.
tf_train_with_file() {
  if tf_error=$(tf_follow clear "$tf_current" "$tf_run/following" 2>&1); then
    { tf_train "$@"; } 7>&1 >&8 | tf_follow print "$tf_run/following" >>"$tf_run/output-3"
  else
    echo "$tf_error" | "$tf_bb" tee -a "$tf_run/output-2" >&2
    echo 1 >"$tf_run/code-$tf_current"
  fi
} 8>&1

tf_start() {
  if [ -e "$tf_run/file-$tf_current" ]; then tf_train_with_file "$@"; else tf_train "$@"; fi
  : >"$tf_run/gone-$tf_current"
  echo >&4
}

while :; do
  read -r tf_verb tf_argument <&3 || continue
  case $tf_verb in
    start)
      [ "${tf_argument% *}" = "$tf_current" ] && continue
      tf_current=${tf_argument% *} tf_mark=${tf_argument#* }
      : >"$tf_run/pid"
      tf_start "$@" &
      ;;
    signal) tf_signal $tf_argument ;;
    discard) [ -e "$tf_checkpoints/$tf_argument" ] && { "$tf_bb" rm -rf "$tf_checkpoints/$tf_argument" 2>/dev/null & } ;;
    share) { "$tf_bb" chmod -R a+rwX "$tf_checkpoints/$tf_argument" 2>/dev/null; : >"$tf_run/shared-$tf_argument"; } & ;;
    say) echo "$tf_argument" ;;
    quit) exit "$tf_argument" ;;
  esac
done
