from pathlib import Path


def data_folder(name: str) -> Path:
    """`widgets` or `notebooks`: inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parent
    shipped = package / "_data" / name
    return shipped if shipped.is_dir() else package.parent / name
