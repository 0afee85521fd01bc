ARG BASE=python:3.15-slim
FROM ${BASE}
RUN python3 -m venv /venv && /venv/bin/pip install --no-cache-dir 'scikit-learn>=1.10' 'wandb>=0.32'
ENV PATH=/venv/bin:$PATH
WORKDIR /app
COPY *.py ./
USER 1000
