import tinywords  # type: ignore[import-not-found]


def slug(title: str) -> str:
    return "_".join(tinywords.split(title))
