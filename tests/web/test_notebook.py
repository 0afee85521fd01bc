from playwright.sync_api import expect

from tunefork import Study
from tunefork.testing import simulate


def test_the_report_draws_inside_a_notebooks_sandbox(store, page, tmp_path):
    spec = {
        "objectives": [{"metric": "loss", "direction": "minimize"}],
        "parameters": [{"name": "x", "float": {"low": 0, "high": 1}}],
        "budget": {"trials": 12},
    }
    simulated = simulate({"metadata": {"name": "study"}, "spec": spec}, lambda params: [(1, {"loss": params["x"]})])
    store(simulated.log)
    page.set_content(Study("study", dir=tmp_path / ".tunefork")._repr_html_())

    expect(page.locator("tbody tr")).to_have_count(10)
    frame = page.frame_locator("iframe")
    expect(frame.locator("h1")).to_have_text("study")
    expect(frame.locator("main svg, main canvas").first).to_be_visible()
