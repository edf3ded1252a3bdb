"""A time when ranks use a variant that the daemon has not given as their job's pick."""

import secrets
import time
from typing import NamedTuple

from kjudge.v1 import sharing_pb2

GUESSED = sharing_pb2.JobEpisode.KIND_GUESSED
AGREED = sharing_pb2.JobEpisode.KIND_AGREED
REPICKED = sharing_pb2.JobEpisode.KIND_REPICKED


class Episode(NamedTuple):
    kind: sharing_pb2.JobEpisode.Kind
    id: int
    began: int

    @staticmethod
    def begin(kind: sharing_pb2.JobEpisode.Kind) -> "Episode":
        return Episode(kind, secrets.randbits(64), int(time.time()))

    def message(self, variant: str) -> sharing_pb2.JobEpisode:
        return sharing_pb2.JobEpisode(
            id=self.id, kind=self.kind, name=variant, began_unix_seconds=self.began
        )
