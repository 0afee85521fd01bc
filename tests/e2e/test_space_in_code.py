from tests.local.test_space_in_code import SPEC, TRAINER, check_trials


def test_pods_discover_the_space_and_resume_with_their_values(team):
    team.python("code", TRAINER, budget={"trials": 8}, **SPEC)
    status = team.ended("code")
    trials = team.json("trials", "code")
    check_trials(trials, 8)
    assert status["best"]["params"]["x"] in [each["params"]["x"] for each in trials]
