# From the repository's root: docker build -f docker/agent.Dockerfile -t loadline-agent .
ARG PYTHON_IMAGE=python:3.11-alpine

FROM ${PYTHON_IMAGE} AS build
WORKDIR /src
COPY nodeagent nodeagent
COPY nodeagent/__main__.py ./
# Compiled here, since a read-only container would otherwise compile it at every start.
RUN python -m compileall -q -b nodeagent && mkdir -p /out \
    && python -m zipapp . --python "/usr/bin/env python3" --output /out/loadline-agent

FROM ${PYTHON_IMAGE}
COPY --from=build /out/loadline-agent /opt/loadline/bin/loadline-agent
ENV PATH=/opt/loadline/bin:$PATH PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1
# It stays root, which owns the cgroup files that it writes.
ENTRYPOINT ["loadline-agent"]
CMD ["--help"]
