# AMD's test image, which has no ROCm and no gcc. AMD's workflows add a Python to it, and so does this file.
FROM ghcr.io/rocm/no_rocm_image_ubuntu24_04@sha256:405945a40deaff9db90b9839c0f41d4cba4a383c1a7459b28627047bf6302a26

USER root
# Ubuntu 24.04 has Python 3.12. Some tests compile against its headers, and torchcodec loads FFmpeg.
RUN apt-get update --error-on=any \
 && apt-get install -y --no-install-recommends ffmpeg python3-dev python3-venv \
 && apt-get clean && rm -rf /var/lib/apt/lists/*

ENV LANG=C.UTF-8
