"""Local trials whose metrics are in a file."""

WRITES = """
import json, sys
print("loss=99")
with open(sys.argv[1], "a") as file:
    file.write("\\n".join(json.dumps({"loss": str(float(sys.argv[2]) / n)}) for n in (1, 2, 4)))
"""


def assert_each_read_its_own_lines(trials):
    assert [(each["step"], each["values"]["loss"]) for each in trials] == [(3, t["params"]["x"] / 4) for t in trials]


def test_parallel_trials_each_read_a_file_in_a_folder_that_is_made_for_them(laptop):
    file = "new/${trial.number}.jsonl"
    laptop.write(WRITES, file, "${params.x}", metricsFrom={"file": file}, parallelism=2, budget={"trials": 3})
    assert "one at a time" not in laptop.run()
    assert_each_read_its_own_lines(laptop.trials())


def test_trials_that_share_a_file_take_turns_and_what_was_there_is_kept(laptop):
    (laptop.folder / "log").write_text("loss=-1\n")
    laptop.write(WRITES, "log", "${params.x}", metricsFrom={"file": "log"}, parallelism=2, budget={"trials": 3})
    assert "one at a time" in laptop.run()
    assert_each_read_its_own_lines(laptop.trials())
    assert (laptop.folder / "log.before-run-0").read_text() == "loss=-1\n"


def test_a_wrong_path_or_pattern_is_named(laptop):
    for source, message in [
        ({"file": "other"}, "it wrote nothing to other"),
        ({"patterns": ["error (.*)"]}, "patterns found no number in its output; last lines:\nloss=99"),
    ]:
        laptop.write(WRITES, "log", "1", metricsFrom=source, budget={"trials": 1, "failures": 1})
        assert message in laptop.run("--restart", code=1)
