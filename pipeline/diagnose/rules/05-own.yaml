# What this tool's own build scripts refuse. The general rules would guess at these.
rules:
  - name: refused
    kind: configure
    text: ["rocm-pipeline: error: ", "hipify: error: ", "; state the toolchain's ", ", but the cell is for ", " lacks the target ", ", but its wheel is "]
    match: ['^(?:(?:rocm-pipeline|hipify): )?error: (?P<message>.+)']  # the logs of stored runs may lack the tool's name
    unless: [No space left]
