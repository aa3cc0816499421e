"""Poses for photos and videos that come without any, through the extra `backlit[capture]`."""
