# docs/workflows.md says how to build and run it.
FROM python:3.11-slim-bookworm

# OpenCV is linked against these.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgl1 libglib2.0-0 \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md LICENSE /src/
COPY uavpipe /src/uavpipe
RUN pip install --no-cache-dir /src

# It runs as whichever user owns the results, who has no home or name in here.
ENV HOME=/tmp USER=uavpipe
USER 1000
WORKDIR /tmp
ENTRYPOINT ["uavpipe"]
