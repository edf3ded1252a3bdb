"""What Client.status returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Status:
    """A daemon's health, and its store's."""

    server: str  # The address that answered.
    measurements: int
    store: str  # A file, or a database's address without its password.
    store_revision: int  # The last of the store's records that this daemon has read.
    unstored: int  # Records that it holds in memory until the store can take them.
    store_error: str  # Empty while the store can be read and written.
