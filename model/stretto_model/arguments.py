"""Checks on what a caller sends, shared by the SDK and the use cases."""

from stretto_model.errors import InvalidArgument
from stretto_model.limits import DEFAULT_PAGE_SIZE, MAX_NAME_LENGTH, MAX_PAGE_SIZE


def check_range(what: str, value: int, least: int, most: int) -> int:
    if not least <= value <= most:
        raise InvalidArgument(f"{what} must be from {least:,} to {most:,}, and is {value:,}.")
    return value


def check_text(what: str, value: str, *, required: bool = False) -> str:
    if required and not value:
        raise InvalidArgument(f"{what} is required.")
    if len(value) > MAX_NAME_LENGTH:
        raise InvalidArgument(f"{what} is longer than {MAX_NAME_LENGTH} characters. Shorten it.")
    return value


def page_size(asked: int) -> int:
    return check_range("The page size", asked or DEFAULT_PAGE_SIZE, 1, MAX_PAGE_SIZE)


def page_number(token: str) -> int:
    if not (token.isascii() and token.isdigit() and len(token) <= 10):
        raise InvalidArgument("The page token is not one that this server gave. Start again.")
    return int(token)
