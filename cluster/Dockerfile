# The image for kuberay.yaml. From the repository's root:
#   docker build -f cluster/Dockerfile -t registry.example.org/geombench:1 .
FROM python:3.12-slim

# KubeRay's health checks call wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/geombench
COPY pyproject.toml README.md ./
COPY datasets datasets
COPY platform platform
COPY search_spaces search_spaces
RUN pip install --no-cache-dir ray==2.61.0 .

RUN useradd --create-home --uid 1000 ray
USER ray
# Without this file, Ray's head probes cloud metadata addresses.
RUN echo '{}' > ~/ray_bootstrap_config.yaml
