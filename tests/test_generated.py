from tests.harness.cluster import REPOSITORY
from tunefork.generate import generated_files


def test_generated_files_match_the_code():
    stale = [name for name, text in generated_files(REPOSITORY).items() if (REPOSITORY / name).read_text() != text]
    assert stale == [], "run `make generate`"


def test_the_readmes_study_is_the_one_that_the_demo_runs():
    shown = (REPOSITORY / "README.md").read_text().split("```yaml\n")[1].split("```")[0]
    assert shown == (REPOSITORY / "examples/digits/study.yaml").read_text()
