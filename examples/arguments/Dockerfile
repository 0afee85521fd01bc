ARG BASE=python:3.15-slim
FROM ${BASE}
RUN python3 -m venv /venv && /venv/bin/pip install --no-cache-dir 'scikit-learn>=1.10' 'hydra-core>=1.3.8'
ENV PATH=/venv/bin:$PATH
WORKDIR /app
COPY *.py config.yaml ./
USER 1000
