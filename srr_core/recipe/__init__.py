"""The choices of a run: checked, stored as TOML, and exported as scripts and commands."""
