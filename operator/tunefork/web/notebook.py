"""A study as a notebook shows it: a table of its best trials, and the report's plots in a frame."""

from html import escape

from tunefork.engine.state import StudyState
from tunefork.errors import TuneforkError
from tunefork.results import columns
from tunefork.results.source import Source
from tunefork.web.data import report_data
from tunefork.web.document import report_page

TABLE_ROWS = 10
# The report is saved in the notebook, and takes longer to build as a study grows. These are trials and characters.
MAX_TRIALS, MAX_PAGE = 5000, 5_000_000


def notebook_html(source: Source) -> str:
    """The table needs no script, so it also shows where a notebook is not trusted, as on GitHub."""
    try:
        now = source.overview()
        heading = f"<p><b>{escape(source.name)}</b>: {escape(', '.join(filter(None, [now.phase, now.progress])))}</p>"
        state = source.read()
        return heading + _table(state) + _plots(source, state)
    except TuneforkError as error:
        return f"<p><b>{escape(source.name)}</b>: {escape(str(error))}</p>"


def _table(state: StudyState) -> str:
    best = list(dict.fromkeys([*state.ranking.front(), *state.ranking.leaders(TABLE_ROWS)]))
    trials = (best or state.trials)[:TABLE_ROWS]
    header, *rows = columns.table_rows(state.spec, trials, with_extras=not best)
    caption = f"The {'best' if best else 'first'} {len(trials)} of {len(state.trials)} trials"
    body = "".join(_row("td", row) for row in rows)
    return f"<table><caption>{caption}</caption><thead>{_row('th', header)}</thead><tbody>{body}</tbody></table>"


def _row(tag: str, cells: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def _plots(source: Source, state: StudyState) -> str:
    if len(state.trials) > MAX_TRIALS or len(page := report_page(report_data(source))) > MAX_PAGE:
        return "<p>Its plots are too large for a notebook. Open them with <code>tunefork ui</code>.</p>"
    # Without allow-same-origin, the frame's script cannot reach the notebook or its server.
    return (
        f'<iframe title="Plots of {escape(source.name)}" sandbox="allow-scripts" srcdoc="{escape(page)}" '
        'style="width: 100%; height: 720px; border: 0; resize: vertical"></iframe>'
    )
