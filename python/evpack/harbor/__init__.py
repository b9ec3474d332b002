"""A job plugin for Harbor: `harbor run --plugin evpack` leaves a pack for each trial."""

from evpack.harbor._plugin import Plugin

__all__ = ["Plugin"]
