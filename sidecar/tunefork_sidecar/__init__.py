"""What runs beside a trainer: it reads the trainer's reports, forwards them, and carries out the decisions.

`worker` is the core, which a Pod (`pod`) and a local study (`tunefork.local`) share. It executes each `run` on a
`host`. Reports come from the trainer's printed `output`, or through the socket `server`, and leave as `wire` messages.
"""
