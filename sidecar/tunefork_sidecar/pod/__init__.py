"""The sidecar in a Pod, which shares one emptyDir with the trainer's container."""

HOME = "/tunefork"
CHECKPOINTS = "/tunefork-checkpoints"
# The trainer's working folder if its study has code, and where the sidecar finds that code.
CODE, CODE_URL_VARIABLE = f"{HOME}/code", "TUNEFORK_CODE_URL"
# Where a container finds its study's store, and the token of a store Pod.
STORE_VARIABLE, STORE_TOKEN_VARIABLE = "TUNEFORK_STORE", "TUNEFORK_STORE_TOKEN"
STORE_PORT = 7070
# Carries the token of a request to the operator.
TOKEN_HEADER = "X-Tunefork-Token"
