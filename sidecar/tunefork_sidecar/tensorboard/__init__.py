"""Reads metrics from TensorBoard's event files, for a trainer that prints none.

1. In the trainer's Python, `tunefork_trial.adapters.tensorboard` has each writer flush at once, and put the run's mark
   at the end of its file's name. So parallel trials can share a folder.
2. In the trainer's container, `follow.sh` prints what the run's files gain.
3. `stream` splits that into records, and `events` decodes their scalars.
4. `reader` names the scalars, and groups them into reports, at the steps that `steps` gives them.

Only the script does I/O. Only a study that uses TensorBoard imports the modules, and with them their libraries.
"""
