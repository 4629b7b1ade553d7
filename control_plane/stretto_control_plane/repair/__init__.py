"""Rebuilds queue entries and timers from the store."""

from stretto_control_plane.repair.passes import Repair

__all__ = ["Repair"]
