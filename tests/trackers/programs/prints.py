"""Knows nothing of Tunefork. With x over 0.5, it goes on until it is killed."""

import sys
import time

tracker, x = sys.argv[1], float(sys.argv[2])
if tracker == "mlflow":
    import mlflow

    mlflow.set_experiment("own")
    log = mlflow.log_metrics
else:
    import wandb

    log = wandb.init(config={"own": 1}).log

for epoch in (1, 2, 3):
    log({"loss": x / epoch}, step=epoch)
    print(f"epoch={epoch} loss={x / epoch}")
    if epoch == 2 and x > 0.5:
        time.sleep(600)
