"""Route choice on a road network."""

from irl_cvx.networks.network import Network

__all__ = ["Network"]
