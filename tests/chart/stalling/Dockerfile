# The operator's image with one more sampler. It is also another image to upgrade to.
FROM localhost/tunefork:test
COPY . /plugin/
ENV PYTHONPATH=/plugin
