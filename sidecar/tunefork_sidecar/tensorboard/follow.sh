# Follows the event files below a folder, in the trainer's container or on a laptop. On a laptop, $BUSYBOX is empty.
# $mark ends the names of this run's files. With $marked_only, other trials write to the folder too.
#
#   follow.sh clear FOLDER RUN SCRATCH  Before the trainer starts: notes the files that are there, which are never read.
#   follow.sh print FOLDER SCRATCH      Prints what new files gain, until stdin closes.
#
# Each piece is a line "OFFSET LENGTH PATH", and then that many bytes. OFFSET is -1 for a file that may be another
# trial's. An empty line ends each look at the folder.
case $2 in /*) folder=$2/ ;; *) folder=./$2/ ;; esac
scratch=${4:-$3}

list() {
  $BUSYBOX find "$folder" -type f -name '*tfevents*' \( -name "*$mark" -o ! -name '*.tunefork-*' \) \
    -exec $BUSYBOX stat -c '%s %n' {} + 2>/dev/null
}

if [ "$1" = clear ]; then
  $BUSYBOX mkdir -p "$scratch" && : >"$scratch/before" || exit
  list >"$scratch/old"
  # A writer that we cannot mark may name its file after the second, and would then reuse the last trial's name.
  $BUSYBOX grep -q "tfevents\.$($BUSYBOX date +%s)" "$scratch/old" && $BUSYBOX sleep 1
  exit 0
fi

grown='
  { name = substr($0, length($1) + 2) }
  FILENAME == ARGV[1] { old[name] = 1; next }
  FILENAME == ARGV[2] { size[name] = $1; next }
  !(name in old) && $1 + 0 > size[name] + 0 { printf "%.0f %.0f %s\n", size[name], $1 - size[name], name }'

look() {
  list >"$scratch/now"
  $BUSYBOX awk "$grown" "$scratch/old" "$scratch/before" "$scratch/now" | while IFS= read -r line; do
    offset=${line%% *} line=${line#* }
    length=${line%% *} file=${line#* }
    if [ -n "$marked_only" ] && [ "${file%"$mark"}" = "$file" ]; then
      printf '%s\n' "-1 0 ${file#"$folder"}"
    # It is copied first, so that LENGTH is true even if the file is deleted meanwhile.
    elif $BUSYBOX dd if="$file" of="$scratch/piece" bs=65536 iflag=skip_bytes,count_bytes skip="$offset" count="$length"; then
      printf '%s\n' "$offset $($BUSYBOX stat -c %s "$scratch/piece") ${file#"$folder"}"
      $BUSYBOX cat "$scratch/piece"
    fi 2>/dev/null
  done
  $BUSYBOX mv "$scratch/now" "$scratch/before"
  echo
}

while [ -e "$scratch/old" ] && [ ! -e "$scratch/ended" ]; do
  look
  $BUSYBOX sleep 0.2
done &
read -r _
: >"$scratch/ended"
wait
look
$BUSYBOX rm -r "$scratch"
