"""Where the shipped scenarios, models and posteriors are."""

from pathlib import Path

from ct_adapt.errors import InputError, unknown_name

SHIPPED_URL = "package://ct_adapt/config/"


def config_folder() -> Path:
    """Return `config/` of this checkout, or else of the prefix that the package is installed in."""
    package = Path(__file__).resolve().parents[1]
    if (package.parent / "package.xml").is_file():
        return package.parent / "config"
    for prefix in package.parents:
        if (folder := prefix / "share" / "ct_adapt" / "config").is_dir():
            return folder
    raise InputError(f"found no share/ct_adapt/config above {package}; install ct_adapt again")


def resolve(name: str, folder: Path = Path()) -> Path:
    """Return the file that a setting names: a shipped one by its URL, or a path from `folder`."""
    if name.startswith(SHIPPED_URL):
        return config_folder() / name.removeprefix(SHIPPED_URL)
    return (folder / Path(name).expanduser()).absolute()


def scenario_path(scenario: str) -> Path:
    """Return the file of a scenario, given by its path or by its shipped name."""
    if Path(scenario).is_file() or Path(scenario).suffix or "/" in scenario:
        return resolve(scenario)
    shipped = {path.stem: path for path in sorted(config_folder().glob("*.yaml"))}
    if scenario not in shipped:
        names = [name for name, path in shipped.items() if b"ros__parameters" in path.read_bytes()]
        raise unknown_name("scenario", scenario, names)
    return shipped[scenario]
