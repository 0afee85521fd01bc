# The second trial ignores its prune, and has a process in a session of its own, as each of torchrun's ranks is.
SCRIPT = """
case $1 in
0) echo epoch=1 loss=0; echo epoch=3 loss=0 ;;
1) trap '' TERM; setsid sleep 600 & echo $! >/tmp/stray; echo epoch=1 loss=9; wait ;;
2) read stray </tmp/stray || exit; test -e /proc/$stray/cwd; echo epoch=1 loss=-1 gone=$? ;;
esac
"""


def test_a_killed_trial_leaves_no_process_for_the_next_in_its_pod(team):
    asha = {"scheduler": {"asha": {}}, "resource": {"unit": "epoch", "max": 3}}
    team.shell("strays", SCRIPT, "${trial.number}", reusePods=True, budget={"trials": 3}, **asha)
    team.ended("strays")
    _, killed, after = team.json("trials", "strays")
    assert (killed["state"], after["values"]["gone"]) == ("Pruned", 1)
