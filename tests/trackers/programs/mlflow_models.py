"""Autologs a search, logs a model and an artifact, and loads the model again."""

import mlflow
import numpy as np
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV

mlflow.set_experiment("models")
mlflow.sklearn.autolog(log_models=False)
rows, targets = np.arange(8.0).reshape(8, 1), np.arange(8.0)
with mlflow.start_run():
    model = GridSearchCV(Ridge(), {"alpha": [1, 2]}, cv=2).fit(rows, targets).best_estimator_
    mlflow.log_text("text", "notes.txt")
    mlflow.log_metrics({"later": 1}, synchronous=False).wait()
    logged = mlflow.sklearn.log_model(model, name="model", pip_requirements=[])
Ridge().fit(rows, targets)
print(f"loss={mlflow.sklearn.load_model(logged.model_uri).alpha}")
