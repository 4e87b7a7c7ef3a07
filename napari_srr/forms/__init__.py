"""Editors and forms, made from the descriptions of fields."""
