"""What the stages of a command run on: the context, the toolchains, the workers and the steps."""
