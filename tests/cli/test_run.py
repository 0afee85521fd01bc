"""`run`."""

import shlex


def test_the_command_that_it_suggests_works_for_a_folder_with_a_space(laptop):
    laptop.write("print('loss=0.5')", budget={"trials": 1})
    suggested = laptop.run("--dir", "my studies").rpartition("List the trials: tunefork ")[2]
    assert "Completed" in laptop.tunefork(*shlex.split(suggested))
