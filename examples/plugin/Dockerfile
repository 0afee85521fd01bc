# BASE is the Tunefork image. Algorithms run in the operator, so its image must have them.
ARG BASE=tunefork:0.2.0
FROM ${BASE}

USER root
# This also brings train.py, so that the example's trials can use the same image.
COPY . /opt/plugin/
# The base has hatchling and all that this package needs. Drop the last two flags if yours needs more.
RUN pip install --no-cache-dir --compile /opt/plugin --no-deps --no-build-isolation
USER 65532
