"""Keeps simulations and replays away from real robots, and from each other."""

import os
import socket
from contextlib import suppress

from ct_adapt.errors import InputError

OWN_DOMAINS = range(77, 102)
MAX_DOMAIN = 232

_reservations: list[socket.socket] = []  # held until the process ends


def isolated_environment(domain: int | None = None) -> dict[str, str]:
    """Return the variables that keep DDS and Gazebo on this host, in a domain of their own.

    The caller's ROS_DOMAIN_ID is passed over, because it is most likely a robot's.
    """
    if domain is not None and not 0 <= domain <= MAX_DOMAIN:
        raise InputError(f"the domain id must be from 0 to {MAX_DOMAIN}, not {domain}")
    return {
        "ROS_DOMAIN_ID": str(reserve_domain() if domain is None else domain),
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        "ROS_STATIC_PEERS": "",
        "ROS_DISCOVERY_SERVER": "",
        "GZ_IP": "127.0.0.1",
        **({"ROS_LOCALHOST_ONLY": "1"} if os.environ.get("ROS_DISTRO") == "humble" else {}),
    }


def reserve_domain() -> int:
    """Return the first of our domains that no other run on this host holds."""
    callers = os.environ.get("ROS_DOMAIN_ID", "").strip()
    reservation = socket.socket(socket.AF_UNIX)
    for domain in OWN_DOMAINS:
        if str(domain) != callers:
            with suppress(OSError):
                # An abstract socket's name is a lock that ends with its process.
                reservation.bind(f"\0ct_adapt.domain.{domain}")
                _reservations.append(reservation)
                return domain
    reservation.close()
    raise InputError(f"{len(OWN_DOMAINS)} simulations already run here; give a domain id")
