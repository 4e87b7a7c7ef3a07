"""The data source that searches a repository of images."""

from dataclasses import dataclass, replace
from pathlib import Path

from srr_core import DataSource, Extra, Loan, Observation, SrrError, parameter

_MIN_VOTES = 5  # Chance gives up to about this many.
_SPARE = 2  # candidates beyond `count` that are tried, as features can mislead
_LISTED = 10


@dataclass(frozen=True)
class FolderSource(DataSource):
    """Searches a folder of sharp pictures for those that show the same scene."""

    name = "folder"

    folder: Path | None = parameter(None, doc="The folder of PNG, JPEG and TIFF files to search.")
    count: int = parameter(3, doc="How many of the best matches may lend.", least=1, most=20)

    def lend(self, observation: Observation) -> Loan:
        """Rank the folder's images by their features, and align the best."""
        from srr_plugins.sources.blending import Match
        from srr_plugins.sources.index import search
        from srr_plugins.sources.matching import Matcher, read_reference

        if self.folder is None:
            raise SrrError("The source 'folder' has no folder: give one to search.")
        matcher = Matcher(observation)
        ranking, notices = search(matcher.features(), Path(self.folder), observation.checkpoint)
        matches = dict[str, Match]()
        for path, votes in ranking[: self.count + _SPARE]:
            # What is far behind a match that held up is chance, and costly to rule out.
            if len(matches) == self.count or votes < _MIN_VOTES * (2 if matches else 1):
                break
            if match := matcher.find(read_reference(path)):
                matches[path.name] = match
        listed = ranking[: max(_LISTED, self.count + _SPARE)]
        table = {
            "file": [path.name for path, _ in listed],
            "matches": [votes for _, votes in listed],
            "used": [path.name in matches for path, _ in listed],
        }
        files = [path for path, _ in listed if path.name in matches]
        extras = {"search": Extra("table", table)}
        return replace(matcher.loan(matches, notices), extras=extras, files=files)
