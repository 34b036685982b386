"""Keeps simulations and replays away from real robots, and from each other."""

import socket
from collections.abc import MutableMapping
from contextlib import suppress
from os import environ

from ct_adapt.errors import InputError

OWN_DOMAINS = range(77, 102)
MAX_DOMAIN = 232

# Prefixes of the variables that configure a middleware. Many of them override the discovery range,
# and a client of a discovery server ignores even the domain.
_MIDDLEWARE_SETTINGS = (
    *("FASTDDS_", "FASTRTPS_", "RMW_FASTRTPS_", "CYCLONEDDS_"),
    *("ROS_DISCOVERY_SERVER", "ROS_SUPER_CLIENT", "ROS2_EASY_MODE", "ROS_STATIC_PEERS"),
    *("GZ_RELAY", "GZ_DISCOVERY_", "GZ_TRANSPORT_"),
)
# Without those settings, these obey the discovery range. rmw_zenoh, for one, never does.
_CONFINABLE_MIDDLEWARES = ("rmw_fastrtps_cpp", "rmw_fastrtps_dynamic_cpp", "rmw_cyclonedds_cpp")

_reservations: list[socket.socket] = []  # held until the process ends


def isolate(environment: MutableMapping[str, str], domain: int | None = None) -> str:
    """Change `environment` to keep ROS and Gazebo on this host; return a line that says so."""
    changes = isolated_environment(domain)
    ignored = remove_middleware_settings(environment)
    middleware = environment.get("RMW_IMPLEMENTATION")
    if middleware and middleware != changes["RMW_IMPLEMENTATION"]:
        ignored.append("RMW_IMPLEMENTATION")
    environment.update(changes)
    notice = f"On this host only, with ROS_DOMAIN_ID={changes['ROS_DOMAIN_ID']}"
    return f"{notice} and without your {', '.join(ignored)}" if ignored else notice


def remove_middleware_settings(environment: MutableMapping[str, str]) -> list[str]:
    """Remove whatever could lead a middleware to another host, and return the variables' names."""
    names = sorted(name for name in environment if name.startswith(_MIDDLEWARE_SETTINGS))
    return [name for name in names if environment.pop(name)]


def isolated_environment(domain: int | None = None) -> dict[str, str]:
    """Return the variables that keep DDS and Gazebo on this host, in a domain of their own.

    They hold only after `remove_middleware_settings`. The caller's ROS_DOMAIN_ID is passed over,
    because it is most likely a robot's.
    """
    if domain is not None and not 0 <= domain <= MAX_DOMAIN:
        raise InputError(f"the domain id must be from 0 to {MAX_DOMAIN}, not {domain}")
    middleware = environ.get("RMW_IMPLEMENTATION", "")
    variables = {
        "ROS_DOMAIN_ID": str(reserve_domain() if domain is None else domain),
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        "RMW_IMPLEMENTATION": (
            middleware if middleware in _CONFINABLE_MIDDLEWARES else _CONFINABLE_MIDDLEWARES[0]
        ),
        "SKIP_DEFAULT_XML_FILE": "1",  # Fast DDS would load a profile from the working directory
        "GZ_IP": "127.0.0.1",
    }
    if environ.get("ROS_DISTRO", "") in ("humble", ""):  # Jazzy warns that it is deprecated
        variables["ROS_LOCALHOST_ONLY"] = "1"
    return variables


def reserve_domain() -> int:
    """Return the first of our domains that no other run on this host holds."""
    callers = environ.get("ROS_DOMAIN_ID", "").strip()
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
