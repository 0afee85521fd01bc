# One image runs the operator, the sidecar and the chart's Redis.
# BASE is any Debian image with Python 3.14 or later and its venv module.
ARG BASE=python:3.15-slim

# A stage of its own, so that only an edit to the dependencies themselves reinstalls them.
# dulwich only chooses the files that a user's machine sends.
FROM ${BASE} AS requirements
COPY pyproject.toml /
RUN python3 -c "import tomllib; p = tomllib.load(open('/pyproject.toml', 'rb')); \
print(*p['build-system']['requires'], *(d for d in p['project']['dependencies'] if not d.startswith('dulwich')), \
sep='\n')" >/requirements.txt

FROM ${BASE}
# The sidecar copies the static /bin/busybox into each trial, whose image may have no shell.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends busybox-static redis-server \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/tunefork
ENV PATH=/opt/tunefork/bin:$PATH PYTHONUNBUFFERED=1

# python:slim ships no byte code for the standard library, and a read-only root cannot cache any.
RUN python -c "import compileall, sysconfig; \
compileall.compile_dir(sysconfig.get_path('stdlib'), quiet=2, workers=0)"

COPY --from=requirements /requirements.txt /src/
RUN pip install --no-cache-dir --compile -r /src/requirements.txt

COPY . /src/
RUN pip install --no-cache-dir --compile --no-deps --no-build-isolation /src

USER 65532
CMD ["python", "-m", "tunefork.operator"]
