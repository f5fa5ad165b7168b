# Debian's CPU build of torch with no compiler and no headers: where an extension is checked and tested.
ARG BASE=debian:forky-slim
FROM ${BASE}

# Min-ValidTime accepts the expired Release file of a mirror that lags. Signatures are still checked.
RUN apt-get update --error-on=any -o Acquire::Min-ValidTime=31536000 \
 && apt-get install -y --no-install-recommends -o Acquire::Min-ValidTime=31536000 -o Dpkg::Options::=--force-unsafe-io \
    python3-torch python3-venv \
 && apt-get clean && rm -rf /var/lib/apt/lists/*

ENV LANG=C.UTF-8
