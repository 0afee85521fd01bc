"""The server behind the live page. `local` runs it for `tunefork ui`, and `shared` for the chart.

`app` has the routes. `sign_in` says who is asking, and a `Place` says what that user may see and do.
"""
