ARG BASE=python:3.15-slim
FROM ${BASE}
RUN python3 -m venv /venv && /venv/bin/pip install --no-cache-dir 'torch>=2.16' 'transformers>=5.27.1' 'accelerate>=1.16'
ENV PATH=/venv/bin:$PATH HF_HOME=/models
# In the image, so that no trial has to download it.
RUN python -c "import transformers as t; name = 'sentence-transformers/all-MiniLM-L6-v2'; \
t.AutoModel.from_pretrained(name); t.AutoTokenizer.from_pretrained(name)" && chmod -R a+rX /models
ENV HF_HUB_OFFLINE=1
RUN useradd --uid 1000 --create-home trainer
WORKDIR /home/trainer
COPY train.py ./
USER 1000
