import os


def K(name: str, default: float) -> float:  # noqa: N802
    return float(os.environ.get("K_" + name, default))
