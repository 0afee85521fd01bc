name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    # The tests start a Kubernetes cluster, which needs root on Debian and the right to create namespaces.
    container:
      image: python:3.15
      options: --privileged
      # Image layers and the cluster's data cannot be kept on the container's own overlay file system.
      volumes: [/var/tunefork]
    env:
      TUNEFORK_TEST_TOOLS: /var/tunefork/tools
      TUNEFORK_TEST_STATE: /var/tunefork/state
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-node@v7
        with:
          node-version-file: .node-version
      # The checkout belongs to the runner's user, and the tests run git as root.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
