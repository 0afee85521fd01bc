"""`ask` and `tell`."""

import json

from tests.studies import manifest


def test_the_command_line_asks_and_tells_until_the_budget_is_spent(laptop):
    (laptop.folder / "study.yaml").write_text(json.dumps(manifest(budget={"trials": 2})))
    first, second = (json.loads(laptop.tunefork("ask", "study.yaml")) for _ in range(2))
    assert first["params"] != second["params"]
    assert "No trial is left" in laptop.tunefork("ask", "study.yaml", code=3)
    assert "loss is missing" in laptop.tunefork("tell", "study", 0, "los=1", code=1)
    assert "a name and a number" in laptop.tunefork("tell", "study", 0, "loss=0,5", code=1)
    assert json.loads(laptop.tunefork("tell", "study", 0, "loss=-0.5"))["state"] == "Completed"
    assert json.loads(laptop.tunefork("tell", "study.yaml", 1, "--failed", "no data"))["message"] == "no data"
    assert "already Completed" in laptop.tunefork("tell", "study", 0, "loss=9", code=1)
    assert laptop.json("best", "study")["values"] == {"loss": -0.5}
