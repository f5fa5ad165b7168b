# What this tool's own build scripts refuse. The general rules would guess at these.
rules:
  - name: refused
    kind: configure
    text: ["rocm-pipeline: error: "]
    match: ['^rocm-pipeline: error: (?P<message>.+)']
