"""The version of this library. pyproject.toml reads it from here."""

VERSION = "0.1.0"
