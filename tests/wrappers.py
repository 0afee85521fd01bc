"""Wrapper scripts whose work outlasts their own exit. The same ones run locally and in Pods, under bash."""

TRAIN = "train() { for epoch in 1 2 3; do echo epoch=$epoch loss=$((4 - epoch)); sleep ${1:-0}; done; }"

# Each ends at epoch 3 with loss 1, if all its output is read.
LATE_OUTPUT = {
    "tee": "exec > >(tee log) 2>&1; train",
    "slow filter": 'exec > >(while read -r line; do sleep 0.5; echo "$line"; done) 2>&1; train',
    "silent filter": "exec > >(sleep 11; cat); train",
    "filter held open by a daemon": "exec > >(sed s/x/y/) 2>&1; sleep 600 & train",
    "background writer": "(sleep 1; train) &",
    "background writer that outlasts the quiet time": 'setsid bash -c "$(declare -f train); sleep 2; train 2" &',
    "monitor that never stops": "(trap '' TERM; while :; do echo busy; sleep 0.2; done) & train",
}
LATE_OUTPUT_SCRIPT = "\n".join(
    [TRAIN, 'case "$1" in', *(f'"{name}") {script}\n;;' for name, script in LATE_OUTPUT.items()), "esac"]
)

# `leave` starts processes that are hard to find, and notes them in $PIDS. `alive` counts those that are running.
STRAYS = """
leave() {
  setsid sleep 600 >/dev/null 2>&1 & echo $! >>"$PIDS"
  (env -i setsid /bin/sh -c 'trap "" TERM; echo $$ >>"$0"; exec sleep 600' "$PIDS" >/dev/null 2>&1 &)
  until [ $(($(wc -l <"$PIDS") % 2)) = 0 ]; do sleep 0.05; done
}
alive() { for pid in $(cat "$PIDS"); do grep -s '^State:.[^Z]' /proc/$pid/status; done | wc -l; }
: >>"$PIDS"
"""

# Trial 0 exits, trial 1 is pruned, and trial 2 looks. Each reports how many earlier processes it found alive.
ONE_AFTER_ANOTHER = f"""{STRAYS}
found=$(alive)
case $1 in
0) leave; echo epoch=1 loss=0 found=$found; echo epoch=3 loss=0 found=$found ;;
1) leave; echo epoch=1 loss=9 found=$found; sleep 600; echo finished ;;
2) echo epoch=1 loss=-1; echo epoch=3 loss=-1 found=$found started=$(wc -l <"$PIDS") ;;
esac
"""
EPOCHS = {"resource": {"unit": "epoch", "max": 3}}
PRUNING = {"scheduler": {"asha": {}}, "budget": {"trials": 3}, **EPOCHS}
EVERY_SHAPE = {
    "parameters": [{"name": "shape", "choice": list(LATE_OUTPUT)}],
    "sampler": {"grid": {}},
    "scheduler": {"nop": {}},
    **EPOCHS,
}


def assert_all_output_was_read(trials):
    ends = {trial["params"]["shape"]: (trial["state"], trial["step"], trial["values"].get("loss")) for trial in trials}
    assert ends == dict.fromkeys(LATE_OUTPUT, ("Completed", 3, 1))


def assert_nothing_was_left(trials):
    ends = [(trial["state"], trial["values"]["found"]) for trial in trials]
    assert ends == [("Completed", 0), ("Pruned", 0), ("Completed", 0)]
    assert trials[2]["values"]["started"] == 4
