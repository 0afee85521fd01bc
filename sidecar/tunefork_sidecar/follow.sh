# Follows a trainer's metrics file, in its container or on a laptop. On a laptop, $BUSYBOX is empty.
#
#   follow.sh clear FILE RUN ...  Before the trainer starts: makes the folder, and renames an earlier file.
#   follow.sh print FILE SCRATCH  Prints what the file gains, until stdin closes.
#
# `tail -F` would miss a file that is rewritten at the same size, and repeat one that is rewritten whole each epoch.
file=$2
case $file in /*) ;; *) file=./$file ;; esac

if [ "$1" = clear ]; then
  # An error is ignored: the trainer may make the folder itself, or else it will give a better message.
  $BUSYBOX mkdir -p "${file%/*}/" 2>/dev/null
  [ ! -e "$file" ] && exit 0
  [ -f "$file" ] && $BUSYBOX mv -f "$file" "$file.before-run-$3" && exit 0
  echo "tunefork: metricsFrom.file is $2, which already exists and cannot be renamed. Remove it, or use another path." >&2
  exit 1
fi

# `known` is a copy of the last `length` bytes that were printed, which lie at `start` in the file.
known=$3/known
fresh=$3/fresh
window=1048576
start=0
length=0
$BUSYBOX mkdir -p "$3" && : >"$known" || exit

begins_with() { $BUSYBOX head -c "$3" "$1" | $BUSYBOX cmp -s - "$2"; }

look() {
  [ -f "$file" ] && $BUSYBOX tail -c "+$((start + 1))" "$file" >"$fresh" || return
  size=$($BUSYBOX stat -c %s "$fresh")
  if [ "$length" -gt 0 ] && ! begins_with "$fresh" "$known" "$length"; then
    # It may be halfway through writing the same lines again.
    [ "$1" != last ] && begins_with "$known" "$fresh" "$size" && return
    echo
    start=0 length=0
    : >"$known"
    look
    return
  fi
  $BUSYBOX tail -c "+$((length + 1))" "$fresh"
  $BUSYBOX tail -c "$window" "$fresh" >"$known"
  length=$((size < window ? size : window))
  start=$((start + size - length))
}

{
  while $BUSYBOX sleep 0.2 >/dev/null; do echo; done 2>/dev/null &
  read -r _
  kill -KILL $!
} | {
  while read -r _; do
    now=$($BUSYBOX stat -L -c '%i %s %z' "$file" 2>/dev/null)
    [ "$now" = "$before" ] || look
    before=$now
  done
  look last
}
$BUSYBOX rm -r "$3"
