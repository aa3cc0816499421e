"""The release of gsplat that is stood in for."""

from backlit.compat._names import PEER_VERSIONS

__version__ = PEER_VERSIONS["gsplat"]
