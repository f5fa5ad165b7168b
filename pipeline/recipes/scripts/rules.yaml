# What check_wheel.py refuses. The general rules would take these for faults of a GPU.
rules:
  - name: wrong-torch
    kind: configure
    text: [", but the cell is for ", " lacks the target ", ", but its wheel is "]
    match: ['^error: (?P<message>torch .*)']
