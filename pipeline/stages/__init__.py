"""The stages of a build. `order` lists them, and `driver` runs them."""
