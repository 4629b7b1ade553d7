"""Times and amounts, as people read them."""

from markupsafe import Markup

from stretto_model.clock import datetime_at

_LAST_MS = 253_402_300_799_999
_UNITS = (("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1))


def duration(ms: int) -> str:
    if ms < 1_000:
        return f"{max(ms, 0)} ms"
    if ms < 60_000:
        return f"{ms // 100 / 10:.1f} s"
    seconds, parts = ms // 1000, list[str]()
    for unit, size in _UNITS:
        count, seconds = divmod(seconds, size)
        if count or parts:
            parts.append(f"{count:,} {unit}")
    return " ".join(parts[:2])


def round_duration(ms: int) -> str:
    """For a setting or a scale, as in "10 min"."""
    return duration(ms).replace(".0 ", " ").partition(" 0 ")[0]


def moment(ms: int, form: str = "full") -> Markup:
    """In UTC, which the browser turns into its own zone. morph.js has the other forms."""
    when = datetime_at(min(max(ms, 0), _LAST_MS))
    return Markup('<time datetime="{}" data-form="{}">{} UTC</time>').format(
        when.isoformat(timespec="milliseconds"), form, f"{when:%Y-%m-%d %H:%M:%S}"
    )


def number(count: int) -> str:
    return f"{count:,}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size(count: int) -> str:
    if count < 1024:
        return counted(count, "byte")
    return f"{count / 1024:.1f} KiB" if count < 1024**2 else f"{count / 1024**2:.1f} MiB"


def clipped(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def shortened(name: str, length: int) -> str:
    """Cut in the middle, since names often begin alike."""
    tail = length // 2
    return name if len(name) <= length else f"{name[: length - tail - 1]}…{name[-tail:]}"
